"""Counts and examples from a run, gathered in constant memory."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jp2sieve.errors import Error
from jp2sieve.estimator import Verdict

_SHOWN = 24


class Case(NamedTuple):
    rank: float
    source: str
    label: str
    probability: float
    truth: str


class Scores(NamedTuple):
    precision: float
    recall: float
    f1: float


def class_scores(confusion: NDArray[np.int64]) -> list[Scores]:
    """From counts with a row for each true class."""
    hits, found, there = confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)
    columns = (
        hits / np.maximum(found, 1),
        hits / np.maximum(there, 1),
        2 * hits / np.maximum(found + there, 1),
    )
    return [Scores(*row) for row in np.column_stack(columns).tolist()]


def confusion_of(classes: Sequence[str], pairs: Counter[tuple[str, str]]) -> NDArray[np.int64]:
    return np.array([[pairs[truth, label] for label in classes] for truth in classes], np.int64)


def overall(classes: Sequence[str], confusion: NDArray[np.int64], positive: str | None) -> Scores:
    """Of the positive class, or else the mean over the classes that occur."""
    scores = class_scores(confusion)
    if positive is not None:
        return scores[classes.index(positive)]
    return Scores(*np.array(scores)[confusion.sum(axis=1) > 0].mean(axis=0).tolist())


def positive_of(model: Any) -> str | None:
    is_search = len(model.classes_) == 2 and hasattr(model, "positive_")
    return str(model.classes_[model.positive_]) if is_search else None


class Tally:
    def __init__(self, classes: Sequence[str], positive: str | None) -> None:
        self.classes, self.positive = list(classes), positive
        self.exits: Counter[int] = Counter()
        self.labels: Counter[str] = Counter()
        self.pairs: Counter[tuple[str, str]] = Counter()
        self.cost = 0.0
        self.n_errors = 0
        self.errors: list[Error] = []
        self.hits: dict[str, list[Case]] = {}
        self.doubtful: list[Case] = []

    @property
    def n_images(self) -> int:
        return self.labels.total()

    @property
    def confusion(self) -> NDArray[np.int64]:
        return confusion_of(self.classes, self.pairs)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / max(self.pairs.total(), 1))

    def add(
        self, source: str, result: Verdict | Error, classes: NDArray[Any], truth: str = ""
    ) -> None:
        if isinstance(result, Error):
            self.n_errors += 1
            self.errors += [result][: _SHOWN - len(self.errors)]
            return
        best = int(result.probabilities.argmax())
        label, probability = str(classes[best]), float(result.probabilities[best])
        self.exits[result.stage] += 1
        self.labels[label] += 1
        self.cost += result.cost
        if truth:
            self.pairs[truth, label] += 1
        case = Case(probability, source, label, probability, truth)
        if self.positive in (None, label):
            room = _SHOWN if self.positive else max(_SHOWN // len(self.classes), 1)
            _keep(self.hits.setdefault(label, []), case, room)
        is_wrong = truth not in ("", label)
        _keep(self.doubtful, case._replace(rank=probability if is_wrong else -probability), _SHOWN)

    def best_hits(self) -> list[Case]:
        return [
            case for label in sorted(self.hits) for case in sorted(self.hits[label], reverse=True)
        ][:_SHOWN]


def _keep(best: list[Case], case: Case, room: int) -> None:
    (heapq.heappush if len(best) < room else heapq.heappushpop)(best, case)
