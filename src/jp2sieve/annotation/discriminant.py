"""A linear discriminant for each concept against the rest."""

from typing import Any, Self

import numpy as np
import scipy.special
from numpy.typing import ArrayLike
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.preprocessing import StandardScaler

from jp2sieve.annotation.tagger import Annotation, Floats, Marks, Tagger
from jp2sieve.parameters import one_of, share
from jp2sieve.state import stored_array

PRIORS = ("equal", "empirical")
_LEAST_SHRINKAGE = 1e-4  # histograms have fixed sums, so their covariance is singular
_CERTAIN = 800.0  # log-odds whose probability is exactly 0 or 1


def _principal_axes(standard: Floats) -> tuple[Floats, Floats]:
    """(variances, axes in columns). They span the images, which may be fewer than the features."""
    if len(standard) < standard.shape[1] / 2:
        _, spreads, axes = np.linalg.svd(standard, full_matrices=False)
        return spreads**2 / len(standard), axes.T
    return np.linalg.eigh(standard.T @ standard / len(standard))


def _discriminants(standard: Floats, marks: Marks, shrinkage: float) -> tuple[Floats, Floats]:
    """(weights, offsets) of the log-likelihood ratios, for standardised features.

    Each concept's pooled covariance is the total one less a term of rank one, so one
    eigendecomposition serves them all (Sherman and Morrison).
    """
    rates = marks.mean(axis=0)
    variances, axes = _principal_axes(standard)
    between = rates * (1 - rates)
    gaps = axes.T @ (standard.T @ marks) / (len(standard) * between)  # of the two means
    mean_variance = (variances.sum() - between * np.sum(gaps**2, axis=0)) / len(axes)
    target = shrinkage * np.maximum(mean_variance, 1e-6)
    weights = gaps / ((1 - shrinkage) * np.maximum(variances, 0)[:, None] + target)
    weights /= 1 - (1 - shrinkage) * between * np.sum(gaps * weights, axis=0)
    return axes @ weights, (rates - 0.5) * np.sum(gaps * weights, axis=0)


class OneVsRestLDA(Tagger):
    """A shrunk linear discriminant for each concept, on standardised features.

    A concept with under two positives or negatives gets its frequency as a constant confidence.

    Parameters
    ----------
    priors : {"equal", "empirical"}, default="equal"
        Equal priors give many more labels than the training images have.
    shrinkage : float or "auto", default="auto"
        Of the pooled covariance. "auto" is Ledoit and Wolf's estimate for all the images.

    Attributes
    ----------
    coef_ : ndarray of shape (n_concepts, n_features)
    intercept_ : ndarray of shape (n_concepts,)
    """

    def __init__(self, priors: str = "equal", shrinkage: float | str = "auto") -> None:
        self.priors = priors
        self.shrinkage = shrinkage

    def fit(self, X: ArrayLike, Y: Any) -> Self:
        """`Y` is (n_images, n_concepts) of 0 and 1."""
        has_equal_priors = one_of("priors", self.priors, PRIORS) == "equal"
        features, marks = self._training_set(X, Y)
        scaler = StandardScaler().fit(features)
        standard = scaler.transform(features)
        shrinkage = (
            ledoit_wolf_shrinkage(standard, assume_centered=True)
            if self.shrinkage == "auto"
            else share("shrinkage", self.shrinkage)
        )
        self.shrinkage_ = float(np.clip(shrinkage, _LEAST_SHRINKAGE, 1))
        counts = marks.sum(axis=0)
        usable = np.minimum(counts, len(marks) - counts) >= 2
        weights, offsets = _discriminants(standard, marks[:, usable], self.shrinkage_)
        self.coef_ = np.zeros((marks.shape[1], features.shape[1]))
        self.coef_[usable] = weights.T / scaler.scale_
        odds = scipy.special.logit(counts / len(marks)).clip(-_CERTAIN, _CERTAIN)
        self.intercept_ = np.where(usable & has_equal_priors, 0, odds) - self.coef_ @ scaler.mean_
        self.intercept_[usable] += offsets
        return self

    def annotate(self, X: ArrayLike) -> Annotation:
        """The scores are log-odds."""
        odds = self._queries(X) @ self.coef_.T + self.intercept_
        return Annotation(odds >= 0, scipy.special.expit(odds), odds)

    def _to_state(self) -> dict[str, Any]:
        return {"coef": self.coef_, "intercept": self.intercept_, "shrinkage": self.shrinkage_}

    def _from_state(self, state: dict[str, Any]) -> None:
        self.coef_ = stored_array(state, "coef", np.float64, len(self.classes_), None)
        self.intercept_ = stored_array(state, "intercept", np.float64, len(self.classes_))
        self.shrinkage_, self.n_features_in_ = float(state["shrinkage"]), self.coef_.shape[1]
