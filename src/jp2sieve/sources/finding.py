"""Listing the images under folders and globs."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from jp2sieve.errors import Error, MissingFileError, read_error
from jp2sieve.runner import raising
from jp2sieve.sources.formats import SIGNATURE_BYTES, SUFFIXES, format_of


def is_hidden(name: str) -> bool:
    """Dot files, and what archivers and file servers leave beside users' files."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _is_image(path: Path) -> bool:
    # The suffix counts too, so that a damaged or empty image is reported and not passed over.
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return format_of(file.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return True


def _walk(folder: str, ancestors: frozenset[str] = frozenset()) -> Iterator[str | Error]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((e.name, e.is_dir()) for e in listing if not is_hidden(e.name))
    except OSError as error:
        yield read_error(folder, error)
        return
    for name, is_folder in entries:
        path = os.path.join(folder, name)  # noqa: PTH118 (keeps the user's spelling)
        if is_folder:
            yield from _walk(path, ancestors | {real})
        elif _is_image(Path(path)):
            yield path


def _expand(pattern: str) -> Iterator[str | Error]:
    matches = sorted(glob.glob(pattern, recursive=True), key=lambda m: Path(m).parts)  # noqa: PTH207
    if not matches:
        yield MissingFileError(pattern, "matches no file")
    walked: Path | None = None
    for match in matches:
        if walked is not None and Path(match).is_relative_to(walked):
            continue  # `**` matches a folder and all that is in it
        if Path(match).is_dir():
            walked = Path(match)
            yield from _walk(match)
        elif _is_image(Path(match)):
            yield match


def iterate_images(path: str) -> Iterator[str | Error]:
    """Like `find`, but lazily, and with errors in the places of what could not be listed."""
    if Path(path).is_dir():
        yield from _walk(path)
    elif os.path.lexists(path):
        yield path
    elif glob.escape(path) == path:
        yield MissingFileError(path, "no such file or folder")
    else:
        yield from _expand(path)


def find(*paths: str | os.PathLike[str]) -> list[str]:
    """Every image under the given files, folders and glob patterns, in a stable order.

    Folders are searched to any depth, without hidden files. An image is a JPEG 2000, PNG, JPEG or
    TIFF file, known by its suffix or its content.
    """
    return [image for path in paths for image in raising(iterate_images(os.fspath(path)))]
