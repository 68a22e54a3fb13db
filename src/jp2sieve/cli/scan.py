"""`scan` and `tissue`."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

import jp2sieve as js
from jp2sieve.cli.classify import load_classifier
from jp2sieve.cli.options import Jobs, ModelFile
from jp2sieve.cli.output import check_target, printable, progress
from jp2sieve.cli.regions import NoData, Step, Window, as_nodata, as_size, scene_of

if TYPE_CHECKING:
    from jp2sieve.maps.scanning import Progress

Scene = Annotated[
    list[str],
    typer.Argument(
        metavar="IMAGE",
        help="An image, a slide or a .SAFE folder; or several BAND=FILE.",
        show_default=False,
    ),
]
Outputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        help="A .csv, .npy, .npz, .png, .geojson or .tif file; may be repeated. "
        "By default, CSV goes to standard output.",
    ),
]
MaskOption = Annotated[
    str | None, typer.Option(help="Judge only this area: an image, GeoJSON or a CSV of boxes.")
]


def _check_outputs(outputs: list[Path], *inputs: str | None) -> None:
    from jp2sieve.maps.export import replaces_a_map

    for i, path in enumerate(outputs):
        check_target(path, *inputs, *outputs[:i], may_be_an_image=replaces_a_map(path))


def _progress(outputs: list[Path]) -> "Progress":
    def bar(parts: Iterable[None], count: int) -> Iterable[None]:
        return progress(parts, "scanning", outputs[0] if outputs else None, lambda: count)

    return bar


def _finish(result: "js.Map", outputs: list[Path]) -> None:
    from jp2sieve.maps.export import write_table

    if not outputs:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
        write_table(result, sys.stdout, printable if sys.stdout.isatty() else str)
        return
    for path in outputs:
        result.save(path)
    (rows, columns), (height, width) = result.stage.shape, result.window
    best = result.probabilities[result.stage >= 0].argmax(axis=1)
    counts = dict(
        zip(map(str, result.classes), np.bincount(best, minlength=len(result.classes)), strict=True)
    )
    parts = [f"{count:,} {name}" for name, count in counts.items() if count]
    parts += [f"{rows * columns - len(best):,} not judged"] * (len(best) < rows * columns)
    print(printable(f"{columns} x {rows} windows of {width} x {height} pixels: {', '.join(parts)}"))


def scan(
    model_file: ModelFile,
    scene: Scene,
    output: Outputs = None,
    window: Window = None,
    step: Step = None,
    mask: MaskOption = None,
    tissue: Annotated[bool, typer.Option("--tissue", help="Skip the glass of a slide.")] = False,
    nodata: NoData = "auto",
    min_valid: Annotated[
        float, typer.Option(min=0, max=1, help="The share of data that a window needs.")
    ] = 0.9,
    jobs: Jobs = -1,
) -> None:
    """Map a large image, window by window."""
    outputs = output or []
    _check_outputs(outputs, model_file, mask, *scene)
    sizes, missing = (as_size("--window", window), as_size("--step", step)), as_nodata(nodata)
    image, model = scene_of(scene), load_classifier(model_file, jobs)
    area = js.find_tissue(image, mask=mask, n_jobs=jobs) if tissue else mask
    result = js.scan(
        model,
        image,
        *sizes,
        mask=area,
        nodata=missing,
        min_valid=min_valid,
        progress=_progress(outputs),
    )
    _finish(result, outputs)


def tissue(
    slide: Annotated[str, typer.Argument(help="A bright-field slide.")],
    output: Outputs = None,
    window: Window = None,
    step: Step = None,
    min_share: Annotated[
        float, typer.Option(min=0, max=1, help="The share of tissue that a window needs.")
    ] = 0.1,
    jobs: Jobs = -1,
) -> None:
    """Map tissue against glass, without a model."""
    outputs = output or []
    _check_outputs(outputs, slide)
    sizes = as_size("--window", window) or 256, as_size("--step", step)
    result = js.find_tissue(
        slide, *sizes, min_share=min_share, n_jobs=jobs, progress=_progress(outputs)
    )
    _finish(result, outputs)
