"""Coefficients, components and pixels against NumPy and OpenJPEG."""

import io
import pickle

import imagecodecs
import numpy as np
import oracles
import PIL.Image
import pytest
import samples
import streams
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from pictures import picture
from strategies import cases, random_windows

import jp2sieve as js


def flatten(bands):
    return [bands[0], *(band for level in bands[1:] for band in level)]


@given(case=cases())
def test_coefficients_equal_a_numpy_transform(case, kernel):
    image = js.open(case.data)
    for component in range(image.info.components):
        expected = case.bands(component)
        for reduce in {0, case.levels // 2, case.levels}:
            found = flatten(image.coefficients(component, reduce))
            for band, due in zip(found, flatten(expected[: len(expected) - reduce]), strict=True):
                assert_array_equal(band, due.astype(np.int32), strict=True)


@given(case=cases())
def test_lossless_pixels_come_back(case, kernel):
    assert_array_equal(js.open(case.data).pixels(), case.pixels, strict=True)


@pytest.mark.parametrize("options", [{}, {"rate": 8}, {"rate": 6, "wavelet": "5/3"}])
def test_pixels_equal_openjpeg_at_every_size(options):
    data = js.encode(picture(160, 208, 3), **options)
    for reduce in range(4):
        reference = PIL.Image.open(io.BytesIO(data))
        reference.reduce = reduce
        reference.load()
        step = js.open(data).info.wavelet == "9/7"
        assert_allclose(js.open(data).pixels(reduce).astype(int), np.asarray(reference), atol=step)


@oracles.needs_openjpeg
@pytest.mark.parametrize("name", samples.MAKERS)
def test_part_1_features_match_openjpeg(name, kernel):
    data = samples.sample(name)
    image = js.open(data)
    image.check(decode=True)
    for reduce in {0, min(1, image.info.levels)}:
        for c, expected in enumerate(oracles.opj_components(data, "-r", reduce)):
            step = 2 ** (image.info.bit_depths[c] - 8) * (image.info.wavelet == "9/7")
            assert_allclose(image.component(c, reduce).astype(int), expected, atol=step)


@oracles.needs_openjpeg
@pytest.mark.parametrize("name", samples.MAKERS)
def test_a_region_is_a_part_of_the_whole(name):
    image = js.open(samples.sample(name))
    for reduce in {0, image.info.levels}:
        whole = image.pixels(reduce)
        origin = np.tile(image.info.offset, 2)
        for region in random_windows(image.info.height, image.info.width, 12):
            top, left, bottom, right = -(-(region + origin) >> reduce) + (-origin >> reduce)
            assert_array_equal(image.pixels(reduce, region), whole[top:bottom, left:right])


@oracles.needs_openjpeg
def test_tiles_with_different_levels_share_the_fewest():
    found = js.open(samples.sample("tile-overrides")).coefficients(0)
    red = oracles.coded_components(picture(29, 37, 3), colour_transform=False)[0]
    expected = oracles.analyse(red, 1, tile=(40, 20))
    for band, due in zip(flatten(found), flatten(expected), strict=True):
        assert_array_equal(band[:, 10:], due[:, 10:])


def test_lossy_coefficients_are_in_sample_units():
    stripes = np.tile(np.array([108, 168], np.uint8), (64, 32))
    low, (_, across, _) = js.open(js.encode(stripes, resolutions=2, wavelet="9/7")).coefficients()
    assert low.dtype == np.float32
    assert_allclose(low, 138 - 128, atol=1)
    assert_allclose(across, 60, atol=1)


def test_hundreds_of_components():
    pixels = picture(9, 11, 300, dtype=np.uint16)
    image = js.open(js.encode(pixels))
    assert_array_equal(image.pixels(), pixels)
    assert_array_equal(image.component(299), pixels[..., 299])


def test_samples_of_more_than_16_bits():
    pixels = picture(40, 50, dtype=np.uint32, bits=22)
    data = imagecodecs.jpeg2k_encode(pixels, bitspersample=22, reversible=True)
    assert_array_equal(js.open(data).pixels(), pixels, strict=True)


def bare(pixels):
    return js.encode(pixels, container="codestream", colour_transform=False)


def test_palette():
    indices = picture(20, 30, bits=4)
    image = js.open(streams.wrap(bare(indices), 16, streams.palette_boxes(samples.PALETTE)))
    assert image.info.has_palette
    assert_array_equal(image.pixels(), samples.PALETTE[indices])
    assert_array_equal(image.component(0), indices)


def test_channels_are_ordered_with_alpha_last():
    abgr = picture(20, 30, 4)
    order = streams.definition_box((0, 1, 0), (1, 0, 3), (2, 0, 2), (3, 0, 1))
    assert_array_equal(js.open(streams.wrap(bare(abgr), 16, order)).pixels(), abgr[..., ::-1])


def test_sycc_becomes_rgb():
    rgb = picture(20, 30, 3)
    data = streams.wrap(bare(np.asarray(PIL.Image.fromarray(rgb).convert("YCbCr"))), 18)
    assert_allclose(js.open(data).pixels().astype(int), rgb, atol=4)
    assert_array_equal(js.open(data).pixels(), imagecodecs.jpeg2k_decode(data))


def test_cmyk_becomes_rgb():
    cmyk = picture(20, 30, 4)
    expected = PIL.Image.frombytes("CMYK", (30, 20), cmyk.tobytes()).convert("RGB")
    found = js.open(streams.wrap(bare(cmyk), 12)).pixels()
    assert_allclose(found.astype(int), np.asarray(expected), atol=1)


def test_an_unconverted_colour_space_is_not_passed_off_as_rgb():
    lab = picture(20, 30, 3)
    image = js.open(streams.wrap(bare(lab), 14))
    with pytest.raises(js.UnsupportedError, match="CIELab"):
        image.pixels()
    assert_array_equal(image.component(1), lab[..., 1])


def test_info():
    info = js.open(
        js.encode(picture(70, 90, 3), tile_size=(32, 64), block_size=(8, 16), rate=5)
    ).info
    assert (info.height, info.width, info.components, info.bit_depths) == (70, 90, 3, (8, 8, 8))
    assert (info.levels, info.layers, info.wavelet, info.colour_transform) == (3, 1, "9/7", True)
    assert (info.tiles, info.tile_size, info.block_size) == (6, (32, 64), (8, 16))


def test_an_image_pickles():
    pixels = picture(20, 30)
    assert_array_equal(pickle.loads(pickle.dumps(js.open(js.encode(pixels)))).pixels(), pixels)


@pytest.mark.parametrize(
    "call",
    [
        lambda image: image.pixels(reduce=4),
        lambda image: image.pixels(reduce=-1),
        lambda image: image.pixels(region=(0, 0, 21, 5)),
        lambda image: image.pixels(region=(9, 0, 3, 5)),
        lambda image: image.component(1),
        lambda image: image.coefficients(0, reduce=4),
    ],
)
def test_arguments_out_of_range(call):
    with pytest.raises(ValueError, match="must be from"):
        call(js.open(js.encode(picture(20, 30))))
