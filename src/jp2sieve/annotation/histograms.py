"""The names of the 70 structural parameters, and the ranges of their histograms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BINS = 10


class Range(NamedTuple):
    """Ten equal bins. Values outside go to the end bins."""

    low: float
    high: float
    is_logarithmic: bool = False
    is_orientation: bool = False


_UNIT, _LENGTH = Range(0, 1), Range(10, 300, is_logarithmic=True)
_ORIENTATION = Range(0, 180, is_orientation=True)
_CURVATURE, _FUZZINESS = Range(0, 0.4), Range(0, 0.06)

# In the order of the structs in segments.pxi, pairs.pxi and clusters.pxi.
PARAMETERS = {
    "segment": {
        "length": _LENGTH,
        "arc": _UNIT,
        "wiggliness": Range(0, 120),
        "curvature": _CURVATURE,
        "circularity": _UNIT,
        "edginess": _UNIT,
        "symmetry": Range(0.5, 1),
        "contrast": _UNIT,
        "contrast_spread": Range(0, 0.2),
        "fuzziness": _FUZZINESS,
        "fuzziness_spread": Range(0, 0.015),
        "brightness": _UNIT,
    },
    "pair": {
        **dict.fromkeys(["a1_b1", "a2_b2", "a1_b2", "a2_b1", "centres"], _UNIT),
        **dict.fromkeys(["a1_centre", "a2_centre", "b1_centre", "b2_centre"], _UNIT),
        "gap": Range(0, 40),
        "centre_distance": Range(0, 100),
        **dict.fromkeys(["across", "along", "overlap", "length_ratio"], _UNIT),
        "size": _LENGTH,
        "acute_angle": Range(0, 90),
        "opening_angle": Range(0, 180),
        **dict.fromkeys(["orientation_a", "orientation_b", "orientation_between"], _ORIENTATION),
        "x": _UNIT,
        "y": _UNIT,
        "curvature": _CURVATURE,
        "curvature_difference": Range(0, 0.2),
        "contrast": _UNIT,
        "contrast_difference": Range(0, 0.4),
        "fuzziness": _FUZZINESS,
        **dict.fromkeys(["grey", "parallel", "ribbon", "collinear", "L", "T", "V", "bend"], _UNIT),
        **dict.fromkeys(["closure", "facing", "opposed", "nested"], _UNIT),
    },
    "cluster": {
        "spread": Range(0, 60),
        "relative_spread": _UNIT,
        "elongation": _UNIT,
        "axis": _ORIENTATION,
        "alignment": _UNIT,
        "rectilinearity": _UNIT,
        "orientation": _ORIENTATION,
        "length": _LENGTH,
        "length_variation": Range(0, 1.5),
        "gap": Range(0, 40),
        "gap_spread": Range(0, 20),
        "curvature": _CURVATURE,
        "contrast": _UNIT,
        "contrast_spread": Range(0, 0.2),
        **dict.fromkeys(["parallel", "L", "T", "radiality"], _UNIT),
    },
}

NAMES = [f"{item}_{name}" for item, ranges in PARAMETERS.items() for name in ranges]
RANGES = np.array(
    [own for ranges in PARAMETERS.values() for own in ranges.values()],
    list(zip(Range._fields, ["f4", "f4", "u1", "u1"], strict=True)),
)
RECORDS = {item: np.dtype([(name, "f4") for name in own]) for item, own in PARAMETERS.items()}


def shares(counts: NDArray[np.floating]) -> NDArray[np.float32]:
    """Each histogram along the last axis, summing to 1 unless it is empty."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray(counts / np.where(totals > 0, totals, 1), np.float32)
