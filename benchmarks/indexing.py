"""How fast `Index` reads files, and whether it knows them in other encodings. One thread."""

import tempfile
from functools import partial
from pathlib import Path

import datasets
import imagehash
import numpy as np
import peers
import PIL.Image
from common import decode_with_openjpeg, drain, parser, print_table, side_by_side
from threadpoolctl import threadpool_limits

import jp2sieve as js

SETS = (datasets.ukbench, datasets.uiuc, datasets.eth80)
COPIES = {
    "9/7 at 10:1": {"rate": 10},
    "9/7 at 50:1": {"rate": 50},
    "5/3 at 25:1": {"rate": 25, "wavelet": "5/3"},
    "64 x 64 blocks, 5 levels, 20:1": {"rate": 20, "block_size": 64, "resolutions": 6},
    "16 x 16 blocks, 1 level, 8:1": {"rate": 8, "block_size": 16, "resolutions": 2},
}
DECODED = 20  # of the files; a full decode is slow


def hash_reduced(paths):
    """The hash needs 32 x 32 pixels, which the lowest resolution has in all these sets."""
    pictures = (PIL.Image.fromarray(peers.decode(path.read_bytes(), 3)) for path in paths)
    drain(map(imagehash.phash, pictures))


def index_on_disk(paths):
    with tempfile.TemporaryDirectory() as folder:
        js.Index(path=Path(folder, "index")).fit(paths)


def speeds(data, count):
    files = data.encoded(indices=data.spread(count))
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        paths = [Path(folder, f"{i}.jp2") for i in range(count)]
        for path, file in zip(paths, files, strict=True):
            path.write_bytes(file)
        times = side_by_side(
            {
                "ours": partial(index_on_disk, paths),
                "hash": partial(hash_reduced, paths),
                "decode": partial(decode_with_openjpeg, files[:: count // DECODED]),
            }
        )
    ours, hashing, decoding = (
        times["ours"] / count,
        times["hash"] / count,
        times["decode"] / DECODED,
    )
    return [data.name, f"{1000 * ours:.2f}", f"{decoding / ours:.0f}x", f"{hashing / ours:.1f}x"]


def first_hits(data, count):
    """Among the whole set."""
    index, chosen = js.Index().fit(data.encoded()), data.spread(count)
    pixels = [np.asarray(PIL.Image.open(data.paths[i])) for i in chosen]
    row = [data.name]
    for options in COPIES.values():
        copies = [js.encode(picture, **options) for picture in pixels]
        row.append(f"{(index.kneighbors(copies, 1)[1][:, 0] == chosen).sum()} of {count}")
    return row


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=400)
    arguments.add_argument("--copies", type=int, default=100)
    options = arguments.parse_args()
    sets = [load(options.data) for load in SETS]
    if options.images:
        header = ["set", "indexing, ms", "against decoding", "against reduce=3 and pHash"]
        print_table(header, [speeds(data, options.images) for data in sets])
    if options.copies:
        print_table(["set", *COPIES], [first_hits(data, options.copies) for data in sets])


if __name__ == "__main__":
    main()
