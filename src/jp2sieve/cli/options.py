"""Arguments that several commands take."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jp2sieve.errors import Error, MissingFileError
from jp2sieve.sources.finding import iterate_images


class Method(StrEnum):
    CASCADE = "cascade"
    CLASSIFIER = "classifier"
    PAPER = "paper"
    TREES = "trees"


Paths = Annotated[
    list[str], typer.Argument(help="Images, folders or glob patterns.", show_default=False)
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", help="Threads; -1 is every core.")]
Table = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to standard output.")
]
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


def images_under(paths: list[str]) -> Iterator[str | Error]:
    """Each image, or the error of a path that has none or cannot be listed."""
    for path in paths:
        is_empty = True
        for found in iterate_images(path):
            is_empty = False
            yield found
        if is_empty:
            yield MissingFileError(path, "holds no images")
