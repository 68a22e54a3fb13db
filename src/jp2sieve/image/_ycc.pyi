from typing import Any

from numpy.typing import NDArray

def to_rgb(pixels: NDArray[Any], depth: int) -> None: ...
