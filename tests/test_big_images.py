"""One image that is decoded in pieces, by several threads, and in little memory."""

import functools

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pictures import picture

import jp2sieve as js

KINDS = {
    "tall": ((1100, 90, 3), {"resolutions": 6, "block_size": 16}),
    "wide": ((37, 4300, 1), {"rate": 4}),
    "tiled": ((700, 300, 3), {"rate": 6, "tile_size": (333, 130)}),
}


@functools.cache
def encoded(kind):
    shape, options = KINDS[kind]
    return js.encode(picture(*shape), **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_pieces_join_without_seams(kind, n_jobs, monkeypatch):
    image = js.open(encoded(kind))
    whole, reduced = image.pixels(), image.pixels(1)
    expected = imagecodecs.jpeg2k_decode(encoded(kind))
    assert_allclose(whole.astype(int), expected, atol=image.info.wavelet == "9/7")
    monkeypatch.setenv("JP2SIEVE_MEMORY_MB", "4")  # which makes several sections
    assert_array_equal(image.pixels(n_jobs=n_jobs), whole)
    assert_array_equal(image.pixels(1, n_jobs=n_jobs), reduced)
    assert_array_equal(image.pixels(0, (3, 7, 36, 88), n_jobs), whole[3:36, 7:88])


def test_a_large_tile_needs_little_more_memory_than_its_pixels(monkeypatch):
    pixels = np.tile(picture(250, 600, 1), (16, 1))
    image = js.open(js.encode(pixels))
    monkeypatch.setenv("JP2SIEVE_MEMORY_MB", "8")  # its coefficients alone would take 9.6
    assert_array_equal(image.pixels(), pixels)


@pytest.mark.parametrize("kind", KINDS)
def test_threads_fill_the_same_volume(kind):
    alone = js.IntegralVolume(encoded(kind), js.FULL)
    height, width = alone.image.info.height, alone.image.info.width
    corners = np.random.default_rng(0).integers((height + 1, width + 1), size=(2, 300, 2))
    windows = np.hstack(np.sort(corners, axis=0))
    refined = js.IntegralVolume(encoded(kind), js.Depth(3), n_jobs=3).refine(js.FULL)
    for volume in (refined, *js.volumes([encoded(kind)], n_jobs=2)):
        assert volume.decoded_share == alone.decoded_share
        for resolution in range(alone.image.info.levels + 1):
            assert_array_equal(
                volume.significant_fraction(windows, resolution, (2, 5)),
                alone.significant_fraction(windows, resolution, (2, 5)),
            )


@pytest.mark.parametrize("n_jobs", [0, "two"])
def test_a_wrong_number_of_threads_is_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        js.open(encoded("wide")).pixels(n_jobs=n_jobs)
