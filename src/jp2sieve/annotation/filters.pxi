# Separable filters of a grey picture, whose border is replicated.

cdef enum Filter:
    WEIGHTED_SUM
    LEAST
    GREATEST


cdef inline void combine(
    Filter kind, float weight, const float* a, const float* b, float* out, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t x
    if kind == WEIGHTED_SUM:
        for x in range(n):
            out[x] += weight * (a[x] + b[x])
    elif kind == LEAST:
        for x in range(n):
            out[x] = min(out[x], min(a[x], b[x]))
    else:
        for x in range(n):
            out[x] = max(out[x], max(a[x], b[x]))


cdef vectorised filter_picture(
    Filter kind, const float* grey, Py_ssize_t height, Py_ssize_t width,
    const float* weights, Py_ssize_t radius, float* line, float* out,
) noexcept nogil:
    """`weights` run from the centre out. `line` has room for `radius` more values on each side."""
    cdef Py_ssize_t x, y, k
    cdef float centre = weights[0]
    for y in range(height):
        for x in range(width):
            line[x] = centre * grey[y * width + x]
        for k in range(1, radius + 1):
            combine(
                kind, weights[k],
                grey + max(y - k, 0) * width, grey + min(y + k, height - 1) * width, line, width,
            )
        for k in range(1, radius + 1):
            line[-k], line[width - 1 + k] = line[0], line[width - 1]
        for x in range(width):
            out[x] = centre * line[x]
        for k in range(1, radius + 1):
            combine(kind, weights[k], line - k, line + k, out, width)
        out += width


cdef filtered(Filter kind, const float[:, ::1] grey, const float[::1] weights):
    cdef Py_ssize_t height = grey.shape[0], width = grey.shape[1], radius = weights.shape[0] - 1
    result = np.empty((height, width), np.float32)
    cdef float[:, ::1] out = result
    cdef float[::1] line = np.empty(width + 2 * radius, np.float32)
    with nogil:
        filter_picture(
            kind, &grey[0, 0], height, width, &weights[0], radius, &line[radius], &out[0, 0]
        )
    return result


def blurred(grey, weights):
    """Under a symmetric kernel, given from its centre out."""
    return filtered(WEIGHTED_SUM, grey, weights)


def local_range(grey, Py_ssize_t radius):
    """The greatest value less the least, in the square around each pixel."""
    ones = np.ones(radius + 1, np.float32)
    result = filtered(GREATEST, grey, ones)
    result -= filtered(LEAST, grey, ones)
    return result
