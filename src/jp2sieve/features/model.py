"""An extractor and its head, fitted together: the core of `WaveletClassifier` and of a stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jp2sieve.features.extractor import Extractor
from jp2sieve.features.head import Calibration, Centres, Equations, Floats, Head, Rows, soft_errors
from jp2sieve.features.intake import Input, Intake
from jp2sieve.features.selection import Selection
from jp2sieve.features.training_set import COVERED_RATE, N_FOLDS, TrainingSet
from jp2sieve.image.depth import Depth
from jp2sieve.parameters import checked_depth

_CENTRES, _CENTRE_VALUES = 3000, 4_000_000  # the second bounds the time of a prediction
# Encoding is slow, so a few copies first show whether compression matters to the head at all.
_PROBES, _PROBE_SAMPLES, _FEWEST_PROBES = 48, 2e7, 4
_COPIES, _COPY_SAMPLES = 4000, 8e7
_HARMLESS_RISE = 0.03


class Scored(NamedTuple):
    probabilities: Floats
    decoded: Floats  # the share of each image's coded bytes


class OutOfFold(NamedTuple):
    """How a model did on training images that it had not seen."""

    native: Scored
    robust: Floats  # on the path for other encodings, with a degraded copy where there is one


@dataclass(frozen=True, slots=True)
class WaveletModel:
    extractor: Extractor
    head: Head
    covered_rate: float  # of files in other encodings, by the copies that the head has seen

    @classmethod
    def fit(cls, training: TrainingSet, depth: Depth, selection: Selection) -> tuple[Self, OutOfFold]:
        extractor = Extractor(training.intake, depth)
        features, decoded = extractor.describe_all(training.inputs, training.n_jobs)
        settings = selection.settings(features, extractor)
        metric = settings.metric(features, extractor)
        rows = Rows(metric.points(features), training.labels, training.folds)
        n_centres = max(min(_CENTRES, _CENTRE_VALUES // len(metric.columns)), 5 * len(training.classes))
        centres = Centres(rows.points[training.order[:n_centres]], settings.gamma)
        equations = Equations(centres, len(training.classes), N_FOLDS).add(rows)

        def calibrate(scores: Floats) -> Calibration:
            return Calibration.of(scores[training.is_testable], training.labels[training.is_testable])

        def copies(count: int) -> tuple[NDArray[np.intp], Rows]:
            originals, inputs = training.copies(count)
            points = metric.points(extractor.describe_all(inputs, training.n_jobs).features)
            return originals, Rows(points, training.labels[originals], training.folds[originals])

        fold_weights = equations.solve(settings.ridge, True)
        scores = robust_scores = equations.scores(fold_weights, rows)
        weights = [equations.solve(settings.ridge, False)] * 2
        is_robust = training.can_degrade and not extractor.reads_headers
        if is_robust:
            originals, probes = copies(len(training.sample(_PROBES, _PROBE_SAMPLES, _FEWEST_PROBES)))
            before, after = scores[originals], equations.scores(fold_weights, probes)
            rise = soft_errors(after, probes.labels) - soft_errors(before, probes.labels)
            if not selection.can_validate or rise.mean() > _HARMLESS_RISE:
                count = 2 * len(training.sample(_COPIES // 2, _COPY_SAMPLES / 2, _FEWEST_PROBES))
                originals, degraded = copies(count)
                fold_weights = equations.add(degraded).solve(settings.ridge, True)
                robust_scores = equations.scores(fold_weights, rows)
                robust_scores[originals] = equations.scores(fold_weights, degraded)
                weights[1] = equations.solve(settings.ridge, False)

        head = Head(metric, centres, np.array(weights), (calibrate(scores), calibrate(robust_scores)))
        native, robust = head.calibrations[0](scores), head.calibrations[1](robust_scores)
        return cls(extractor, head, COVERED_RATE * is_robust), OutOfFold(Scored(native, decoded), robust)

    @property
    def depth(self) -> Depth:
        return self.extractor.depth

    def accepts(self, item: Input) -> bool:
        return item.coding.rate <= self.covered_rate or self.extractor.is_intact(item)

    def score(self, items: Sequence[Input]) -> Scored:
        features, decoded = self.extractor.describe(items)
        is_native = np.array([item.is_native for item in items], bool)
        return Scored(self.head.probabilities(features, is_native), decoded)

    def to_state(self) -> dict[str, Any]:
        return {"depth": self.extractor.depth, "covered_rate": self.covered_rate, **self.head.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], intake: Intake, n_classes: int) -> Self:
        extractor = Extractor(intake, checked_depth(state["depth"]))
        head = Head.from_state(state, extractor.n_features, n_classes)
        return cls(extractor, head, float(state["covered_rate"]))
