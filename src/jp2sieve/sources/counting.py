"""How many images there are, where that is quickly known."""

from collections.abc import Iterable
from pathlib import Path

from jp2sieve.errors import Error
from jp2sieve.sources import listing
from jp2sieve.sources.finding import is_hidden, iterate_images
from jp2sieve.sources.formats import ARCHIVE_SUFFIXES, CONTAINER_SUFFIXES, PICTURE_SUFFIXES
from jp2sieve.sources.names import is_url


class _TooSlowError(Exception):
    pass


def _among(entries: Iterable[tuple[str, bool]]) -> int:
    total = 0
    for path, is_folder in entries:
        name = listing.base_name(path).lower()
        if is_hidden(name):
            continue
        if name.endswith(CONTAINER_SUFFIXES + ARCHIVE_SUFFIXES) or (
            is_folder and Path(path).is_symlink()
        ):
            raise _TooSlowError
        total += _among(listing.entries(path)) if is_folder else name.endswith(PICTURE_SUFFIXES)
    return total


def _under(path: str, tiles: bool) -> int:
    if is_url(path) or path.lower().endswith(".pdf") or path.endswith("**"):
        raise _TooSlowError
    if listing.is_folder(path):
        return _among(listing.entries(path))
    if listing.is_pattern(path):
        return _among(listing.matches(path))
    return sum(1 for _ in iterate_images(path, tiles))


def count(paths: list[str], tiles: bool = False) -> int | None:
    """For a progress bar. None where many containers, or a server, would have to be read twice."""
    try:
        return sum(_under(path, tiles) for path in paths) or None
    except (_TooSlowError, Error):
        return None
