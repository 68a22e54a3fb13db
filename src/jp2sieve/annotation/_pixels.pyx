"""Loops over a photo's pixels: grey values, colour histograms, and the cells of a vocabulary."""

from libc.math cimport copysignf, fabsf, sqrtf
from libc.stdint cimport uint8_t

import numpy as np


cdef extern from "bits.h":
    ctypedef void vectorised "J2K_CLONED void"

include "geometry.pxi"

cdef enum:
    COLOUR_STEPS = 6
    HUES = 24
    SHADES = 12  # of saturation, and of value
    COLOURS = 3
    HAAR_VALUES = 12  # the mean colour, and nine magnitudes of detail
    CELL_VALUES = 28


cdef vectorised fill_grey(const uint8_t* rgb, Py_ssize_t n, float* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):  # in whole numbers, so that equal channels give exactly their own value
        out[i] = (299 * rgb[3 * i] + 587 * rgb[3 * i + 1] + 114 * rgb[3 * i + 2]) / <float>255000


def grey_of(const uint8_t[:, :, ::1] rgb):
    """From 0 to 1."""
    result = np.empty((rgb.shape[0], rgb.shape[1]), np.float32)
    cdef float[:, ::1] grey = result
    with nogil:
        fill_grey(&rgb[0, 0, 0], rgb.shape[0] * rgb.shape[1], &grey[0, 0])
    return result


def colour_votes(const uint8_t[:, :, ::1] rgb, const float[:, ::1] grey):
    """(216, 3): the summed weights of each colour, as 1 / (1 + L²), as L² and as 1."""
    result = np.zeros((COLOUR_STEPS * COLOUR_STEPS * COLOUR_STEPS, 3))
    cdef double[:, ::1] votes = result
    cdef Py_ssize_t height = rgb.shape[0], width = rgb.shape[1], x, y, c, colour
    cdef const float* row
    cdef const float* above
    cdef const float* below
    cdef float beside, laplacian
    with nogil:
        for y in range(height):
            row = &grey[y, 0]
            above, below = &grey[max(y - 1, 0), 0], &grey[min(y + 1, height - 1), 0]
            for x in range(width):
                beside = row[max(x - 1, 0)] + row[min(x + 1, width - 1)]
                laplacian = 255 * ((above[x] + below[x]) + beside - 4 * row[x])
                colour = 0
                for c in range(3):
                    colour = COLOUR_STEPS * colour + (COLOUR_STEPS * rgb[y, x, c] >> 8)
                votes[colour, 0] += <float>1 / (<float>1 + laplacian * laplacian)
                votes[colour, 1] += laplacian * laplacian
                votes[colour, 2] += 1
    return result


def hue_votes(const uint8_t[:, :, ::1] rgb):
    """(24, 12, 12) counts of hue, saturation and value, over every other row and column."""
    result = np.zeros((HUES, SHADES, SHADES), np.float32)
    cdef float[:, :, ::1] votes = result
    cdef Py_ssize_t x, y
    cdef int r, g, b, top
    cdef float hue
    with nogil:
        for y in range(0, rgb.shape[0], 2):
            for x in range(0, rgb.shape[1], 2):
                r, g, b = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
                top, hue = max(r, g, b), angle(b - (r + g) / <float>2, r - g) + 180
                votes[
                    <int>(hue * <float>(HUES / 360.1)),
                    SHADES * (top - min(r, g, b)) // (top + 1),
                    SHADES * top >> 8,
                ] += 1
    return result


cdef void fill_opponents(const uint8_t* rgb, Py_ssize_t n, float* out) noexcept nogil:
    """Luma, blue against yellow and red against green, of the roots of the samples."""
    cdef float r, g, b
    cdef Py_ssize_t i
    for i in range(n):
        r, g, b = sqrtf(rgb[3 * i]), sqrtf(rgb[3 * i + 1]), sqrtf(rgb[3 * i + 2])
        out[3 * i] = <float>0.3 * r + <float>0.59 * g + <float>0.11 * b
        out[3 * i + 1], out[3 * i + 2] = b - (r + g) / 2, r - g


cdef void haar_step(const float[:, :, ::1] fine, float[:, :, ::1] coarse) noexcept nogil:
    """Of each 2 x 2 block of colours: the means, the slopes, and luma's diagonal details."""
    cdef Py_ssize_t x, y, k
    cdef float a, b, c, d
    cdef float* out
    for y in range(coarse.shape[0]):
        for x in range(coarse.shape[1]):
            out = &coarse[y, x, 0]
            for k in range(COLOURS - 1, -1, -1):
                a, b = fine[2 * y, 2 * x, k] / 4, fine[2 * y, 2 * x + 1, k] / 4
                c, d = fine[2 * y + 1, 2 * x, k] / 4, fine[2 * y + 1, 2 * x + 1, k] / 4
                out[k] = a + b + c + d
                out[3 + k], out[6 + k] = fabsf(a - b + c - d), fabsf(a + b - c - d)
            out[9] = fabsf(a - b - c + d)
            out[10], out[11] = <float>1.4 * fabsf(a - d), <float>1.4 * fabsf(b - c)


cdef inline void mean_block(
    const float* first, Py_ssize_t stride, Py_ssize_t side, float* out
) noexcept nogil:
    cdef Py_ssize_t x, y, k
    for k in range(HAAR_VALUES):
        out[k] = 0
    for y in range(side):
        for x in range(side):
            for k in range(HAAR_VALUES):
                out[k] += first[y * stride + x * HAAR_VALUES + k] * (<float>1 / (side * side))


cdef vectorised fill_cell(
    const float* fine, Py_ssize_t fine_stride, const float* coarse, Py_ssize_t stride, float* out
) noexcept nogil:
    """Colour, the energy at two levels, and the signed slopes at a third. Roots even them out."""
    cdef float[HAAR_VALUES] first, second
    cdef float a, b, c, d
    cdef Py_ssize_t k
    mean_block(fine, fine_stride, 4, first)
    mean_block(coarse, stride, 2, second)
    out[0], out[1], out[2] = second[0] / 2, <float>1.5 * second[1], 2 * second[2]
    for k in range(COLOURS, HAAR_VALUES):
        out[k], out[9 + k] = first[k], second[k]
    for k in range(COLOURS, 21):
        out[k] = 4 * sqrtf(sqrtf(out[k] + <float>0.01))
    for k in range(COLOURS):
        a, b = coarse[k], coarse[HAAR_VALUES + k]
        c, d = coarse[stride + k], coarse[stride + HAAR_VALUES + k]
        out[21 + k], out[24 + k] = (a - b + c - d) / 4, (a + b - c - d) / 4
    for k in range(21, 27):
        out[k] /= sqrtf(fabsf(out[k]) + <float>0.1)


def cells_of(const uint8_t[:, :, ::1] rgb):
    """(rows, columns, 28): the Haar statistics and height of 8 x 8 windows, 4 pixels apart."""
    cdef Py_ssize_t height = rgb.shape[0], width = rgb.shape[1], x, y
    cdef Py_ssize_t rows = max(height // 4 - 1, 0), columns = max(width // 4 - 1, 0)
    result = np.empty((rows, columns, CELL_VALUES), np.float32)
    if rows * columns == 0:
        return result
    cdef float[:, :, ::1] cells = result
    cdef float[:, :, ::1] colours = np.empty((height, width, COLOURS), np.float32)
    cdef float[:, :, ::1] fine = np.empty((height // 2, width // 2, HAAR_VALUES), np.float32)
    cdef float[:, :, ::1] coarse = np.empty((height // 4, width // 4, HAAR_VALUES), np.float32)
    with nogil:
        fill_opponents(&rgb[0, 0, 0], height * width, &colours[0, 0, 0])
        haar_step(colours, fine)
        haar_step(fine, coarse)
        for y in range(rows):
            for x in range(columns):
                fill_cell(
                    &fine[2 * y, 2 * x, 0], fine.shape[1] * HAAR_VALUES,
                    &coarse[y, x, 0], coarse.shape[1] * HAAR_VALUES, &cells[y, x, 0],
                )
                cells[y, x, CELL_VALUES - 1] = (2 * y + <float>1) / rows
    return result


def sum_by_word(const double[:, :, :] cells, const Py_ssize_t[:, :] words, Py_ssize_t n_words):
    """(n_words, values). No word may be `n_words` or more."""
    result = np.zeros((n_words, cells.shape[2]))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t x, y, k
    with nogil:
        for y in range(cells.shape[0]):
            for x in range(cells.shape[1]):
                for k in range(cells.shape[2]):
                    sums[words[y, x], k] += cells[y, x, k]
    return result
