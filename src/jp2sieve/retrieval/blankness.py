"""How much ink a page has, and whether it has none.

Print shows in a glance. Faint pencil does not, so what looks blank is searched for sharp strokes
at a finer resolution. Ink that shows through from the back is blurred, and grain is even.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from jp2sieve.image.glance import Glance, luma, resized, shape_with_area

#: The side of the square whose area a page needs for `stroke_evidence`.
CLOSE_SIDE = 800

_SIDE, _MOST_OBLONG = 96, 9
_DARK = 0.75  # of the paper's brightness
_LEAST_PAGE = 0.6  # of each side; what leaves less is no border
_EDGE = 0.02  # of each side is never searched
_PLAIN_INK, _PLAIN_SHARE = 20, 0.01  # grey levels in a glance, over this share of the page
_SHOWS_THROUGH = 5  # grey levels
_MOST_SHADE = 0.15  # the ink share that uneven light may give a blank page

_CELL = 8
_LINE = (2, 14)  # cells: two or three words
_PEAK = 4  # of a faint stroke, against the root mean square of its line


class Scale(NamedTuple):
    """A band of detail, and what a line must have in it beyond the page's grain."""

    reach: int
    faintest: float  # grey levels, as a root mean square
    chance: float  # the share by which grain alone may vary


_SCALES = (Scale(1, 0.38, 0.17), Scale(2, 1.15, 0.5))


Plane = NDArray[np.float32]


class Page(NamedTuple):
    inside: NDArray[np.bool_]  # at a small size; false in the borders
    ink_share: float
    evidence: float  # of content; 1 and more is enough


def _border(grey: Plane, paper: float) -> NDArray[np.bool_]:
    """The dark area that touches the edge, if what it leaves has the shape of a page."""
    regions, _ = ndimage.label(np.pad(grey < _DARK * paper, 1, constant_values=True))
    border = regions[1:-1, 1:-1] == regions[0, 0]
    height, width = ((~border).any(axis=axis).mean() for axis in (1, 0))
    is_page = min(height, width) >= _LEAST_PAGE and (~border).mean() >= 0.9 * height * width
    return np.asarray(border & is_page)


def look_over(glance: Glance) -> Page:
    grey = luma(resized(glance, *shape_with_area(glance, _SIDE, _MOST_OBLONG)))
    inside = ~ndimage.maximum_filter(_border(grey, float(np.quantile(grey, 0.75))), 5)
    down, across = (math.ceil(_EDGE * side) for side in grey.shape)
    inside[:down] = inside[-down:] = inside[:, :across] = inside[:, -across:] = False
    values = grey[inside]
    darkest, middle, lightest = np.quantile(values, [0.02, 0.5, 0.98])
    if middle < 80 and lightest - middle > 2 * (middle - darkest):  # a negative
        grey, values, lightest = 255 - grey, 255 - values, 255 - darkest
    # Closing fills in the ink, and keeps shadows that deepen towards an edge.
    darkening = (ndimage.grey_closing(grey, _SIDE // 3) - grey)[inside]
    ink = lightest - values
    ink_share = float((ink * (ink > 2 * _SHOWS_THROUGH)).mean() / max(lightest, 128))
    printed = float((darkening > _PLAIN_INK).mean())
    return Page(inside, ink_share, max(printed / _PLAIN_SHARE, ink_share / _MOST_SHADE))


def _smoothed(plane: Plane, reach: int) -> Plane:
    """Under a 1-2-1 filter with taps `reach` apart; smaller by `reach` all round."""
    down = plane[: -2 * reach] + plane[2 * reach :] + 2 * plane[reach:-reach]
    both = down[:, : -2 * reach] + down[:, 2 * reach :] + 2 * down[:, reach:-reach]
    return np.asarray(both / 16, np.float32)


def _standing_out(band: Plane, inside: NDArray[np.bool_], scale: Scale) -> float:
    rows, columns = inside.shape
    energy = np.square(band[: rows * _CELL, : columns * _CELL])
    typical = np.median(energy[::_CELL, ::_CELL][inside])
    # A speck of dust must not count for more than a faint stroke of its size.
    np.minimum(energy, max((_PEAK * scale.faintest) ** 2, 16 * typical), out=energy)
    cells = energy.reshape(rows, _CELL, -1).mean(axis=1).reshape(rows, columns, _CELL).mean(axis=2)
    grain = float(np.median(cells[inside]))
    excess = np.where(inside, cells - grain, 0)
    most = max(ndimage.uniform_filter(excess, line).max() for line in (_LINE, _LINE[::-1]))
    return float(most / (scale.faintest**2 + scale.chance * grain))


def stroke_evidence(close: Glance, page: Page) -> float:
    """How far the most stroke-like line of the page stands out; 1 and more is writing."""
    if close.shape[0] * close.shape[1] > (2 * CLOSE_SIDE) ** 2:
        close = resized(close, *shape_with_area(close, 3 * CLOSE_SIDE // 2, math.inf))
    rows, columns = (max(side // _CELL, 1) for side in close.shape[:2])
    inside = resized(page.inside.view(np.uint8)[..., None], rows, columns)[..., 0] > 0
    inside |= not inside.any()
    plane, evidence = _smoothed(np.pad(luma(close), (4, 4 + _CELL), "symmetric"), 1), []
    for scale in _SCALES:
        reach, smoother = scale.reach, _smoothed(plane, scale.reach)
        evidence.append(_standing_out(plane[reach:-reach, reach:-reach] - smoother, inside, scale))
        plane = smoother
    return max(evidence)
