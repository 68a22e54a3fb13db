# Canny's edges, thinned to one pixel. The outermost pixels are never edges, so that every edge
# pixel has eight neighbours.

cdef enum Mark:
    NO_EDGE
    EDGE
    WEAK
    STRONG


cdef struct EdgeMap:
    uint8_t* marks
    int32_t* pixels  # where the edges are, in raster order
    Py_ssize_t count
    Py_ssize_t width


cdef inline void sobel_at(
    const float* above, const float* row, const float* below,
    Py_ssize_t left, Py_ssize_t x, Py_ssize_t right, float* across, float* down,
) noexcept nogil:
    across[x] = (
        (above[right] - above[left]) + (below[right] - below[left]) + 2 * (row[right] - row[left])
    )
    down[x] = (
        (below[left] - above[left]) + (below[right] - above[right]) + 2 * (below[x] - above[x])
    )


cdef inline void gradient_row(
    const float* smooth, Py_ssize_t y, Py_ssize_t height, Py_ssize_t width, float* out
) noexcept nogil:
    """Three runs of `width` values: the magnitude, and the slopes across and down."""
    cdef const float* above = smooth + max(y - 1, 0) * width
    cdef const float* row = smooth + y * width
    cdef const float* below = smooth + min(y + 1, height - 1) * width
    cdef float* across = out + width
    cdef float* down = across + width
    cdef Py_ssize_t x
    sobel_at(above, row, below, 0, 0, 1, across, down)
    for x in range(1, width - 1):
        sobel_at(above, row, below, x - 1, x, x + 1, across, down)
    sobel_at(above, row, below, width - 2, width - 1, width - 1, across, down)
    for x in range(width):
        out[x] = sqrtf(across[x] * across[x] + down[x] * down[x])


cdef inline void mark_ridges(
    const float* above, const float* row, const float* below, Py_ssize_t width,
    float low, float high, uint8_t* marks,
) noexcept nogil:
    """Where the magnitude is no less than a pixel further up and down the slope."""
    cdef float across, down, share, own, ahead, behind
    cdef float north, south, west, east, north_west, north_east, south_west, south_east
    cdef bint is_steep, is_falling
    cdef Py_ssize_t x
    for x in range(1, width - 1):  # all loads come first, so that the choices vectorise
        own, across, down = row[x], row[width + x], row[2 * width + x]
        north_west, north, north_east = above[x - 1], above[x], above[x + 1]
        south_west, south, south_east = below[x - 1], below[x], below[x + 1]
        west, east = row[x - 1], row[x + 1]
        is_falling = across * down >= 0
        across, down = fabsf(across), fabsf(down)
        is_steep = down > across
        share = min(across, down) / max(across, down, <float>1e-20)
        ahead = south if is_steep else (east if is_falling else west)
        behind = north if is_steep else (west if is_falling else east)
        ahead += share * ((south_east if is_falling else south_west) - ahead)
        behind += share * ((north_west if is_falling else north_east) - behind)
        marks[x] = <uint8_t>((own >= max(ahead, behind, low)) * (<int>WEAK + (own >= high)))


cdef vectorised mark_candidates(
    const float* smooth, Py_ssize_t height, Py_ssize_t width,
    float low, float high, float* rows, uint8_t* marks,
) noexcept nogil:
    cdef Py_ssize_t y, step = 3 * width
    for y in range(height):
        gradient_row(smooth, y, height, width, rows + y % 3 * step)
        if y >= 2:
            mark_ridges(
                rows + (y - 2) % 3 * step, rows + (y - 1) % 3 * step, rows + y % 3 * step,
                width, low, high, marks + (y - 1) * width,
            )


cdef void list_marked(EdgeMap* edges, Py_ssize_t size) noexcept nogil:
    cdef const uint8_t* marks = edges.marks
    cdef int32_t* pixels = edges.pixels
    cdef Py_ssize_t at, count = 0
    for at in range(size):
        pixels[count] = <int32_t>at
        count += marks[at] != NO_EDGE
    edges.count = count


cdef void keep_edges(EdgeMap* edges) noexcept nogil:
    """Drop the listed pixels that have any other mark."""
    cdef Py_ssize_t i, kept = 0
    cdef int32_t at
    for i in range(edges.count):
        at = edges.pixels[i]
        edges.pixels[kept] = at
        edges.marks[at] = edges.marks[at] == EDGE
        kept += edges.marks[at]
    edges.count = kept


cdef void follow_strong(EdgeMap* edges, int32_t* pending) noexcept nogil:
    """Hysteresis: candidates become edges if they are connected to a strong one."""
    cdef Py_ssize_t i, depth, at, dy, dx, other
    for i in range(edges.count):
        if edges.marks[edges.pixels[i]] != STRONG:
            continue
        pending[0], depth = edges.pixels[i], 1
        edges.marks[pending[0]] = EDGE
        while depth:
            depth -= 1
            at = pending[depth]
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    other = at + dy * edges.width + dx
                    if edges.marks[other] >= WEAK:
                        edges.marks[other] = EDGE
                        pending[depth] = <int32_t>other
                        depth += 1
    keep_edges(edges)


cdef inline int neighbourhood(const uint8_t* at, Py_ssize_t width) noexcept nogil:
    """A bit for each marked neighbour, anticlockwise from the east."""
    return (
        (at[1] != 0) | (at[1 - width] != 0) << 1 | (at[-width] != 0) << 2
        | (at[-1 - width] != 0) << 3 | ((at - 1)[0] != 0) << 4 | (at[width - 1] != 0) << 5
        | (at[width] != 0) << 6 | (at[width + 1] != 0) << 7
    )


cdef bint is_removable(int code, int side):
    """The conditions of Guo and Hall's thinning, whose passes take turns at sides 0 and 4."""
    x = [bool(code >> (k % 8) & 1) for k in range(12)]
    crossings = sum([not x[k] and (x[k + 1] or x[k + 2]) for k in range(0, 8, 2)])
    spans = [sum([x[k] or x[k + 1] for k in range(first, 8, 2)]) for first in (0, 1)]
    is_shielded = (x[side + 1] or x[side + 2] or not x[side + 7]) and x[side]
    return crossings == 1 and 2 <= min(spans) <= 3 and not is_shielded


# For each neighbourhood, whether its pixel goes: in either pass of thinning, or as a junction.
cdef uint8_t[256] FIRST_PASS = [is_removable(code, 0) for code in range(256)]
cdef uint8_t[256] SECOND_PASS = [is_removable(code, 4) for code in range(256)]
cdef uint8_t[256] JUNCTIONS = [bin(code).count("1") >= 3 for code in range(256)]


cdef void remove_where(EdgeMap* edges, const uint8_t* goes) noexcept nogil:
    cdef uint8_t* at
    cdef Py_ssize_t i
    for i in range(edges.count):
        at = edges.marks + edges.pixels[i]
        at[0] = <uint8_t>EDGE + goes[neighbourhood(at, edges.width)]
    keep_edges(edges)


cdef void thin_edges(EdgeMap* edges) noexcept nogil:
    cdef Py_ssize_t before = -1
    while edges.count != before:
        before = edges.count
        remove_where(edges, FIRST_PASS)
        remove_where(edges, SECOND_PASS)


def thin_canny(const float[:, ::1] smooth, float low, float high):
    """(a map with 1 on the thinned edges of a smoothed picture, their flat indices)."""
    cdef Py_ssize_t height = smooth.shape[0], width = smooth.shape[1]
    result, listed = np.zeros((height, width), np.uint8), np.empty((2, height * width), np.int32)
    if min(height, width) < 3:
        return result, listed[0, :0]
    cdef uint8_t[:, ::1] marks = result
    cdef int32_t[:, ::1] pixels = listed
    cdef float[::1] rows = np.empty(9 * width, np.float32)
    cdef EdgeMap edges = EdgeMap(&marks[0, 0], &pixels[0, 0], 0, width)
    with nogil:
        mark_candidates(&smooth[0, 0], height, width, low, high, &rows[0], edges.marks)
        list_marked(&edges, height * width)
        follow_strong(&edges, &pixels[1, 0])
        thin_edges(&edges)
    return result, listed[0, :edges.count]
