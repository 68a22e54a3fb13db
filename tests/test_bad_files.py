"""What encoders get wrong is read; what is broken, unsupported or too large is refused by name."""

import os
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import oracles
import pytest
import samples
import streams
from numpy.testing import assert_array_equal
from pictures import picture

import jp2sieve as js

PIXELS = picture(70, 90, 3)
TILED = js.encode(PIXELS, tile_size=40, container="codestream")
SINGLE = js.encode(PIXELS, container="codestream")


def in_parts():
    """Each tile has a part for each resolution."""
    return streams.parse(oracles.opj_encode(PIXELS, "-n", 3, "-t", "48,48", "-TP", "R"))


@pytest.mark.parametrize("end", [streams.EOC, b"", b"\xff", streams.EOC + b"\0\0trailing"])
@pytest.mark.parametrize("length", [None, 0])
@pytest.mark.parametrize("clean", [TILED, SINGLE], ids=["tiled", "single"])
def test_any_ending_after_the_last_packet(clean, length, end):
    stream = streams.parse(clean)
    stream.parts[-1].length, stream.end = length, end
    image = js.open(bytes(stream))
    assert_array_equal(image.pixels(), PIXELS)
    assert not image.info.truncated
    image.check(decode=True)


@oracles.needs_openjpeg
@pytest.mark.parametrize("declared", [0, 2, 3])
def test_interleaved_tile_parts_whatever_their_declared_number(declared):
    stream = in_parts()
    stream.parts.sort(key=lambda part: (part.number, -part.tile))
    for part in stream.parts:
        part.count = declared
    assert_array_equal(js.open(bytes(stream)).pixels(), PIXELS)


@pytest.mark.parametrize("length", [0, 1, None, 20])
def test_box_lengths(length):
    data = streams.wrap(SINGLE, length=length) + (
        b"" if length == 0 else streams.box(b"xml ", b"<a/>")
    )
    assert_array_equal(js.open(data).pixels(), PIXELS)


def test_unknown_markers_are_skipped():
    stream = streams.parse(SINGLE)
    stream.segments.append([0xFF6F, b"private"])
    assert_array_equal(js.open(bytes(stream)).pixels(), PIXELS)


@pytest.mark.parametrize("length", [None, 0])
@pytest.mark.parametrize("clean", [TILED, SINGLE], ids=["tiled", "single"])
def test_every_cut_is_refused_on_opening(clean, length):
    stream = streams.parse(clean)
    stream.parts[-1].length = length
    data = streams.wrap(clean)[: -len(clean)] + bytes(stream)
    for size in [*range(12, 300), *range(300, len(data) - 2, 97), len(data) - 3]:
        with pytest.raises(js.TruncatedError, match="cut off"):
            js.open(data[:size])


@oracles.needs_openjpeg
@pytest.mark.parametrize("end", [b"", streams.EOC])
def test_a_cut_between_tile_parts_is_refused(end):
    for lost in (1, 3):
        stream = in_parts()
        stream.parts, stream.end = stream.parts[:-lost], end
        with pytest.raises(js.TruncatedError, match="tile 4 of 4"):
            js.open(bytes(stream))


def test_an_option_reads_what_is_there():
    image = js.open(TILED[: len(TILED) // 2], allow_truncated=True)
    assert image.info.truncated
    assert_array_equal(image.pixels()[:40, :40], PIXELS[:40, :40])
    assert_array_equal(image.pixels()[40:, 40:], 128)
    coarse = js.open(SINGLE[: len(SINGLE) // 2], allow_truncated=True).pixels(reduce=1)
    assert_array_equal(coarse, js.open(SINGLE).pixels(reduce=1))
    with pytest.raises(js.TruncatedError):
        image.check()


@pytest.mark.parametrize(
    ("data", "kind", "cause"),
    [
        (b"", js.NotJpeg2000Error, "empty"),
        (b"name,label\n" * 9, js.NotJpeg2000Error, "signature"),
        (imagecodecs.png_encode(PIXELS), js.NotJpeg2000Error, "PNG"),
        (SINGLE[:900], js.CorruptError, "cut off"),
        (SINGLE[:51] + b"\0" + SINGLE[52:], js.CorruptError, "at byte 51"),
    ],
    ids=["empty", "text", "png", "cut", "marker"],
)
def test_errors_name_the_file_and_the_cause(tmp_path, data, kind, cause):
    path = tmp_path / "page 7.jp2"
    path.write_bytes(data)
    with pytest.raises(kind, match=f"page 7.jp2: .*{cause}") as caught:
        js.open(path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_batch_raises_at_the_bad_file_and_says_where():
    results = js.volumes([SINGLE, SINGLE, SINGLE[:900], SINGLE])
    assert [next(results).image.info.width for _ in range(2)] == [90, 90]
    with pytest.raises(js.TruncatedError, match="position 2"):
        next(results)


@pytest.mark.parametrize(
    ("marker", "place", "value", "feature"),
    [
        (streams.COD, 9, 2, "arbitrary wavelet kernels"),
        (streams.COD, 4, 2, "multiple component transforms"),
        (streams.COD, 5, 0x83, "arbitrary decompositions"),
        (streams.QCD, 0, 0x43, "trellis"),
        (0xFF76, None, None, "non-linear point transforms"),
        (0xFF74, None, None, "multiple component transforms"),
    ],
)
def test_other_parts_are_refused_by_name(marker, place, value, feature):
    stream = streams.parse(SINGLE)
    if place is None:
        stream.segments.append([marker, bytes(6)])
    else:
        stream[marker][place] = value
    with pytest.raises(js.UnsupportedError, match=feature):
        js.open(bytes(stream))


def blank(side, tile_side=None):
    """A tiny, valid file of mid-grey that claims any size."""
    stream = streams.resized(js.encode(picture(8, 8)), (side, side), (tile_side or side,) * 2)
    count = (-(-side // (tile_side or side))) ** 2
    stream.parts = [
        streams.TilePart(tile, 0, 1, [], bytes(90)) for tile in range(min(count, 65535))
    ]
    return bytes(stream)


@pytest.mark.parametrize(
    ("side", "tile_side", "cause"), [(2**31, None, "a side"), (3000, 8, "tiles")]
)
def test_sizes_past_the_limits_are_refused_on_opening(side, tile_side, cause):
    with pytest.raises(js.LimitError, match=cause):
        js.open(blank(side, tile_side))


@pytest.mark.parametrize(("side", "tile_side"), [(200_000, None), (200_000, 785)])
def test_a_huge_image_costs_only_what_is_asked_for(side, tile_side, monkeypatch):
    monkeypatch.setenv("JP2SIEVE_MEMORY_MB", "100")
    image = js.open(blank(side, tile_side))
    assert_array_equal(
        image.pixels(region=(side - 900, 5000, side, 6000)), np.full((900, 1000), 128)
    )
    assert js.IntegralVolume(image, js.FULL).bytes_per_coefficient([[0, 0, side, side]], 3) == 0
    for call in (image.pixels, image.coefficients, lambda: image.component(0)):
        with pytest.raises(js.LimitError, match="MB"):
            call()


def test_the_budget_covers_working_memory(monkeypatch):
    image = js.open(js.encode(picture(700, 700)))
    monkeypatch.setenv("JP2SIEVE_MEMORY_MB", "1")
    for call in (image.pixels, lambda: js.IntegralVolume(image, js.FULL)):
        with pytest.raises(js.LimitError, match="budget"):
            call()
    assert image.pixels(reduce=3).shape == (88, 88)


def test_overlapping_progressions_cannot_stall_the_reader():
    stream = streams.parse(blank(1 << 21))
    stream.parts[0].body = bytes(5000)
    stream.segments += [[streams.POC, struct.pack(">BBHBBB", 0, 0, 1, 3, 1, 0) * 9000]] * 20
    with pytest.raises(js.LimitError, match="POC"):
        js.IntegralVolume(bytes(stream))


@oracles.needs_openjpeg
@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_damaged_copies_give_a_result_or_an_error(tmp_path):
    for name in samples.MAKERS:
        (tmp_path / name).write_bytes(samples.sample(name))
    script = Path(__file__).with_name("damage.py")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, script, "2000", *sorted(tmp_path.iterdir())], check=True, env=environment
    )
