"""`annotate` and `contours`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import jp2sieve as js
from jp2sieve.cli.options import (
    AllowTruncated,
    AsJson,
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
from jp2sieve.cli.tagging import Top, given_labels
from jp2sieve.sources.counting import count
from jp2sieve.sources.items import stamp_of
from jp2sieve.sources.names import name_of
from jp2sieve.writing import replacing

COLUMNS = ["source", "labels", "probabilities", "error"]
_PLOT_FORMATS = ("png", "svg", "pdf")


def _load_annotator(path: str, jobs: int) -> Any:
    model = js.load(path)
    if not isinstance(model, js.Annotator):
        raise js.Error(
            path,
            f"holds {type(model).__name__}, which is not an annotator; "
            "`train` makes one from a multi-label table",
        )
    return model.set_params(n_jobs=jobs)


def _packed(results: Iterable[Any], top: int | None, every: bool) -> Iterator[Any]:
    """As JSON values: the labels' numbers by falling probability, theirs, and perhaps all."""
    for found in results:
        if isinstance(found, js.Error):
            yield found
            continue
        given = np.flatnonzero(given_labels(found, top).labels)
        given = given[np.argsort(-found.probabilities[given], kind="stable")]
        shown = given, found.probabilities[given], found.probabilities[: None if every else 0]
        yield [values.round(4).tolist() for values in shown]


def annotate(
    model_file: ModelFile,
    paths: Paths,
    output: Table = None,
    report: Report = None,
    top: Top = None,
    every: Annotated[
        bool, typer.Option("--all", help="Add a column with each concept's probability.")
    ] = False,
    as_json: AsJson = False,
    allow_truncated: AllowTruncated = False,
    tiles: Tiles = False,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
) -> None:
    """Give each photo any number of labels, and write CSV."""
    from jp2sieve.annotation.tagger import Annotation
    from jp2sieve.report.annotations import Summary, write_report

    check_target(output, model_file)
    check_target(report, model_file, output)
    model_file = name_of(model_file)
    job = ["annotate", model_file, stamp_of(model_file), top, every, allow_truncated]
    model = _load_annotator(model_file, jobs if scheduler is None else -1)
    concepts = list(map(str, model.classes_))
    summary, failures = Summary(concepts, model.held_out_precisions_), Failures()
    extra = [f"p({concept})" for concept in concepts] * every

    def judge(sources: Iterable[str | js.Error]) -> Iterator[Any]:
        return _packed(model.annotations(sources, allow_truncated), top, every)

    with (
        on_cluster(scheduler, jobs),
        resumable(output, job, images_under(paths, tiles), judge) as results,
        table(output, COLUMNS + extra, as_json) as write,
    ):
        for source, result in progress(results, "annotated", output, lambda: count(paths, tiles)):
            if isinstance(result, js.Error):
                write(source, None, None, result.cause, *[None] * len(extra))
                summary.add(source, result)
                failures.note(result)
                continue
            given, probabilities, others = result
            write(source, [concepts[c] for c in given], probabilities, None, *others)
            marks, values = np.zeros(len(concepts), bool), np.zeros(len(concepts))
            marks[given], values[given] = True, probabilities
            summary.add(source, Annotation(marks, values, values))
    if report is not None:
        write_report(report, f"Annotated by {Path(model_file).name}", summary)
    failures.finish()


def contours(
    image: Annotated[str, typer.Argument(help="In any format that `annotate` reads.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .svg or .pdf file.")],
    sigma: Annotated[
        list[float] | None, typer.Option(help="A scale to draw, in place of 1, 2, 3 and 5.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a PNG or PDF.")] = False,
) -> None:
    """Draw a photo's contours and their partition into segments."""
    from jp2sieve.annotation.contours import SIGMAS
    from jp2sieve.report.contours import plot_contours

    kind = output.suffix.lower().lstrip(".")
    if kind not in _PLOT_FORMATS:
        raise typer.BadParameter("the output must end in .png, .svg or .pdf")
    if not overwrite or not output.is_file() or output.resolve() == Path(image).resolve():
        check_target(output, image)
    figure = plot_contours(image, sigma or SIGMAS)
    with replacing(output) as partial:
        figure.savefig(partial, format=kind, dpi=120)
