import numpy as np
from numpy.typing import NDArray

from jp2sieve.volume._tables import VolumeList

def vote(
    nodes: NDArray[np.void],
    roots: NDArray[np.int32],
    leaf_starts: NDArray[np.int32],
    leaf_classes: NDArray[np.int32],
    leaf_shares: NDArray[np.float32],
    volumes: VolumeList,
    windows: NDArray[np.void],
    rows: NDArray[np.intp],
    votes: NDArray[np.float64],
) -> None: ...
