import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pictures import picture

import jp2sieve as js


def test_defaults_are_the_papers():
    info = js.open(js.encode(picture(64, 64, 3))).info
    assert (info.wavelet, info.levels, info.block_size, info.layers) == ("5/3", 3, (32, 32), 1)
    assert info.colour_transform


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, ">u2"])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 50, 1), (40, 3, 2), (33, 47, 3), (3, 9, 4), (20, 20, 7)]
)
def test_any_image_comes_back_from_openjpeg(shape, dtype):
    pixels = picture(*shape, dtype=dtype)
    data = js.encode(pixels)
    assert_array_equal(imagecodecs.jpeg2k_decode(data, planar=False).reshape(pixels.shape), pixels)
    assert_array_equal(js.open(data).pixels(), pixels)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_tiles_and_views(channels):
    pixels = picture(70, 180, channels)[::-1, ::2]
    assert_array_equal(imagecodecs.jpeg2k_decode(js.encode(pixels, tile_size=32)), pixels)


@pytest.mark.parametrize("tile_size", [32, (21, 44), 88, 500])
@pytest.mark.parametrize("container", ["jp2", "codestream"])
def test_tiles_of_16_bits(tile_size, container):
    pixels = picture(65, 90, dtype=np.uint16)
    encoded = js.encode(pixels, tile_size=tile_size, container=container)
    assert_array_equal(imagecodecs.jpeg2k_decode(encoded), pixels)
    js.open(encoded).check(decode=True)


def test_rate_sets_the_size():
    pixels = picture(256, 256, 3)
    assert len(js.encode(pixels, rate=10)) == pytest.approx(pixels.size / 10, rel=0.05)


def test_bits():
    pixels = picture(30, 30, dtype=np.uint16, bits=12)
    image = js.open(js.encode(pixels, bits=12))
    assert image.info.bit_depths == (12,)
    assert_array_equal(image.pixels(), pixels)


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.zeros((8, 8)), {}, "float64"),
        (np.zeros((8, 8), np.int64), {}, "int64"),
        (np.zeros((0, 8), np.uint8), {}, "not empty"),
        (np.zeros((8, 8), np.uint8), {"block_size": 24}, "powers of 2"),
        (np.zeros((8, 8), np.uint8), {"rate": 0.1}, "at least 1"),
        (np.zeros((8, 8, 3), np.uint16), {"rate": 5}, "without a rate"),
        (np.zeros((8, 8), np.int16), {"tile_size": 4}, "or tiles"),
        (np.zeros((90, 90), np.uint8), {"tile_size": 89}, "garble"),
        (np.full((8, 8), 5000, np.uint16), {"bits": 12}, "do not fit"),
    ],
)
def test_what_cannot_be_encoded_is_refused(pixels, options, cause):
    with pytest.raises(ValueError, match=cause):
        js.encode(pixels, **options)
