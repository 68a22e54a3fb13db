"""Scores and an HTML page for a run that gave images several labels."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jp2sieve.annotation import metrics
from jp2sieve.annotation.tagger import Annotation, Floats, Marks
from jp2sieve.errors import Error
from jp2sieve.report.html import thumbnail, write_page

_SHOWN = 30
_MOST_LABELS = 10  # under one thumbnail


class Label(NamedTuple):
    concept: str
    probability: float
    verdict: str  # "given" if the truth is unknown; else "right", "wrong" or "missed"


class Case(NamedTuple):
    source: str
    labels: list[Label]


class Concept(NamedTuple):
    name: str
    precision: float  # average precision, or NaN
    given: int
    due: int | None


def _case(source: str, concepts: Sequence[str], found: Annotation, truth: Marks | None) -> Case:
    shown = np.flatnonzero(found.labels if truth is None else found.labels | truth)
    labels = []
    for c in shown[np.argsort(-found.probabilities[shown], kind="stable")]:
        is_right = "given" if truth is None else "right" if truth[c] else "wrong"
        verdict = is_right if found.labels[c] else "missed"
        labels.append(Label(concepts[c], float(found.probabilities[c]), verdict))
    return Case(source, labels)


class Summary:
    """What the page shows. `add` gathers it in constant memory, and `score` adds the truth."""

    def __init__(self, concepts: Sequence[str], precisions: Floats) -> None:
        self.names, self.precisions = list(concepts), precisions
        self.given = np.zeros(len(concepts), np.int64)
        self.due: NDArray[np.int64] | None = None
        self.measures: dict[str, float] = {}
        self.n_images = self.n_errors = 0
        self.errors: list[Error] = []
        self.cases: list[Case] = []
        self._rng = np.random.default_rng(0)

    def add(self, source: str, found: Annotation | Error, truth: Marks | None = None) -> None:
        if isinstance(found, Error):
            self.n_errors += 1
            self.errors += [found][: _SHOWN - len(self.errors)]
            return
        self.n_images += 1
        self.given += found.labels
        # A reservoir: every image is as likely to be shown as any other.
        place = len(self.cases) if self.n_images <= _SHOWN else self._rng.integers(self.n_images)
        if place < _SHOWN:
            self.cases[place : place + 1] = [_case(source, self.names, found, truth)]

    def score(self, truth: Marks, found: Annotation, costs: Floats, are_local: bool) -> None:
        self.precisions, self.due = metrics.average_precisions(truth, found.scores), truth.sum(0)
        words = metrics.word_scores(truth, found.labels)
        self.measures = {
            "MAP": metrics.mean_of_known(self.precisions),
            "MAP, not interpolated": metrics.mean_average_precision(truth, found.scores, False),
            "F-ex": metrics.example_f(truth, found.labels),
            "OS" + " (local costs)" * are_local: metrics.ontology_score(truth, found.labels, costs),
            "precision per concept": words.precision,
            "recall per concept": words.recall,
            "F1 of those two": words.f1,
        }

    def concepts(self) -> list[Concept]:
        """Those that occur or were given, by falling average precision and then by count."""
        due = [None] * len(self.names) if self.due is None else self.due.tolist()
        rows = map(Concept, self.names, self.precisions.tolist(), self.given.tolist(), due)
        return sorted(
            (row for row in rows if row.given or not np.isnan(row.precision)),
            key=lambda row: (-np.nan_to_num(row.precision, nan=-1), -row.given),
        )


def write_report(path: str | os.PathLike[str], title: str, summary: Summary) -> None:
    write_page(
        path,
        "annotations.html",
        title=title,
        summary=summary,
        has_precisions=not np.isnan(summary.precisions).all(),
        cases=[(case, thumbnail(case.source)) for case in sorted(summary.cases)],
        most_labels=_MOST_LABELS,
    )
