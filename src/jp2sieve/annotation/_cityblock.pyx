"""L1 distances. Each is summed in the order of the features, on any processor."""

from libc.math cimport fabsf

import numpy as np


cdef extern from "bits.h":
    ctypedef void vectorised "J2K_CLONED void"

cdef enum:
    TILE = 64


def tiled(points):
    """(tiles, features, 64): the points side by side, so that vector lanes take one each."""
    spare = (TILE - len(points) % TILE) % TILE
    padded = np.pad(np.asarray(points, np.float32), ((0, spare), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, TILE, padded.shape[1]).transpose(0, 2, 1))


cdef vectorised to_tile(
    const float* query, const float* tile, Py_ssize_t n_features, float* out
) noexcept nogil:
    cdef float[TILE] sums
    cdef Py_ssize_t k, lane
    for lane in range(TILE):
        sums[lane] = 0
    for k in range(n_features):
        for lane in range(TILE):
            sums[lane] += fabsf(tile[k * TILE + lane] - query[k])
    for lane in range(TILE):
        out[lane] = sums[lane]


def distances(const float[:, ::1] queries, const float[:, :, ::1] tiles):
    """(queries, 64 * tiles), of which the columns past the last point mean nothing."""
    if queries.shape[1] != tiles.shape[1]:
        raise ValueError(f"expected {tiles.shape[1]} features, not {queries.shape[1]}")
    result = np.empty((queries.shape[0], tiles.shape[0] * TILE), np.float32)
    cdef float[:, ::1] out = result
    cdef Py_ssize_t t, q
    with nogil:
        for t in range(tiles.shape[0]):
            for q in range(queries.shape[0]):
                to_tile(&queries[q, 0], &tiles[t, 0, 0], queries.shape[1], &out[q, t * TILE])
    return result
