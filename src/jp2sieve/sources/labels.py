"""Labelled images, from a folder for each class or from a table."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jp2sieve.errors import Error, read_error
from jp2sieve.sources.finding import find, is_hidden

_COLUMNS = {
    "source": ("source", "path", "file", "filename", "filepath", "image", "imagepath"),
    "label": ("label", "class", "category"),
    "group": ("group",),
}
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50


class Example(NamedTuple):
    source: str
    label: str
    group: str | None = None


def read_examples(path: str) -> list[Example]:
    """From the sub-folders of a folder, or from a CSV file with `source` and `label` columns."""
    try:
        examples = _from_folders(path) if Path(path).is_dir() else _from_table(path)
    except Error:
        raise
    except OSError as error:
        raise read_error(path, error) from error
    if not examples:
        raise Error(
            path, "has no labelled images; expected a sub-folder for each class, or a CSV file"
        )
    return examples


def _from_folders(root: str) -> list[Example]:
    examples = []
    for source in find(root):
        label, *rest = Path(source).relative_to(root).parts
        if not rest:
            raise Error(source, "lies outside the class folders, so it has no label")
        examples.append(Example(source, label))
    labels = {example.label for example in examples}
    for folder in sorted(Path(root).iterdir()):
        if folder.is_dir() and not is_hidden(folder.name) and folder.name not in labels:
            raise Error(str(folder), "is a class folder without images")
    return examples


def _rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _find_header(path: str, lines: list[str]) -> tuple[int, str, dict[str, int]]:
    """(its line, the separator, the place of each known column)."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in _SEPARATORS:
            cells = [re.sub(r"[\W_]", "", cell).lower() for cell in line.split(separator)]
            if not all(set(cells) & set(_COLUMNS[column]) for column in ("source", "label")):
                continue
            cells = [re.sub(r"[\W_]", "", cell).lower() for cell in next(_rows([line], separator))]
            places = {}
            for column, names in _COLUMNS.items():
                name = next((name for name in names if name in cells), None)
                if name is not None and cells.count(name) > 1:
                    raise Error(path, f"line {number + 1} names the column {name!r} twice")
                if name is not None:
                    places[column] = cells.index(name)
            if "source" in places and "label" in places:
                return number, separator, places
    raise Error(path, "has no header row with the columns 'source' and 'label'")


def _locate(table: str, source: str) -> str:
    """Paths count from the table's folder or, as `classify` writes them, from the current one."""
    beside = os.path.join(os.path.dirname(table), source)  # noqa: PTH118, PTH120
    choices = (beside, beside.replace("\\", "/"), source)
    return next((choice for choice in choices if os.path.lexists(choice)), beside)


def _cells(path: str, lines: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    header, separator, places = _find_header(path, lines)
    reader = csv.reader(lines[header:], delimiter=separator, skipinitialspace=True)
    titles = next(reader)
    for row in reader:
        line = header + reader.line_num
        if not "".join(row).strip() or row == titles:
            continue
        if "".join(row[len(titles) :]).strip():
            raise Error(
                path,
                f"line {line} has more cells than the header; quote cells with {separator!r}",
            )
        found = {
            column: "".join(row[place : place + 1]).strip() for column, place in places.items()
        }
        for column, cell in found.items():
            if not cell or "\n" in cell:
                raise Error(
                    path,
                    f"line {line} has "
                    + (f"an open quote in its {column}" if cell else f"no {column}"),
                )
        yield line, found


def _from_table(path: str) -> list[Example]:
    try:
        lines = io.StringIO(Path(path).read_text(encoding="utf-8-sig")).readlines()
        rows = list(_cells(path, lines))
    except UnicodeDecodeError:
        raise Error(path, "is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise Error(path, f"is not a CSV file: {error}") from None
    examples: dict[str, Example] = {}
    spellings: dict[tuple[str, str], str] = {}
    for line, cells in rows:
        label = re.sub(r"^'(?=[=+\-@])", "", cells["label"])  # as `classify` guards it
        example = Example(_locate(path, cells["source"]), label, cells.get("group"))
        for column, text in (("label", label), ("group", example.group or "")):
            if (
                first := spellings.setdefault((column, " ".join(text.casefold().split())), text)
            ) != text:
                raise Error(
                    path,
                    f"line {line} has the {column} {text!r}, and an earlier one {first!r}; "
                    "use one spelling",
                )
        if examples.setdefault(os.path.normpath(example.source), example)[1:] != example[1:]:
            raise Error(path, f"line {line} gives {cells['source']} a second label or group")
    return list(examples.values())
