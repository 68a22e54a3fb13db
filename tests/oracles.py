"""Independent answers: a plain NumPy 5/3 transform, and OpenJPEG's command-line tools."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

needs_openjpeg = pytest.mark.skipif(
    not shutil.which("opj_decompress"), reason="needs OpenJPEG's command-line tools"
)


def analyse_axis(values, start, axis):
    """One level of the forward 5/3 transform of a signal whose first index is `start`."""
    x = np.moveaxis(values, axis, 0).astype(np.int64)
    if len(x) <= 1:
        low, high = (x, x[:0]) if start % 2 == 0 else (x[:0], 2 * x)
    else:
        odd = (start + np.arange(len(x))) % 2 == 1
        padded = (
            np.pad(x, ((1, 1), (0, 0)), "reflect") if x.size else np.zeros((len(x) + 2, 0), int)
        )
        x[odd] -= (padded[:-2] + padded[2:])[odd] >> 1
        padded = np.pad(x, ((1, 1), (0, 0)), "reflect") if x.size else padded
        x[~odd] += (padded[:-2] + padded[2:] + 2)[~odd] >> 2
        low, high = x[~odd], x[odd]
    return np.moveaxis(low, 0, axis), np.moveaxis(high, 0, axis)


def analyse_tile(samples, top, left, levels):
    details = []
    for _ in range(levels):
        low, high = analyse_axis(samples, top, 0)
        samples, hl = analyse_axis(low, left, 1)
        lh, hh = analyse_axis(high, left, 1)
        details.insert(0, (lh, hl, hh))
        top, left = -(-top // 2), -(-left // 2)
    return [samples, *details]


def analyse(samples, levels, offset=(0, 0), tile=None):
    """[LL, (LH, HL, HH), ...] of level-shifted samples, with tiles anchored at the origin."""
    edges = []
    for axis, start in enumerate(offset):
        end = start + samples.shape[axis]
        inner = [e for e in range(0, end, tile[axis]) if e > start] if tile else []
        edges.append(list(zip([start, *inner], [*inner, end], strict=True)))
    y, x = offset
    tiles = [
        [analyse_tile(samples[t - y : b - y, le - x : r - x], t, le, levels) for le, r in edges[1]]
        for t, b in edges[0]
    ]

    def join(pick):
        return np.block([[pick(bands) for bands in row] for row in tiles])

    details = [
        tuple(join(lambda bands, r=r, o=o: bands[r][o]) for o in range(3))
        for r in range(1, levels + 1)
    ]
    return [join(lambda bands: bands[0]), *details]


def coded_components(pixels, colour_transform=True):
    """The level-shifted components that the wavelet sees."""
    x = np.atleast_3d(pixels).astype(np.int64)
    if pixels.dtype.kind == "u":
        x -= 1 << (8 * pixels.itemsize - 1)
    planes = list(np.moveaxis(x, 2, 0))
    if colour_transform and len(planes) in (3, 4):
        r, g, b = planes[:3]
        planes[:3] = (r + 2 * g + b) >> 2, b - g, r - g
    return planes


def band_slices(window, offset, level, high):
    """A window's place in a band's array, by equation B-15. `high` is (down, across)."""

    def place(pixel, axis):
        return -(-(pixel + offset[axis] - (high[axis] << level >> 1)) // (1 << level))

    return tuple(
        slice(place(window[a], a) - place(0, a), place(window[a + 2], a) - place(0, a))
        for a in (0, 1)
    )


def window_means(bands, windows, resolution, offset, value):
    """The mean of `value(band)` in each window, pooled over the resolution's bands."""
    levels = len(bands) - 1
    if resolution == 0:
        parts = [(value(bands[0]), levels, (0, 0))]
    else:
        highs = [(1, 0), (0, 1), (1, 1)]
        level = levels - resolution + 1
        parts = [(value(b), level, h) for b, h in zip(bands[resolution], highs, strict=True)]
    means = []
    for window in windows:
        cut = [part[band_slices(window, offset, level, high)] for part, level, high in parts]
        area = sum(c.size for c in cut)
        means.append(sum(c.sum() for c in cut) / area if area else 0.0)
    return np.array(means)


def significant_fractions(bands, windows, resolution, planes, offset=(0, 0)):
    low, high = 2.0 ** (planes[0] - 1), 2.0 ** planes[1]
    return window_means(
        bands, windows, resolution, offset, lambda b: (abs(b) >= low) & (abs(b) < high)
    )


def codestream_of(data):
    return data[data.index(b"\xff\x4f\xff\x51") :]


def read_pgx(path):
    header, _, body = path.read_bytes().partition(b"\n")
    sign, depth, width, height = re.fullmatch(rb"PG ML ([+-]) (\d+) (\d+) (\d+)", header).groups()
    size = 1 if int(depth) <= 8 else 2 if int(depth) <= 16 else 4
    dtype = f">{'i' if sign == b'-' else 'u'}{size}"
    return np.frombuffer(body, dtype).reshape(int(height), int(width))


def opj_components(data, *options):
    """Each component of the bare codestream, as `opj_decompress` decodes it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in.j2k").write_bytes(codestream_of(data))
        command = ["opj_decompress", "-i", folder / "in.j2k", "-o", folder / "out.pgx"]
        subprocess.run([*command, *map(str, options)], check=True, capture_output=True)
        count = len(list(folder.glob("out_*.pgx")))
        return [read_pgx(folder / f"out_{c}.pgx") for c in range(count)]


def opj_encode(pixels, *options, bits=None, suffix=".j2k"):
    """Encode with `opj_compress`, from raw planes."""
    planes = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    count, height, width = planes.shape
    sign = "s" if pixels.dtype.kind == "i" else "u"
    layout = f"{width},{height},{count},{bits or 8 * pixels.itemsize},{sign}"
    raw = planes.astype(pixels.dtype.newbyteorder("<")).tobytes()
    return opj_encode_raw(raw, "-F", layout, *options, suffix=suffix)


def opj_encode_raw(raw, *options, suffix=".j2k"):
    with tempfile.TemporaryDirectory() as name:
        source, target = Path(name, "in.rawl"), Path(name, "out" + suffix)
        source.write_bytes(raw)
        command = ["opj_compress", "-i", source, "-o", target, *map(str, options)]
        subprocess.run(command, check=True, capture_output=True)
        return target.read_bytes()
