"""`convert`."""

import glob
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from jp2sieve import runner
from jp2sieve.cli.options import Jobs, Paths, images_under
from jp2sieve.cli.output import Failures, progress, table
from jp2sieve.errors import Error
from jp2sieve.image.encoder import encode
from jp2sieve.image.encodings import exact_pixels
from jp2sieve.image.image import Image
from jp2sieve.image.pictures import load
from jp2sieve.writing import replacing

_CONTAINERS = {".jp2": "jp2", ".j2k": "codestream", ".j2c": "codestream"}


def _base(path: str) -> Path:
    """The folder whose layout is kept."""
    if Path(path).exists():
        return Path(path) if Path(path).is_dir() else Path(path).parent
    return Path(*itertools.takewhile(lambda part: glob.escape(part) == part, Path(path).parts))


def _plan(paths: list[str], output: Path, overwrite: bool) -> Iterator[tuple[str, Path] | Error]:
    # Listed first, as the output may lie among the inputs.
    found = [(source, _base(path)) for path in paths for source in images_under([path])]
    is_one_file = (
        bool(output.suffix) and not output.is_dir() and len(found) == 1 and Path(paths[0]).is_file()
    )
    if is_one_file and output.suffix.lower() not in _CONTAINERS:
        raise Error(str(output), f"must be a folder, or end in {', '.join(_CONTAINERS)}")
    inputs = {os.path.realpath(source) for source, _ in found if isinstance(source, str)}
    taken = set()
    for source, base in found:
        if isinstance(source, Error):
            yield source
            continue
        target = (
            output if is_one_file else output / Path(source).relative_to(base).with_suffix(".jp2")
        )
        if os.path.realpath(target) in inputs:
            yield Error(source, f"would overwrite the input {target}")
        elif target in taken:
            yield Error(source, f"would overwrite {target}, made from another file of that name")
        elif target.exists() and not overwrite:
            yield Error(source, f"{target} exists; --overwrite replaces it")
        else:
            taken.add(target)
            yield source, target


def _convert(source: str, target: Path, options: dict[str, Any]) -> tuple[str, Path]:
    item = load(source)
    bits = max(channel.depth for channel in item._colour.channels) if isinstance(item, Image) else 0
    try:
        container = _CONTAINERS[target.suffix.lower()]
        data = encode(
            exact_pixels(item), bits=bits if bits > 8 else None, container=container, **options
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial:
            partial.write_bytes(data)
    except Error:
        raise
    except (ValueError, OSError) as error:
        raise Error(source, f"cannot be converted: {error}") from error
    return source, target


def convert(
    paths: Paths,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder, or a .jp2 or .j2k file for one image.")
    ],
    rate: Annotated[
        float | None, typer.Option(min=1, help="The compression ratio; lossless by default.")
    ] = None,
    resolutions: Annotated[
        int, typer.Option(min=1, max=33, help="One more than the wavelet levels.")
    ] = 4,
    block_size: Annotated[int | None, typer.Option(help="The side of a code-block.")] = None,
    tile_size: Annotated[int | None, typer.Option(min=1, help="The side of a tile.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace existing outputs.")
    ] = False,
    jobs: Jobs = -1,
) -> None:
    """Encode PNG, JPEG, TIFF or JPEG 2000 images, keeping the layout of their folders.

    Only pixels are carried over, not metadata.
    """
    options = {
        "rate": rate,
        "resolutions": resolutions,
        "block_size": block_size,
        "tile_size": tile_size,
    }
    results = runner.map_in_threads(
        lambda job: job if isinstance(job, Error) else runner.attempt(_convert, *job, options),
        list(_plan(paths, output, overwrite)),
        jobs,
    )
    failures = Failures()
    with table(None, ["source", "output", "error"]) as write:
        for result in progress(results, "converted", None):
            if isinstance(result, Error):
                write(result.source, "", result.cause)
                failures.note(result)
            else:
                write(*result, "")
    failures.finish()
