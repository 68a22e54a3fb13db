"""Multi-label annotation of Corel5k and MIML: every variant of Rasche's system, and the default."""

import time

import numpy as np
import tagged_sets
from common import parser, print_table

import jp2sieve as js
from jp2sieve import annotation

FEATURES = {"colour": slice(700, None), "structure": slice(700), "both": slice(None)}
WORDS_AN_IMAGE = 5


def measures(truth, found, costs):
    values = (
        annotation.mean_average_precision(truth, found.scores),
        annotation.example_f(truth, found.labels),
        annotation.ontology_score(truth, found.labels, costs),
    )
    return [*(f"{value:.3f}" for value in values), f"{found.labels.sum(axis=1).mean():.1f}"]


def word_row(name, truth, found):
    labels = annotation.top_labels(found.probabilities, WORDS_AN_IMAGE)
    *shares, recalled = annotation.word_scores(truth, labels)
    return [name, *(f"{100 * share:.1f}" for share in shares), recalled]


def paper_values(paths, weighting):
    transformers = annotation.ContourStructure(-1), annotation.ColourHistogram(weighting, -1)
    return np.sqrt(np.hstack([transformer.fit_transform(paths) for transformer in transformers]))


def run(name, training, testing, weighting):
    (paths, marks), (queries, truth) = training, testing
    costs, rows, word_rows = annotation.cooccurrence_costs(marks), [], []
    known, unknown = paper_values(paths, weighting), paper_values(queries, weighting)
    for classifier in ("lda", "arr"):
        for features, columns in FEATURES.items():
            system = js.Annotator.from_paper(classifier, True, features, n_jobs=-1)
            model = system.new_classifier().fit(known[:, columns], marks)
            plain, pruned = (m.annotate(unknown[:, columns]) for m in (model.estimator_, model))
            title = f"{classifier.upper()}, {features}"
            rows.append(
                [title, *measures(truth, plain, costs), *measures(truth, pruned, costs)[1:]]
            )
        word_rows.append(word_row(title, truth, plain))
    start = time.process_time()
    default = js.Annotator(n_jobs=-1).fit(paths, marks)
    print(f"{name}: `Annotator` took {time.process_time() - start:.0f} s of CPU to fit\n")
    found = default.annotate(queries)
    rows.append(["`Annotator()`", *measures(truth, found, costs), "", "", ""])
    eliminated = ["F-ex, eliminated", "OS, eliminated", "labels, eliminated"]
    print_table([name, "MAP", "F-ex", "OS", "labels", *eliminated], rows)
    if truth.shape[1] > WORDS_AN_IMAGE:
        word_rows.append(word_row("`Annotator()`", truth, found))
        print_table([f"{name}, five words", "precision", "recall", "F1", "N+"], word_rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--weighting", default="flat", help="of the paper's colour histogram")
    options = arguments.parse_args()
    run("MIML", *tagged_sets.miml(options.data), options.weighting)
    run("Corel5k", *tagged_sets.corel5k(options.data), options.weighting)


if __name__ == "__main__":
    main()
