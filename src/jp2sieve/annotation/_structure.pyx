"""The loops behind contour structure, from grey pixels to votes. `contours.py` steers them."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.math cimport INFINITY, copysignf, expf, fabsf, logf, sqrtf
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport labs, qsort

import numpy as np


cdef extern from "bits.h":
    # A function that returns this is compiled a second time for AVX2, with all that it calls.
    ctypedef void vectorised "J2K_CLONED void"

include "geometry.pxi"
include "filters.pxi"
include "edges.pxi"
include "chains.pxi"
include "partition.pxi"
include "segments.pxi"
include "neighbours.pxi"
include "pairs.pxi"
include "clusters.pxi"

cdef enum:
    BINS = 10


cdef packed struct Range:
    float low
    float high
    uint8_t is_logarithmic
    uint8_t is_orientation


def vote(const float[:, ::1] values, const Range[::1] ranges, float[:, ::1] counts):
    """Add a vote for each of the (items, parameters) values to the (parameters, 10) counts."""
    cdef Py_ssize_t item, p
    cdef float value, low, gain
    cdef Range own
    with nogil:
        for p in range(values.shape[1]):
            own = ranges[p]
            low = logf(own.low) if own.is_logarithmic else own.low
            gain = <float>BINS / ((logf(own.high) if own.is_logarithmic else own.high) - low)
            for item in range(values.shape[0]):
                value = values[item, p]
                if own.is_logarithmic:
                    value = logf(value)
                elif own.is_orientation:  # centres a bin on the horizontal, and one on the vertical
                    value += 9 if value < 171 else -171
                counts[p, <int>clip((value - low) * gain, 0, BINS - 1)] += 1
