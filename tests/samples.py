"""Small files that cover Parts 1 and 15. As a script, writes them to a folder for the C tests."""

import functools
import sys
from pathlib import Path

import ht_streams
import numpy as np
import streams
from oracles import opj_encode
from pictures import picture

MANY_PACKETS = "-n 3 -b 8,8 -c [16,16],[16,16],[8,8] -r 12,5,1"
OPTIONS = {
    **{order: f"-p {order} {MANY_PACKETS} -t 30,24 -d 3,5" for order in ("LRCP", "RLCP", "RPCL")},
    **{order: f"-p {order} {MANY_PACKETS} -d 9,2 -T 1,1 -t 64,20" for order in ("PCRL", "CPRL")},
    "bypass": "-n 3 -b 8,8 -M 1 -r 6,2,1",
    "reset": "-n 3 -b 8,8 -M 2",
    "terminate": "-n 2 -b 16,8 -M 4",
    "causal": "-n 3 -b 8,16 -M 8",
    "predictable": "-n 3 -b 8,8 -M 16",
    "segmentation": "-n 3 -b 8,8 -M 32",
    "all-styles": "-n 2 -b 16,16 -M 63 -r 4,1",
    "lossy": "-n 4 -b 8,8 -I -r 5 -d 1,3",
    "lossy-bypass": "-n 3 -b 8,8 -I -M 1 -r 2",
    "truncated-5-3": "-n 3 -b 16,16 -r 6",
    "tiny-blocks": "-n 3 -b 4,4",
    "flat-blocks": "-n 2 -b 1024,4",
    "zero-levels": "-n 1",
    "markers": "-n 3 -b 8,8 -r 4,1 -SOP -EPH -PLT -TLM -t 32,24 -TP R",
    "progression-change": "-n 3 -b 8,8 -POC T1=0,0,1,2,3,CPRL/T1=2,0,1,3,3,RPCL",
    "region-of-interest": "-n 3 -b 8,8 -ROI c=0,U=9",
    "subsampled": "-n 3 -b 8,8 -s 2,3",
    "no-colour-transform": "-n 3 -mct 0",
}


def colour(*options):
    return opj_encode(picture(29, 37, 3), *" ".join(options).split())


def grey(dtype, bits, *options):
    return opj_encode(picture(33, 26, 1, 1, dtype, bits), "-n", 3, "-b", "8,8", *options, bits=bits)


PALETTE = np.random.default_rng(0).integers(0, 256, (16, 3), np.uint8)
MAKERS = {
    **{name: functools.partial(colour, options) for name, options in OPTIONS.items()},
    "1-bit": lambda: grey(np.uint8, 1),
    "12-bit-signed": lambda: grey(np.int16, 12),
    "16-bit": lambda: grey(np.uint16, 16),
    "16-bit-lossy": lambda: grey(np.uint16, 16, "-I", "-r", 3),
    "five-components": lambda: opj_encode(picture(17, 19, 5), "-n", 3),
    "ppm": lambda: streams.with_packed_headers(colour(OPTIONS["RPCL"], "-SOP -EPH"), streams.PPM),
    "ppt": lambda: streams.with_packed_headers(colour(OPTIONS["RPCL"], "-SOP -EPH"), streams.PPT),
    "tile-overrides": lambda: streams.with_second_tile_of(
        colour("-n 2 -t 20,40 -b 8,8"), colour("-n 4 -t 20,40 -b 4,16 -M 1 -p CPRL -mct 0")
    ),
    "mixed-wavelets": lambda: streams.with_second_tile_of(
        colour("-n 3 -t 20,40"), colour("-n 3 -t 20,40 -I")
    ),
    "palette": lambda: streams.wrap(grey(np.uint8, 4), 16, streams.palette_boxes(PALETTE)),
    "channel-order": lambda: streams.wrap(
        colour("-n 2"), 18, streams.definition_box((0, 0, 3), (1, 0, 2), (2, 0, 1)), length=1
    ),
}

BLOCK = picture(21, 38, 1, 2, np.int16, 9)
HIGH_THROUGHPUT = {
    "ht": lambda: ht_streams.openjph(picture(29, 37, 3), 2),
    "ht-lossy": lambda: ht_streams.openjph(picture(70, 150), 1, level=0.05),
    "ht-16-bit": lambda: ht_streams.openjph(picture(17, 40, 1, 1, np.uint16) << 3, 3),
    "ht-tiles": lambda: ht_streams.as_jph(ht_streams.openjph(picture(30, 45), 2, tile=(16, 16))),
    "ht-refined": lambda: ht_streams.one_block(BLOCK, [(4, 3)], 3, (9, 28, 29), causal=True),
    "ht-sets": lambda: ht_streams.one_block(BLOCK, [(7, 3), (4, 2), (2, 3)], 5, (14, 22)),
    "ht-mixed": lambda: ht_streams.declared_mixed(colour("-n 3 -b 8,8")),
}


@functools.cache
def sample(name):
    return (MAKERS | HIGH_THROUGHPUT)[name]()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in MAKERS | HIGH_THROUGHPUT:
        (folder / f"{name}.j2k").write_bytes(sample(name))
