"""Models on files in other encodings, beside models that were trained on those encodings."""

import datasets
import numpy as np
from common import parser, print_table

import jp2sieve as js

# (trained on, tested on); see `datasets.ENCODINGS`.
OTHERS = ["tiled-8", "lossy-4", "lossy-24", "lossy-40", "lossy-100", "truncated-8", "truncated-24"]
PAIRS = [("tiled-8", "lossless")] + [("lossless", other) for other in OTHERS]


def outcome(model, files, labels):
    """(which files were accepted, which got a wrong label)."""
    verdicts = list(model.verdicts(files))
    accepted = np.array([not isinstance(verdict, js.EncodingError) for verdict in verdicts])
    guesses = [
        model.classes_[v.probabilities.argmax()] if ok else ""
        for v, ok in zip(verdicts, accepted, strict=True)
    ]
    return accepted, np.array(guesses) != labels


def compare(data, train, test):
    """Rows of errors, on the files that the model of another encoding accepts."""
    models = {}
    for encoding in ["lossless", *OTHERS]:
        files, labels = data.encoded(encoding, train), data.labels[train]
        cascade = js.Cascade().fit(files, labels)
        models[encoding] = js.WaveletClassifier(cascade.depths_[-1]).fit(files, labels), cascade
    for trained, tested in PAIRS:
        files, labels, cells = data.encoded(tested, test), data.labels[test], []
        for foreign, native in zip(models[trained], models[tested], strict=True):
            accepted, wrong = outcome(foreign, files, labels)
            errors = wrong[accepted], outcome(native, files, labels)[1][accepted]
            cells.append(
                " / ".join(f"{100 * e.mean():.1f}" for e in errors) if accepted.any() else ""
            )
        yield [data.name, trained, tested, f"{np.mean(~accepted):.0%}", *cells]


def splits(root):
    """Part of each set, which keeps sixteen fits affordable."""
    uiuc = datasets.uiuc(root)
    yield uiuc, np.flatnonzero(uiuc.members % 2 == 0), np.flatnonzero(uiuc.members % 4 == 1)
    eth = datasets.eth80(root)
    views = np.arange(len(eth.labels)) % 3 == 0
    yield eth, np.flatnonzero(views & (eth.members <= 7)), np.flatnonzero(views & (eth.members > 7))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["UIUC", "ETH-80"])
    options = arguments.parse_args()
    chosen = (split for split in splits(options.data) if split[0].name in options.sets)
    rows = [row for split in chosen for row in compare(*split)]
    print("Errors in per cent: trained on the first encoding / trained on the tested one.\n")
    print_table(["set", "trained on", "tested on", "refused", "classifier", "cascade"], rows)


if __name__ == "__main__":
    main()
