"""The statistics of a sketch: the small, coarse picture that the decoded coefficients make."""

from libc.math cimport M_PI, ceil, copysignf, cos, fabsf, floor, hypot, log, sin, sqrt, sqrtf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

include "pyramid.pxi"
include "texture.pxi"
include "colour.pxi"
include "layout.pxi"

ctypedef fused sample:
    uint8_t
    int8_t
    uint16_t
    int16_t


cdef inline void scale_row(
    const sample* row, Py_ssize_t step, Py_ssize_t n, float zero, float gain, int16_t* out
) noexcept nogil:
    cdef float value, lowest = LOWEST_VALUE, highest = HIGHEST_VALUE
    cdef Py_ssize_t x
    for x in range(n):
        value = (row[step * x] - zero) * gain
        value = min(max(value, lowest), highest)
        out[x] = <int16_t>(<int32_t>(value - lowest + <float>0.5) + LOWEST_VALUE)


cdef void to_opponents(int16_t* red, int16_t* green, int16_t* blue, Py_ssize_t n) noexcept nogil:
    """In place, to luma, blue against yellow, and red against green."""
    cdef int16_t r, g, b
    for x in range(n):
        r, g, b = red[x], green[x], blue[x]
        red[x] = <int16_t>((77 * r + 150 * g + 29 * b + 128) >> 8)
        green[x] = b - (<int16_t>(r + g) >> 1)
        blue[x] = r - g


def to_planes(const sample[:, :, ::1] pixels, float zero, float grey_level, Py_ssize_t bands):
    """(3 + bands, height, width) int16: luma, two chroma planes, and the last `bands` channels.

    `zero` is the value of black, and `grey_level` a 255th of the way from there to white.
    """
    cdef Py_ssize_t height = pixels.shape[0], width = pixels.shape[1], channels = pixels.shape[2]
    cdef Py_ssize_t colours = 3 if channels >= 3 else 1, plane, channel, count = height * width
    result = np.zeros((3 + bands, height, width), np.int16)
    cdef int16_t[:, :, ::1] planes = result
    with nogil:
        for plane in range(3 + bands if count else 0):
            channel = plane if plane < 3 else channels - bands + plane - 3
            if channels == 1 and plane == 0:  # a constant step, which vectorises
                scale_row(&pixels[0, 0, 0], 1, count, zero, UNIT / grey_level, &planes[0, 0, 0])
            elif plane < colours or plane >= 3:
                scale_row(&pixels[0, 0, channel], channels, count, zero, UNIT / grey_level, &planes[plane, 0, 0])
        if colours == 3 and count:
            to_opponents(&planes[0, 0, 0], &planes[1, 0, 0], &planes[2, 0, 0], count)
    return result


def columns(bint has_chroma, Py_ssize_t bands):
    """(group, family, place, how many) for each run of the values that `describe` writes."""
    others = ["blue", "red"] * has_chroma + [f"band{b}" for b in range(bands)]
    per_level = [
        ("counts", RINGS * COUNT_BINS),
        ("signs", RINGS * SIGN_BINS),
        ("shapes", SHAPE_BINS),
        ("edges", EDGE_STRENGTHS),
        ("alignment", HARMONICS),
        ("contrast", RINGS),
    ]
    runs = [("texture", family, f"level{level}", count) for level in range(TEXTURE_LEVELS) for family, count in per_level]
    runs += [("layout", f"grid{GRIDS[g][1]}", "luma", GRIDS[g][1] * GRIDS[g][1] * GRIDS[g][2]) for g in range(3)]
    for plane in ["luma"] + others:
        runs += [("layout", "thumbnail", plane, THUMBNAIL_SIDE * THUMBNAIL_SIDE)]
        runs += [("colour", "quantiles", plane, QUANTILES), ("colour", "gaps", plane, QUANTILES - 1)]
        runs += [("colour", "detail", plane, 2 * DETAIL_LEVELS)] * (plane != "luma")
    return runs + [("colour", "histogram", "joint", LUMA_BINS * CHROMA_BINS * CHROMA_BINS)] * has_chroma


def describe(const int16_t[:, :, :] planes, bint has_chroma, float[::1] features):
    """Fill `features` from a non-empty window of `to_planes`' result, as `columns` lists them."""
    cdef Py_ssize_t height = planes.shape[1], width = planes.shape[2], p
    cdef Py_ssize_t room = level_room(height, width), half_room = level_room(height // 2 + 1, width // 2 + 1)
    cdef Py_ssize_t floats = (FINE_SIDE + 1) * width
    cdef float[::1] scratch = np.empty(sizeof(Edges) // 4 + floats + (room + half_room + width) // 2 + 2, np.float32)
    cdef Edges* edges = <Edges*>&scratch[0]
    cdef float* lines = <float*>(edges + 1)
    cdef float* out = &features[0]
    cdef Pyramid pyramid
    cdef Plane colours[3]
    cdef Plane plane
    pyramid.rooms[0] = <int16_t*>(lines + floats)
    pyramid.rooms[1] = pyramid.rooms[0] + room
    pyramid.line = pyramid.rooms[1] + half_room
    with nogil:
        for p in range(planes.shape[0]):
            plane = Plane(<int16_t*>&planes[p, 0, 0], planes.strides[1] // 2, height, width)
            if p < 3:
                colours[p] = plane
            if p == 0:
                out = describe_layout(plane, lines, edges, describe_texture(&pyramid, plane, out))
            if p == 0 or p >= 3 or has_chroma:
                out = describe_values(plane, describe_thumbnail(plane, lines, out))
            if p >= 3 or (p > 0 and has_chroma):
                out = describe_detail(&pyramid, plane, out)
        if has_chroma:
            out = describe_colours(colours, out)
    assert out == &features[0] + features.shape[0]
