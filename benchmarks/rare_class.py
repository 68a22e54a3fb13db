"""Finding one UIUC class in 25 with `Cascade()`: 30 training and 10 test images a class."""

import time
from collections import defaultdict

import datasets
import numpy as np
import peers
from common import decode_with_openjpeg, parser, print_table
from sklearn.metrics import f1_score, precision_score, recall_score
from threadpoolctl import threadpool_limits

import jp2sieve as js


def seconds_of(job, *arguments):
    with threadpool_limits(1):
        start = time.process_time()
        return job(*arguments), time.process_time() - start


class Network:
    """DINOv2-small. While `remembers` is set, for untimed fits, it embeds each image only once."""

    def __init__(self, train, test):
        self.dino, self.remembers, self.known = peers.Dino(), True, {}
        self.train = self.embed([peers.decode(file) for file in train])
        self.test, self.seconds = seconds_of(self.dino.of_files, test)

    def embed(self, arrays):
        if not self.remembers:
            return self.dino(arrays)
        for array in arrays:
            if (key := hash(array.tobytes())) not in self.known:
                self.known[key] = self.dino([array])[0]
        return np.array([self.known[hash(array.tobytes())] for array in arrays])


def trials(train, test, y, network):
    """(name, labels of the test images, seconds) for each model."""
    cascade = js.Cascade().fit(train, y)
    yield "`Cascade()`", *seconds_of(cascade.predict, test)
    yield (
        "`Cascade(min_recall=0.95)`",
        *seconds_of(cascade.set_params(min_recall=0.95).retune().predict, test),
    )
    # The cascade's last depth is the classifier's own choice; naming it saves a second search.
    classifier = js.WaveletClassifier(cascade.depths_[-1]).fit(train, y)
    yield "`WaveletClassifier()`", *seconds_of(classifier.predict, test)
    if network is not None:
        head = peers.linear_head(network.train, y)
        yield "DINOv2-small on everything", head.predict(network.test), network.seconds
        stages = [
            *cascade.depths_,
            js.PixelStage(lambda batch: head.predict_proba(network.embed(batch))),
        ]
        network.remembers = True
        filtered = js.Cascade(stages).fit(train, y)
        network.remembers = False
        yield "`Cascade` with DINOv2-small last", *seconds_of(filtered.predict, test)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--dino", action="store_true", help="add DINOv2-small")
    options = arguments.parse_args()
    data = datasets.uiuc(options.data)
    files, (train, test) = data.encoded(), datasets.per_class(data, 30)[0]
    network = Network(files[train], files[test]) if options.dino else None

    found, decoding = defaultdict(list), []
    for label in np.unique(data.labels):
        truth = data.labels[test] == label
        decoding.append(5 * seconds_of(decode_with_openjpeg, files[test][::5])[1])
        for name, guesses, seconds in trials(
            files[train], files[test], data.labels[train] == label, network
        ):
            scores = [
                score(truth, guesses, zero_division=0)
                for score in (precision_score, recall_score, f1_score)
            ]
            found[name].append([*scores, seconds])
    rows = []
    for name, results in found.items():
        *scores, seconds = np.mean(results, axis=0)
        speed = [f"{1000 * seconds / len(test):.2f}", f"{np.mean(decoding) / seconds:.1f}x"]
        rows.append([name, *(f"{score:.3f}" for score in scores), *speed])
    print_table(
        ["mean of 25 classes", "precision", "recall", "F1", "ms an image", "against decode alone"],
        rows,
    )


if __name__ == "__main__":
    main()
