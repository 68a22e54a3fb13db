"""Labelled images, from a folder for each class or from a table."""

import os
from pathlib import Path
from typing import NamedTuple

from jp2sieve.errors import Error, read_error
from jp2sieve.sources.finding import find, is_hidden
from jp2sieve.sources.tables import SOURCE_TITLES, Spellings, read_table

COLUMNS = {"source": SOURCE_TITLES, "label": ("label", "class", "category"), "group": ("group",)}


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


def _from_table(path: str) -> list[Example]:
    table = read_table(path, COLUMNS, ("source", "label"))
    labels, groups = Spellings(table, "label"), Spellings(table, "group")
    examples: dict[str, Example] = {}
    for row in table.rows:
        group = groups.of(row) if "group" in table.places else None
        example = Example(table.source(row), labels.of(row), group)
        if examples.setdefault(os.path.normpath(example.source), example)[1:] != example[1:]:
            raise table.error(row, f"gives {table.cell(row, 'source')} a second label or group")
    return list(examples.values())
