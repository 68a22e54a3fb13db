"""The base of all cascades."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jp2sieve import runner
from jp2sieve.estimator import ImageClassifier
from jp2sieve.image.pictures import Source

if TYPE_CHECKING:
    from jp2sieve.cascade.paper import PaperCascade


class Explanation(NamedTuple):
    """Arrays with an item for each image."""

    label: NDArray[Any]
    probabilities: NDArray[np.float64]
    stage: NDArray[np.intp]
    cost: NDArray[np.float64]
    decoded: NDArray[np.float64]


def positive_index(classes: NDArray[Any], labels: NDArray[np.intp], pos_label: Any) -> int:
    """The class to look for: the one named, else 1 or True, else the rarer."""
    known = classes.tolist()
    if pos_label is not None:
        if pos_label not in known:
            raise ValueError(f"pos_label={pos_label!r} is not one of the classes {known}")
        return int(known.index(pos_label))
    if known in ([0, 1], [-1, 1]):
        return 1
    counts = np.bincount(labels)
    return int(counts[1] <= counts[0])


class Cascade(ImageClassifier):
    """A classifier that decodes an image only as far as it takes to decide."""

    @staticmethod
    def from_paper(
        lambda_precision: float = 0.5,
        lambda_cost: float = 0.1,
        max_cost: float | None = None,
        unit: str = "image",
        retrain: bool = False,
        **options: Any,
    ) -> "PaperCascade":
        """The two-class cascade of Descampe et al., section V. See `PaperCascade`."""
        from jp2sieve.cascade.paper import PaperCascade

        return PaperCascade(lambda_precision, lambda_cost, max_cost, unit, retrain, **options)

    def explain(self, X: Iterable[Source]) -> Explanation:
        """Predict, and tell for each image where it left and what it took.

        Returns
        -------
        Explanation
            `label` and `probabilities`, as `predict` and `predict_proba` give them; `stage`, counted
            from 0; `cost`, in the unit of `max_cost`; and `decoded`, the share of the image's coded
            bytes that the deepest stage decoded.
        """
        verdicts = list(runner.raising(self.verdicts(X)))
        shape = len(verdicts), len(self.classes_)
        probabilities = np.array([v.probabilities for v in verdicts], float).reshape(shape)
        return Explanation(
            self.classes_[probabilities.argmax(axis=1)],
            probabilities,
            np.array([v.stage for v in verdicts], np.intp),
            np.array([v.cost for v in verdicts], float),
            np.array([v.decoded for v in verdicts], float),
        )
