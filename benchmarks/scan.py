"""`scan` on 16-bit lossless scenes, against OpenJPEG's decode; and how it grows with the scene."""

import io
import re
import subprocess
import sys
import time

import mosaics
import numpy as np
import PIL.Image
from common import decode_with_openjpeg, parser, print_table, side_by_side
from sklearn.metrics import f1_score

import jp2sieve as js

CONTENTS = {content.name: content for content in (mosaics.Grain, mosaics.Textures)}
# Not `getrusage`, by which a process inherits the peak of its parent.
MEASURE = """import sys, jp2sieve as js
js.scan(js.load(sys.argv[1]), sys.argv[2])
print(open("/proc/self/status").read())"""


def cached(path, make):
    if not path.exists():
        make(path)
    return path


def prepare(content, root):
    """(the cascade's file, the F1 of a classifier at full depth). Neither is timed."""
    folder, truth = root / "encoded/scenes", mosaics.truth(mosaics.SIDE).ravel()
    scene = mosaics.scene(content, root, "one tile")

    def fit(path):
        js.save(js.Cascade().fit(*mosaics.training_files(content)), path)

    def judge(path):
        model = js.WaveletClassifier(js.FULL).fit(*mosaics.training_files(content))
        np.save(path, js.scan(model, scene).passed(True))

    labels = np.load(cached(folder / f"{content.name}-full.npy", judge))
    return cached(folder / f"{content.name}.model", fit), f1_score(truth, labels.ravel())


def peak_megabytes(model, scene):
    status = subprocess.check_output([sys.executable, "-c", MEASURE, model, scene], text=True)
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def decode_reduced(data):
    PIL.Image.MAX_IMAGE_PIXELS = None
    picture = PIL.Image.open(io.BytesIO(data))
    picture.reduce = 2
    picture.load()


def against_openjpeg(path, scene, full_f1):
    model, data = js.load(path), scene.read_bytes()
    found = js.scan(model, scene)
    jobs = {"scan": lambda: js.scan(model, scene), "reduced": lambda: decode_reduced(data)}
    seconds, start = side_by_side(jobs, 2), time.perf_counter()
    decode_with_openjpeg([data])
    return [
        f"{seconds['scan']:.2f}",
        f"{(time.perf_counter() - start) / seconds['scan']:.0f}x",
        f"{seconds['reduced'] / seconds['scan']:.1f}x",
        f"{peak_megabytes(path, scene):.0f}",
        f"{f1_score(mosaics.truth(mosaics.SIDE).ravel(), found.passed().ravel()):.3f}",
        f"{full_f1:.3f}",
        f"{np.mean(found.stage == 0):.0%}",
    ]


def growth(path, small, large, rounds=3):
    model = js.load(path)
    seconds = side_by_side({s: lambda s=s: js.scan(model, s) for s in (small, large)}, rounds)
    memory = [peak_megabytes(path, scene) for scene in (small, large)]
    return [f"{seconds[large] / seconds[small]:.1f}x", f"{memory[1] / memory[0]:.2f}x"]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--scenes", nargs="+", choices=CONTENTS, default=list(CONTENTS))
    arguments.add_argument("--prepare", action="store_true", help="only make inputs and models")
    options, rows, huge = arguments.parse_args(), [], []
    for content in (CONTENTS[name](options.data) for name in options.scenes):
        model, full_f1 = prepare(content, options.data)
        for layout in mosaics.LAYOUTS:
            sides = round(mosaics.SIDE / 10**0.5), mosaics.SIDE
            small, large = (mosaics.scene(content, options.data, layout, side) for side in sides)
            if not options.prepare:
                cells = against_openjpeg(model, large, full_f1) + growth(model, small, large)
                rows.append([content.name, layout, *cells])
        tiled = mosaics.scene(content, options.data, "1,024-pixel tiles")
        repeated = mosaics.repeated(tiled)
        huge += [] if options.prepare else [[content.name, *growth(model, tiled, repeated, 2)]]
    titles = ["scan, s", "against decode", "against `reduce=2`", "peak MB", "F1", "at full depth"]
    grown = ["left at the headers", "10x pixels: time", "memory"]
    print_table(["scene", "layout", *titles, *grown], rows)
    print_table(["scene, from 121 to 1,212 million pixels", "time", "memory"], huge)


if __name__ == "__main__":
    main()
