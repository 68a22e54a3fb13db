"""Search by example: the top-4 score on UKBench, beside what a user would do instead."""

import time

import datasets
import imagehash
import numpy as np
import peers
import PIL.Image
import scenes
from common import parser, print_table
from sklearn.neighbors import NearestNeighbors

import jp2sieve as js


def colour_histogram(pixels):
    """Hue, saturation and value in 20 x 10 x 5 bins, for the Hellinger distance."""
    hsv = np.asarray(PIL.Image.fromarray(pixels).convert("HSV")).reshape(-1, 3)
    counts = np.bincount((hsv * np.array([20, 10, 5]) >> 8) @ [50, 5, 1], minlength=1000)
    return np.sqrt(counts / counts.sum())


def perceptual_hash(pixels):
    return imagehash.phash(PIL.Image.fromarray(pixels)).hash.ravel().astype(float)


def on_pixels(files, describers):
    """The neighbours by each describer, and its seconds with those of the shared decode."""
    rows, seconds = {name: [] for name in describers}, dict.fromkeys(describers, 0.0)
    for file in files:
        start = time.process_time()
        pixels = peers.decode(file)
        decoding = time.process_time() - start
        for name, describe in describers.items():
            start = time.process_time()
            rows[name].append(describe(pixels))
            seconds[name] += decoding + time.process_time() - start
    for name, vectors in rows.items():
        search = NearestNeighbors(n_neighbors=scenes.VIEWS, metric="cosine").fit(vectors)
        yield name, search.kneighbors(vectors)[1], seconds[name], "100%"


def ours(files, with_paper):
    start = time.process_time()
    index = js.Index().fit(files)
    seconds = time.process_time() - start
    yield "Index()", index.kneighbors(files, scenes.VIEWS)[1], seconds, ""
    if with_paper:
        start = time.process_time()
        found = js.Index("paper", random_state=0).fit(files).explain(files, scenes.VIEWS)
        share = f"{found.decoded.mean():.1%}, at a cost of {found.cost.mean():.2f}"
        yield 'Index("paper"), with all queries', found.indices, time.process_time() - start, share


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--dino", action="store_true", help="add DINOv2-small")
    arguments.add_argument("--no-paper", action="store_true")
    arguments.add_argument("--tuning", type=int, help="use this many made-up objects instead")
    options = arguments.parse_args()
    if options.tuning:
        files = [js.encode(pixels) for pixels in scenes.scenes(options.data, options.tuning)]
    else:
        files = datasets.ukbench(options.data).encoded()
    describers = {"colour histogram": colour_histogram, "perceptual hash": perceptual_hash}
    if options.dino:
        dino = peers.Dino()
        describers["DINOv2-small"] = lambda pixels: dino([pixels])[0]
    objects, rows = np.arange(len(files)) // scenes.VIEWS, []
    for results in (ours(files, not options.no_paper), on_pixels(files, describers)):
        for name, indices, seconds, decoded in results:
            score = (objects[indices] == objects[:, None]).sum(axis=1).mean()
            rows.append([name, f"{score:.3f}", f"{1000 * seconds / len(files):.1f}", decoded])
            print(*rows[-1], flush=True)
    print_table(["method", "top-4 score", "CPU ms an image", "decoded for a query"], rows)


if __name__ == "__main__":
    main()
