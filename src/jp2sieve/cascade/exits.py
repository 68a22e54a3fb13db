"""When an image may leave a `Cascade`, chosen from out-of-fold scores.

Scores are log-odds: of the positive class if there are two, else of the most probable one. An
image leaves a stage below its lower threshold, as a negative, or from its upper threshold on.

Thresholds fitted to the hardest of a few examples would miss the next one. So each score counts as
a logistic blur around itself, wider the fewer examples its kind has, and the search minimises the
expected error. That is where the margin comes from, and it shrinks as examples are added.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from numpy.typing import NDArray

from jp2sieve.cascade.thresholds import Floats, search
from jp2sieve.state import require, stored_array

#: What entering a stage costs besides its coded bytes, as a share of all of an image's.
STAGE_COST = 0.01

_SURE = 30.0
_GRID_POINTS = 40
_SEARCHED_IMAGES = 3000
_ERROR_PER_COST = 0.03  # for sending every image through the last stage
_NARROWEST_BLUR, _NARROWEST_RECALL_BLUR = 0.1, 0.3


def log_odds(probabilities: Floats, positive: int) -> Floats:
    chosen = probabilities[:, positive] if probabilities.shape[1] == 2 else probabilities.max(axis=1)
    return np.asarray(np.clip(scipy.special.logit(np.clip(chosen, 0, 1)), -_SURE, _SURE))


class Request(NamedTuple):
    positive: int
    min_recall: float | None
    max_cost: float | None
    accepts_early: bool  # whether positives may leave before the last stage too


class Forecast(NamedTuple):
    """What thresholds are expected to give."""

    error: float  # 1 - F1 with two classes
    recall: float  # of the positive class, or the mean over many
    cost: float


class HeldOut(NamedTuple):
    """The stages' out-of-fold results. All but `labels` are (stages, images)."""

    scores: Floats
    guesses: NDArray[np.intp]
    costs: Floats
    labels: NDArray[np.intp]

    @classmethod
    def of(cls, probabilities: Sequence[Floats], costs: Floats, labels: NDArray[np.intp], positive: int) -> "HeldOut":
        scores = np.array([log_odds(stage, positive) for stage in probabilities])
        return cls(scores, np.array([stage.argmax(axis=1) for stage in probabilities]), costs, labels)

    @classmethod
    def from_state(cls, state: dict[str, Any], n_stages: int, n_classes: int) -> "HeldOut":
        shape = n_stages, len(state["labels"])
        guesses, labels = stored_array(state, "guesses", np.int64, *shape), stored_array(state, "labels", np.int64, shape[1])
        require(all(((i >= 0) & (i < n_classes)).all() for i in (guesses, labels)), "held-out classes")
        scores, costs = (stored_array(state, key, np.float64, *shape) for key in ("scores", "costs"))
        return cls(scores, guesses, costs, labels)

    def replay(self, thresholds: Floats, n_classes: int, positive: int) -> tuple[NDArray[np.intp], Floats]:
        """(the class that each image would get, its cost)."""
        lower, upper = thresholds[..., None]
        exits = ((self.scores < lower) | (self.scores >= upper)).argmax(axis=0)
        spent = np.cumsum(self.costs * in_use(thresholds)[:, None], axis=0)
        guesses = np.where(self.scores >= upper, positive, 1 - positive) if n_classes == 2 else self.guesses
        images = np.arange(len(self.labels))
        return guesses[exits, images], spent[exits, images]


def in_use(thresholds: Floats) -> NDArray[np.bool_]:
    """Thresholds are (..., 2, stages): lower, then upper. A stage that none can leave is skipped."""
    return np.asarray((thresholds[..., 0, :] > -np.inf) | (thresholds[..., 1, :] < np.inf))


class ExitSearch:
    def __init__(self, held_out: HeldOut, n_classes: int, request: Request) -> None:
        self.request, self.is_binary = request, n_classes == 2
        scores, guesses, costs, labels = held_out
        is_positive, is_right = labels == request.positive, guesses == labels
        kinds = np.broadcast_to(is_positive, scores.shape) if self.is_binary else is_right
        blurs = np.array([self._blurs(*stage) for stage in zip(scores, kinds, strict=True)])

        # A large class is thinned out, and its remaining images weigh more.
        sizes = np.bincount(labels)
        steps = np.ceil(sizes * np.count_nonzero(sizes) / _SEARCHED_IMAGES).astype(int)
        kept = np.concatenate([np.flatnonzero(labels == c)[:: max(step, 1)] for c, step in enumerate(steps)])
        self.labels, self.is_positive = labels[kept], is_positive[kept]
        self.weights = (sizes / np.maximum(np.bincount(self.labels), 1))[self.labels] / len(labels)
        self.scores, self.blurs = scores[:, kept], blurs[:, kept]
        self.is_right, self.costs = is_right[:, kept], costs[:, kept]
        self._below: dict[tuple[int, float], Floats] = {}

    def _blurs(self, scores: Floats, kinds: NDArray[np.bool_]) -> Floats:
        blurs = np.empty(len(scores))
        for kind in np.unique(kinds):
            own = scores[kinds == kind]
            blurs[kinds == kind] = max(0.5 * own.std(), 1 / len(own)) * len(own) ** -0.2
            if self.request.min_recall is not None:
                # A budget of less than one miss in the training set is a guess about the tail.
                misses = len(own) * (1 - self.request.min_recall)
                blurs[kinds == kind] *= min(1 + 0.15 / misses, 3)
        return np.maximum(blurs, _NARROWEST_BLUR if self.request.min_recall is None else _NARROWEST_RECALL_BLUR)

    def _chance_below(self, stage: int, threshold: float) -> Floats:
        if (stage, threshold) not in self._below:
            self._below[stage, threshold] = scipy.special.expit((threshold - self.scores[stage]) / self.blurs[stage])
        return self._below[stage, threshold]

    def forecast(self, thresholds: Floats) -> Forecast:
        arriving, cost = self.weights, 0.0
        hits = np.zeros(len(arriving))  # taken as positive; with many classes, answered rightly
        for stage in np.flatnonzero(in_use(thresholds)):
            lower, upper = thresholds[:, stage]
            cost += arriving @ self.costs[stage]
            below_upper = self._chance_below(stage, upper)
            hits += arriving * (1 - below_upper) * (1 if self.is_binary else self.is_right[stage])
            arriving = arriving * np.maximum(below_upper - self._chance_below(stage, lower), 0)
        if not self.is_binary:
            per_class = np.bincount(self.labels, hits)[self.labels] / np.bincount(self.labels, self.weights)[self.labels]
            shares = 1 / np.bincount(self.labels)[self.labels]
            return Forecast(1 - hits.sum(), float(np.average(per_class, weights=shares)), cost)
        found, there = hits[self.is_positive].sum(), self.weights[self.is_positive].sum()
        return Forecast(1 - 2 * found / (hits.sum() + there), found / there, cost)

    def _inefficiency(self, thresholds: Floats) -> float:
        error, recall, cost = self.forecast(thresholds)
        shortfall = self.shortfall(Forecast(error, recall, cost))
        return 2 + shortfall if shortfall > 0 else error + _ERROR_PER_COST * cost / self.costs[-1].mean()

    def shortfall(self, forecast: Forecast) -> float:
        """How far the forecast is from the request; 0 if it meets it."""
        recall, cost = self.request.min_recall or 0, self.request.max_cost
        return max(recall - forecast.recall, 0) + (0 if cost is None else max(forecast.cost - cost, 0))

    def _thresholds(self, values: Floats, last: int) -> Floats:
        """From the search's flat values: those of the early stages, and the last one's cut."""
        thresholds = np.tile([[-np.inf], [np.inf]], len(self.scores))
        thresholds[:, :last] = values[:-1].reshape(2, last)
        thresholds[0, :last] = np.minimum(thresholds[0, :last], thresholds[1, :last])
        thresholds[:, last] = values[-1]
        return thresholds

    def _grid(self, stage: int) -> Floats:
        scores, reach = self.scores[stage], 6 * self.blurs[stage].max()
        even = np.linspace(scores.min() - reach, scores.max() + reach, _GRID_POINTS)
        return np.union1d(even, np.quantile(scores, np.linspace(0, 1, _GRID_POINTS // 2)))

    def _best_ending_at(self, last: int, usable: Sequence[bool]) -> Floats:
        lowers = [usable[s] and self.is_binary for s in range(last)]
        uppers = [usable[s] and (self.request.accepts_early or not self.is_binary) for s in range(last)]
        off = [-np.inf] * last + [np.inf] * last
        stages = [*range(last), *range(last)]
        grids = [np.append(self._grid(s), o) if on else np.array([o]) for s, o, on in zip(stages, off, lowers + uppers, strict=True)]
        # The last stage's own calibrated decision stands, unless more recall is asked for.
        cut = 0.0 if self.is_binary else -np.inf
        lower_cuts = self._grid(last)[self._grid(last) < 0] if self.is_binary and self.request.min_recall else []
        main = [on and (self.is_binary == (o < 0)) for o, on in zip(off, lowers + uppers, strict=True)]
        start = [float(np.quantile(self.scores[s], 0.5)) if on else o for s, o, on in zip(stages, off, main, strict=True)]
        values = search(
            lambda values: self._inefficiency(self._thresholds(values, last)),
            [*grids, np.append(lower_cuts, cut)],
            [*start, cut],
            [*off, cut],
        )
        return self._thresholds(values, last)

    def best(self, usable: Sequence[bool]) -> Floats:
        """The best thresholds over the usable stages. Only a cost ceiling can drop the last one."""
        last = len(self.scores) - 1
        endings = [last] if self.request.max_cost is None else [s for s in range(last + 1) if usable[s]]
        return min((self._best_ending_at(ending, usable) for ending in endings), key=self._inefficiency)
