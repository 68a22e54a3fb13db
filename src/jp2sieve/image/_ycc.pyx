"""sYCC to RGB."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

ctypedef fused sample:
    uint8_t
    uint16_t
    uint32_t


cdef inline int64_t clamp(int64_t value, int64_t top) noexcept nogil:
    return min(max(value, 0), top)


def to_rgb(sample[:, :, ::1] pixels, int depth):
    """Convert the first three channels in place, rounding as OpenJPEG does."""
    cdef int64_t half = <int64_t>1 << (depth - 1), top = 2 * half - 1, luma
    cdef double blue, red
    cdef Py_ssize_t y, x
    with nogil:
        for y in range(pixels.shape[0]):
            for x in range(pixels.shape[1]):
                luma, blue, red = pixels[y, x, 0], pixels[y, x, 1] - half, pixels[y, x, 2] - half
                pixels[y, x, 0] = clamp(luma + <int64_t>(1.402 * red), top)
                pixels[y, x, 1] = clamp(luma - <int64_t>(0.344 * blue + 0.714 * red), top)
                pixels[y, x, 2] = clamp(luma + <int64_t>(1.772 * blue), top)
