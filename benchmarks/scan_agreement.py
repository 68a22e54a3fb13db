"""Whether a model of separate files gives the same labels to the same pictures in a mosaic."""

import datasets
import numpy as np
import PIL.Image
from common import parser, print_table

import jp2sieve as js

COLUMNS, TRAINING, TESTING = 20, 500, 400
# (data set, the side of the middle that is cut out, the class to look for or None for all)
CASES = [
    (datasets.eurosat, 64, None),
    (datasets.eurosat, 64, "SeaLake"),
    (datasets.uiuc, 128, None),
    (datasets.uiuc, 128, "T25"),
    (datasets.uiuc, 224, "T19"),
    (datasets.uiuc, 256, "T01"),
    (datasets.eth80, 128, "8"),
]


def middle(path, side):
    pixels = np.asarray(PIL.Image.open(path))
    top, left = (np.array(pixels.shape[:2]) - side) // 2
    return pixels[top : top + side, left : left + side]


def trial(data, side, positive):
    """(the model, the test pictures)."""
    order = np.random.default_rng(0).permutation(len(data.paths))
    train, test = np.sort(order[:TRAINING]), order[TRAINING:][:TESTING]
    labels = data.labels[train] if positive is None else data.labels[train] == positive
    files = [js.encode(middle(data.paths[i], side)) for i in train]
    return js.Cascade().fit(files, labels), [middle(data.paths[i], side) for i in test]


def agreement(model, pictures):
    alone = model.explain([js.encode(picture) for picture in pictures])
    rows = range(0, len(pictures), COLUMNS)
    mosaic = np.vstack([np.hstack(pictures[first : first + COLUMNS]) for first in rows])
    cells = [f"{np.mean(alone.stage == 0):.0%}"]
    for options in ({}, {"block_size": 64, "resolutions": 6}):
        found = js.scan(model, js.encode(mosaic, **options))
        cells += [f"{np.mean(found.labels.ravel() == alone.label):.1%}"]
        cells += [f"{np.mean(found.stage == 0):.0%}"]
    return cells


def main():
    root, rows = parser(__doc__).parse_args().data, []
    for load, side, positive in CASES:
        data = load(root)
        cells = agreement(*trial(data, side, positive))
        rows.append([data.name, side, positive or "all", *cells])
    titles = ["files: at stage 0", "32 x 32 blocks: same label", "at stage 0"]
    print_table(["set", "window", "class", *titles, "64 x 64: same label", "at stage 0"], rows)


if __name__ == "__main__":
    main()
