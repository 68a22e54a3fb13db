"""Listing the images under folders, globs, URLs and containers."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from jp2sieve.errors import Error, MissingFileError
from jp2sieve.runner import map_in_threads, raising
from jp2sieve.sources import listing
from jp2sieve.sources.containers.base import Archive, Container
from jp2sieve.sources.formats import (
    ARCHIVE_SUFFIXES,
    ARCHIVES,
    CONTAINER_SUFFIXES,
    PICTURE_SUFFIXES,
    SIGNATURE_BYTES,
    format_of,
)
from jp2sieve.sources.items import container_at, container_in
from jp2sieve.sources.names import is_url, name_of, split_name
from jp2sieve.sources.reading import read_start
from jp2sieve.sources.sentinel import is_product

_URLS_AT_ONCE = 16
_BULKY_SUFFIXES = (*ARCHIVE_SUFFIXES, ".pdf")  # too much to have many of under way


def is_hidden(name: str) -> bool:
    """Dot files, and what archivers and file servers leave beside users' files."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _in_file(
    name: str,
    base_name: str,
    start: Callable[[], bytes],
    container: Callable[[], Container | None],
    tiles: bool,
    depth: int,
) -> Iterator[str]:
    """The images of a file that was come across.

    One that cannot be read is listed as an image, so that it is reported and not passed over. That
    is why suffixes count. An archive needs one, as documents of many kinds are ZIP files too.
    """
    base_name = base_name.lower()
    if base_name.endswith(PICTURE_SUFFIXES):
        yield name
        return
    try:
        if base_name.endswith(CONTAINER_SUFFIXES + ARCHIVE_SUFFIXES) or (
            _is_worth_a_look(name, base_name) and format_of(start()) not in (None, *ARCHIVES)
        ):
            yield from _in_container(name, container(), tiles, depth)
    except Error:
        yield name


def _is_worth_a_look(name: str, base_name: str) -> bool:
    """A look at a remote file takes a request. DICOM files have no suffix, or a number for one."""
    _, dot, suffix = base_name.rpartition(".")
    return not is_url(name) or not dot or suffix.isdecimal() or suffix in ("ima", "img", "bin")


def _in_archive(archive: Archive, members: Iterable[str], tiles: bool, depth: int) -> Iterator[str]:
    products = set()
    for member in members:
        steps = member.split("/")
        if any(map(is_hidden, steps)):
            continue
        if ends := [place for place, step in enumerate(steps[:-1], 1) if is_product(step)]:
            if (product := "/".join(steps[: ends[0]])) not in products:
                products.add(product)
                yield archive.name_of(product)
            continue
        start, container = (
            partial(archive.start_of, member),
            partial(container_in, archive, member, depth),
        )
        yield from _in_file(archive.name_of(member), steps[-1], start, container, tiles, depth + 1)


def _in_container(name: str, container: Container | None, tiles: bool, depth: int) -> Iterator[str]:
    if container is None:
        return iter([name])
    if isinstance(container, Archive):
        return _in_archive(container, container.members(), tiles, depth)
    return map(container.name_of, container.members(tiles))


def _under(container: Container, member: str, tiles: bool, depth: int = 0) -> Iterator[str]:
    """The images that a place in a container stands for."""
    if not isinstance(container, Archive):
        return map(container.name_of, container.under(member, tiles))
    try:
        path, rest = container.split(member)
    except MissingFileError:
        return _in_archive(container, container.matching(member), tiles, depth)
    is_picture = path.lower().endswith(PICTURE_SUFFIXES)
    inner = None if is_picture else container_in(container, path, depth)
    if inner is not None and rest:
        return _under(inner, rest, tiles, depth + 1)
    return _in_container(container.name_of(member), inner, tiles, depth + 1)


def come_across(path: str, tiles: bool = False) -> Iterator[str]:
    """The images of a file in a folder, which may be of any kind."""
    start, container = partial(read_start, path, SIGNATURE_BYTES), partial(container_at, path)
    return _in_file(path, listing.base_name(path), start, container, tiles, 0)


def _walk(folder: str, tiles: bool, above: frozenset[str] = frozenset()) -> Iterator[str | Error]:
    if is_product(folder):
        yield folder
        return
    real = folder if is_url(folder) else os.path.realpath(folder)
    if real in above:  # a link back up
        return
    try:
        entries = listing.entries(folder)
    except Error as error:
        yield error
        return
    shown = (entry for entry in entries if not is_hidden(listing.base_name(entry[0])))
    yield from _among(shown, is_url(folder), tiles, above | {real})


def _among(
    entries: Iterable[tuple[str, bool]], is_remote: bool, tiles: bool, above: frozenset[str]
) -> Iterator[str | Error]:
    def images_of(entry: tuple[str, bool]) -> Iterator[str | Error]:
        path, is_folder = entry
        if is_folder:
            return _walk(path, tiles, above)
        images = come_across(path, tiles)
        if is_remote and not listing.base_name(path).lower().endswith(_BULKY_SUFFIXES):
            return chain(list(islice(images, 1)), images)  # opened now, along with its neighbours
        return images

    return chain.from_iterable(
        map_in_threads(images_of, entries, _URLS_AT_ONCE if is_remote else 1)
    )


def _outermost(matches: Iterable[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """`**` matches a folder and all that is in it."""
    walked = "\0"
    for path, is_folder in matches:
        if path.startswith(walked) or (is_url(path) and is_hidden(listing.base_name(path))):
            continue
        if is_folder:
            walked = f"{path}/" if is_url(path) else os.path.join(path, "")  # noqa: PTH118
        yield path, is_folder


def _expand(pattern: str, tiles: bool) -> Iterator[str | Error]:
    matches = listing.matches(pattern)
    if (first := next(matches, None)) is None:
        raise MissingFileError(pattern, "matches no file")
    return _among(_outermost(chain([first], matches)), is_url(pattern), tiles, frozenset())


def _named(name: str, tiles: bool) -> Iterator[str | Error]:
    path, member = split_name(name)
    is_there = not is_url(path) and os.path.lexists(path)
    is_local_folder = is_there and Path(path).is_dir()
    if not is_there and listing.is_pattern(path):
        yield from _expand(name, tiles)
    elif not is_there and not is_url(path):
        yield MissingFileError(name, "no such file or folder")
    elif member:
        container, is_empty = container_at(path), True
        for item in _under(container, member.rstrip("/"), tiles) if container else ():
            is_empty = False
            yield item
        if is_empty:
            yield MissingFileError(name, "no such image in that file")
    elif listing.base_name(path).lower().endswith(PICTURE_SUFFIXES) and not is_local_folder:
        yield path
    elif listing.is_folder(path):
        yield from _walk(path, tiles)
    else:
        yield from _in_container(name, container_at(path), tiles, 0)


def iterate_images(path: str, tiles: bool = False) -> Iterator[str | Error]:
    """Like `find`, but lazily, and with errors in the places of what could not be listed."""
    try:
        yield from _named(name_of(path), tiles)
    except Error as error:
        yield error.with_traceback(None)


def find(*paths: str | os.PathLike[str], tiles: bool = False) -> list[str]:
    """The name of every image under the given paths, in a stable order.

    A path is a file, a folder, a glob pattern or an fsspec URL. Folders are searched to any depth,
    without hidden files. An image is a JPEG 2000, PNG, JPEG or TIFF file, known by its suffix or
    its content, or lies in a ZIP, tar, TIFF, DICOM or PDF file: "book.zip#pages/1.jp2".

    Parameters
    ----------
    tiles : bool, default=False
        List the tiles of each slide instead of the slide.
    """
    return [image for path in paths for image in raising(iterate_images(os.fspath(path), tiles))]
