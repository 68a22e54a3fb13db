import numpy as np
import oracles
import pytest
from pictures import picture

import jp2sieve as js

PIXELS = picture(200, 260)


def is_flagged(data, decode=False):
    try:
        js.open(data).check(decode)
    except js.Error:
        return True
    return False


@oracles.needs_openjpeg
@pytest.mark.parametrize("options", ["", "-M 1", "-I -r 40,9,4 -t 99,99 -c [32,32]", "-b 4,4"])
@pytest.mark.parametrize("fill", [0, 0xFF])
def test_every_blanked_sector_is_found(options, fill):
    data = oracles.opj_encode(PIXELS, *options.split())
    assert not is_flagged(data, decode=True)
    for at in range(0, len(data) - 512, 512):
        assert is_flagged(data[:at] + bytes([fill]) * 512 + data[at + 512 :]), at


@oracles.needs_openjpeg
@pytest.mark.parametrize(("style", "share"), [(0, 0.4), (32, 0.85)])
def test_decoding_finds_flipped_bits(style, share):
    data = oracles.opj_encode(PIXELS, "-M", style)
    found = [
        is_flagged(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :], decode=True)
        for at in range(300, len(data), 331)
    ]
    assert np.mean(found) > share


@oracles.needs_openjpeg
@pytest.mark.parametrize(
    "options", ["", "-M 1", "-M 5", "-c [16,16] -b 4,4 -n 3 -r 9,5,3,1", "-n 1 -M 1"]
)
@pytest.mark.parametrize(
    "pixels",
    [
        np.full((256, 256), 128, np.uint8),
        np.full((256, 256), 255, np.uint8),
        np.zeros((256, 256), np.uint8),
        (np.indices((256, 256)).sum(axis=0) % 2 * 255).astype(np.uint8),
        np.tile(np.arange(256, dtype=np.uint8), (256, 1)),
        np.tile(np.array([[40], [41], [200], [201]], np.uint8), (64, 256)),
        (PIXELS > 128).astype(np.uint8) * 255,
        PIXELS.astype(np.uint16) << 8,
    ],
    ids=["grey", "white", "black", "checks", "ramp", "stripes", "bilevel", "shifted"],
)
def test_regular_pictures_are_not_taken_for_damage(pixels, options):
    js.open(oracles.opj_encode(pixels, *options.split())).check(decode=True)
