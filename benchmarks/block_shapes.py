"""Volumes of all planes for each shape of code-block: the lanes, against the plain decoders."""

import os
from functools import partial
from unittest import mock

import datasets
from common import decode_with_openjpeg, drain, parser, print_table, side_by_side

import jp2sieve as js

SHAPES = [(4, 4), (8, 8), (16, 16), (32, 32), (64, 64), (4, 64), (64, 4)]


def volumes(files, kernel):
    with mock.patch.dict(os.environ, JP2SIEVE_KERNEL=kernel):
        drain(js.volumes(files))


def ratios(files):
    jobs = {kernel: partial(volumes, files, kernel) for kernel in ("auto", "scalar")}
    times = side_by_side(jobs | {"peer": partial(decode_with_openjpeg, files)}, rounds=2)
    return [f"{times[other] / times['auto']:.1f}x" for other in ("scalar", "peer")]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=6)
    options = arguments.parse_args()
    data = datasets.uiuc(options.data)
    pictures = [
        js.open(file).pixels() for file in data.encoded(indices=data.spread(options.images))
    ]
    rows = []
    for shape in SHAPES:
        rows.append(["{} x {}".format(*shape)])
        for rate in (None, 10):
            rows[-1] += ratios([js.encode(p, block_size=shape, rate=rate) for p in pictures])
    peers = [f"{kind}, {peer}" for kind in ("lossless", "10:1") for peer in ("scalar", "OpenJPEG")]
    print_table(["blocks", *peers], rows)


if __name__ == "__main__":
    main()
