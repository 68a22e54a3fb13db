"""`classify`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import jp2sieve as js
from jp2sieve.cli.options import (
    AllowTruncated,
    Jobs,
    ModelFile,
    Paths,
    Report,
    Scheduler,
    Table,
    Tiles,
    images_under,
    on_cluster,
)
from jp2sieve.cli.output import Failures, check_target, progress, table
from jp2sieve.cli.resume import resumable
from jp2sieve.sources.counting import count
from jp2sieve.sources.items import stamp_of
from jp2sieve.sources.names import name_of

if TYPE_CHECKING:
    from jp2sieve.report.tally import Tally

COLUMNS = ["source", "label", "probability", "stage", "cost", "error"]


def load_classifier(path: str, jobs: int, may_annotate: bool = False) -> Any:
    model = js.load(path)
    if hasattr(model, "annotations") and not may_annotate:
        raise js.Error(path, "holds an annotator, which gives several labels; use `annotate`")
    if not hasattr(model, "classes_"):
        raise js.Error(path, f"holds {type(model).__name__}, which is not a classifier")
    return model.set_params(n_jobs=jobs)


def new_tally(model: Any) -> "Tally":
    from jp2sieve.report.tally import Tally, positive_of

    return Tally(list(map(str, model.classes_)), positive_of(model))


def finish_report(path: Path | None, title: str, model: Any, tally: "Tally") -> None:
    if path is not None:
        from jp2sieve.report.page import write_report

        write_report(path, title, model, tally)


def classify(
    model_file: ModelFile,
    paths: Paths,
    output: Table = None,
    report: Report = None,
    allow_truncated: AllowTruncated = False,
    tiles: Tiles = False,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
) -> None:
    """Label images, and write CSV. This is no integrity check: see `check`."""
    from jp2sieve.estimator import Verdict

    check_target(output, model_file)
    check_target(report, model_file, output)
    model_file = name_of(model_file)
    job = ["classify", model_file, stamp_of(model_file), allow_truncated]
    model = load_classifier(model_file, jobs if scheduler is None else -1)
    tally, failures = new_tally(model), Failures()

    labels = model.classes_.tolist()

    def judge(sources: Iterable[str | js.Error]) -> Iterator[Any]:
        for verdict in model.verdicts(sources, allow_truncated):
            is_error = isinstance(verdict, js.Error)
            yield (
                verdict if is_error else [verdict.probabilities.tolist(), *map(float, verdict[1:])]
            )

    with (
        on_cluster(scheduler, jobs),
        resumable(output, job, images_under(paths, tiles), judge) as results,
        table(output, COLUMNS) as write,
    ):
        for source, result in progress(results, "classified", output, lambda: count(paths, tiles)):
            if not isinstance(result, js.Error):
                result = Verdict(np.array(result[0]), int(result[1]), *result[2:])
            tally.add(source, result, model.classes_)
            if isinstance(result, js.Error):
                write(source, "", "", "", "", result.cause)
                failures.note(result)
                continue
            best = result.probabilities.argmax()
            write(
                source,
                labels[best],
                f"{result.probabilities[best]:.4f}",
                result.stage,
                f"{result.cost:.4f}",
                "",
            )
    finish_report(report, f"Classified by {Path(model_file).name}", model, tally)
    failures.finish()
