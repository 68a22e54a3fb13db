import numpy as np
from numpy.typing import NDArray

from jp2sieve.image._codestream import Codestream, Window

STATISTICS: tuple[str, ...]

def describe(
    codestream: Codestream, window: Window, reduce: int, features: NDArray[np.float32]
) -> None: ...
