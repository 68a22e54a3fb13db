"""Checks of estimators' parameters, made in `fit`."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np


def share(name: str, value: Any) -> float:
    """`value`, if it is a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return str(value)


def generator(random_state: Any) -> np.random.Generator:
    """A generator from anything that scikit-learn takes as a `random_state`."""
    from sklearn.utils import check_random_state

    return np.random.default_rng(check_random_state(random_state).randint(1 << 31))
