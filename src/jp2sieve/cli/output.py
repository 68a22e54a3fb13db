"""Tables, messages and progress. Users' text stays text in all of them."""

import contextlib
import csv
import io
import itertools
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import typer

from jp2sieve.errors import Error
from jp2sieve.sources.formats import SIGNATURE_BYTES, format_of
from jp2sieve.writing import FORMULA, as_cell, replacing

Item = TypeVar("Item")


def printable(text: object) -> str:
    """One line, without anything that a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def complain(problem: object) -> None:
    print(f"jp2sieve: {printable(problem)}", file=sys.stderr)


def check_target(
    path: Path | None, *inputs: str | Path | None, may_be_an_image: bool = False
) -> None:
    """Fail now if the work could not be saved, or would be saved over an input or an image."""
    if path is None:
        return
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise Error(
            str(path), "is a folder" if path.is_dir() else "cannot be written: no such folder"
        )
    if any(path.resolve() == Path(other).resolve() for other in inputs if other is not None):
        raise Error(str(path), "is named twice, and would be overwritten")
    if path.is_file() and not may_be_an_image:
        with path.open("rb") as file:
            if format_of(file.read(SIGNATURE_BYTES)):
                raise Error(str(path), "is an image or a container, and would be overwritten")


def _cell_text(cell: object) -> str:
    if isinstance(cell, list):
        return ";".join(map(str, cell))
    return "" if cell is None else str(cell)


@contextlib.contextmanager
def table(
    path: Path | None, header: Sequence[str], as_json: bool = False
) -> Iterator[Callable[..., None]]:
    """A function that writes a row: a path, then other cells. In CSV, none can be a formula.

    Rows are JSON Lines if that is asked for, or if the file's suffix says so.
    """
    with contextlib.ExitStack() as stack:
        if path is None:
            file = sys.stdout
            if isinstance(file, io.TextIOWrapper):
                file.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
        else:
            partial = stack.enter_context(replacing(path))
            file = stack.enter_context(
                partial.open("w", encoding="utf-8", errors="surrogateescape", newline="")
            )
        if as_json or (path is not None and path.suffix.lower() in (".jsonl", ".ndjson")):
            yield lambda *cells: print(json.dumps(dict(zip(header, cells, strict=True))), file=file)
            return
        writer, is_shown = csv.writer(file, lineterminator="\n"), file.isatty()

        def write(source: str, *others: object) -> None:
            cells = [f".{os.sep}" * bool(FORMULA.match(source)) + source]
            texts = map(_cell_text, others)
            cells += map(as_cell, texts)
            writer.writerow(map(printable, cells) if is_shown else cells)

        writer.writerow(header)
        yield write


def with_sources(
    sources: Iterable[str | Error], process: Callable[[Iterator[str | Error]], Iterable[Item]]
) -> Iterator[tuple[str, Item]]:
    """Each source's name with its result."""
    names, items = itertools.tee(sources)
    for name, result in zip(names, process(items), strict=True):
        yield (name.source if isinstance(name, Error) else name), result


def progress(
    items: Iterable[Item],
    doing: str,
    output: Path | None,
    count: Callable[[], int | None] = lambda: None,
) -> Iterator[Item]:
    """A bar on a terminal, unless the table goes there too. `count` runs beside the work."""
    if not sys.stderr.isatty() or (output is None and sys.stdout.isatty()):
        yield from items
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    with bars.Progress(
        doing,
        *columns,
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(doing, total=None)
        threading.Thread(target=lambda: bar.update(task, total=count()), daemon=True).start()
        for item in items:
            yield item
            bar.advance(task)


class Failures:
    """Bad files are named as they come, and make the command fail once it has done the rest."""

    def __init__(self) -> None:
        self.count = 0

    def note(self, error: Error) -> None:
        self.count += 1
        complain(error)

    def finish(self) -> None:
        if self.count:
            raise typer.Exit(1)
