"""Arguments that several commands take."""

import contextlib
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jp2sieve.cli.output import complain
from jp2sieve.errors import Error, MissingFileError, ReadError
from jp2sieve.extras import extra
from jp2sieve.sources.finding import iterate_images
from jp2sieve.sources.names import name_of

_CONNECT_SECONDS = 10


class Method(StrEnum):
    CASCADE = "cascade"
    CLASSIFIER = "classifier"
    PAPER = "paper"
    TREES = "trees"


Paths = Annotated[
    list[str],
    typer.Argument(help="Images, containers, folders, glob patterns or URLs.", show_default=False),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="What `train` wrote.")]
AllowTruncated = Annotated[
    bool, typer.Option("--allow-truncated", help="Judge cut-off files by what they hold.")
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", help="Threads; -1 is every core.")]
Table = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to standard output.")
]
Tiles = Annotated[bool, typer.Option("--tiles", help="Take each tile of a slide as an image.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON Lines, not CSV.")]
Report = Annotated[Path | None, typer.Option(help="Also write an HTML page here.")]
MethodOption = Annotated[
    Method,
    typer.Option(help="Cascade(), WaveletClassifier, Cascade.from_paper() or SubwindowTrees."),
]
Positive = Annotated[
    str | None, typer.Option(help="Look for this class; all others become 'not CLASS'.")
]
MinRecall = Annotated[float | None, typer.Option(help="The share of positives to find.")]
MaxCost = Annotated[float | None, typer.Option(help="A ceiling on the mean share decoded.")]
Seed = Annotated[int, typer.Option(help="For the random draws.")]


def images_under(paths: list[str], tiles: bool = False) -> Iterator[str | Error]:
    """Each image, or the error of a path that has none or cannot be listed."""
    for path in paths:
        is_empty = True
        for found in iterate_images(path, tiles):
            is_empty = False
            yield found
        if is_empty:
            yield MissingFileError(name_of(path), "holds no images")


@contextlib.contextmanager
def on_cluster(scheduler: str | None, jobs: int) -> Iterator[int]:
    """Batches in the block run on the cluster, if there is one. Gives the `n_jobs` to use."""
    if scheduler is None:
        yield jobs
        return
    from joblib import parallel_config

    address = name_of(scheduler)
    try:
        client = extra("distributed", "dask", address).Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise ReadError(address, "no Dask scheduler answers there") from None
    with client, parallel_config(backend="dask"):
        if not client.nthreads():
            complain(f"{address}: waiting for workers")
        yield -1
