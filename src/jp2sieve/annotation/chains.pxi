# From edge pixels to chains: traced, joined across gaps, smoothed, and sampled a pixel apart.

cdef enum:
    FEWEST_PIXELS = 3
    HEADING_PIXELS = 5
    WIDEST_GAP = 4
    SMOOTHING_RADIUS = 4
    NO_END = -1
    FREE_END = 4  # a mark

cdef float SHORTEST = 9.999  # 10 pixels, less rounding
cdef float[SMOOTHING_RADIUS + 1] SMOOTHING = [0.398943, 0.241971, 0.053991, 0.004432, 0.000134]

# Every step across a gap that leads forward in raster order, as (squared length, down, across).
cdef int[24][3] GAPS = sorted([
    (dy * dy + dx * dx, dy, dx)
    for dy in range(WIDEST_GAP + 1)
    for dx in range(-WIDEST_GAP, WIDEST_GAP + 1)
    if (dy, dx) > (0, 0) and dy * dy + dx * dx <= WIDEST_GAP * WIDEST_GAP
])


cdef packed struct Chain:
    int32_t first
    int32_t last  # a closed chain ends on a copy of its first point
    float step
    uint8_t is_closed


CHAIN = np.dtype([("first", "i4"), ("last", "i4"), ("step", "f4"), ("is_closed", "u1")])


cdef struct Chains:
    Point* points
    Chain* chains
    Py_ssize_t n_points
    Py_ssize_t count


cdef struct End:  # path p has the ends 2p and 2p + 1
    int32_t place  # among the traced pixels
    int32_t partner
    Point heading
    bint is_used


cdef struct Paths:
    int32_t* pixels
    End* ends
    int32_t* end_at  # for each pixel that is marked as a free end
    Py_ssize_t n_pixels
    Py_ssize_t n_ends
    Py_ssize_t width


cdef inline Point position(const Paths* paths, Py_ssize_t place) noexcept nogil:
    cdef int32_t at = paths.pixels[place], width = <int32_t>paths.width
    return Point(at % width, at // width)


cdef void trace_from(EdgeMap* edges, Py_ssize_t at, bint is_loop, Paths* paths) noexcept nogil:
    """Follow a path to its end, and erase it. No pixel on it has more than two neighbours."""
    cdef Py_ssize_t width = edges.width, first = paths.n_pixels, last, reach, k
    cdef Py_ssize_t[8] steps = [1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1]
    cdef int code = 1
    cdef End* end
    cdef Point inner
    while code:
        edges.marks[at] = NO_EDGE
        paths.pixels[paths.n_pixels] = <int32_t>at
        paths.n_pixels += 1
        code, k = neighbourhood(edges.marks + at, width), 0
        while code and not code >> k & 1:
            k += 1
        at += steps[k]
    if paths.n_pixels - first < FEWEST_PIXELS:
        paths.n_pixels = first
        return
    last = paths.n_pixels - 1
    reach = min(<Py_ssize_t>HEADING_PIXELS - 1, last - first)
    for k in range(2):
        end, at = &paths.ends[paths.n_ends + k], last if k else first
        end.place, end.is_used = <int32_t>at, False
        end.partner = <int32_t>(paths.n_ends + 1 - k) if is_loop else <int32_t>NO_END
        inner = position(paths, at - reach if k else at + reach)
        end.heading = unit(minus(position(paths, at), inner))
    paths.n_ends += 2


cdef void trace_paths(EdgeMap* edges, Paths* paths) noexcept nogil:
    """From their ends, which leaves only loops."""
    cdef Py_ssize_t i, at
    cdef int code
    for i in range(edges.count):
        at = edges.pixels[i]
        if edges.marks[at]:
            code = neighbourhood(edges.marks + at, edges.width)
            if not code & (code - 1):
                trace_from(edges, at, False, paths)
    for i in range(edges.count):
        if edges.marks[edges.pixels[i]]:
            trace_from(edges, edges.pixels[i], True, paths)


cdef void join_ends(Paths* paths, uint8_t* marks, Py_ssize_t size) noexcept nogil:
    """Join ends that face each other across a gap, the nearest first."""
    cdef Py_ssize_t gap, e, at, other_at
    cdef End* own
    cdef End* other
    cdef Point step
    for e in range(paths.n_ends):
        if paths.ends[e].partner == NO_END:
            at = paths.pixels[paths.ends[e].place]
            marks[at], paths.end_at[at] = FREE_END, <int32_t>e
    for gap in range(24):
        step = Point(GAPS[gap][2], GAPS[gap][1])
        for e in range(paths.n_ends):
            own = &paths.ends[e]
            at = paths.pixels[own.place]
            other_at = at + GAPS[gap][1] * paths.width + GAPS[gap][2]
            if not (0 <= other_at < size and marks[other_at] and marks[at]):
                continue
            other = &paths.ends[paths.end_at[other_at]]
            if (
                position(paths, other.place).x - position(paths, own.place).x == step.x
                and dot(own.heading, other.heading) <= -0.7071
                and dot(step, minus(own.heading, other.heading)) >= 0
            ):
                own.partner, other.partner = paths.end_at[other_at], <int32_t>e
                marks[at] = marks[other_at] = NO_EDGE


cdef Py_ssize_t gather(Paths* paths, Py_ssize_t end, Point* out) noexcept nogil:
    """The pixels of all paths that are joined up, from one end on."""
    cdef Py_ssize_t count = 0, first, last, k
    while end != NO_END and not paths.ends[end].is_used:
        paths.ends[end].is_used = paths.ends[end ^ 1].is_used = True
        first, last = paths.ends[end].place, paths.ends[end ^ 1].place
        for k in range(labs(last - first) + 1):
            out[count] = position(paths, first + k if last > first else first - k)
            count += 1
        end = paths.ends[end ^ 1].partner
    return count


cdef void smooth_chain(Point* raw, Py_ssize_t n, bint is_closed, Point* out) noexcept nogil:
    """`raw` has room for `SMOOTHING_RADIUS` more points on each side."""
    cdef Py_ssize_t i, k
    for k in range(1, SMOOTHING_RADIUS + 1):
        raw[-k] = raw[n - k if is_closed else 0]
        raw[n - 1 + k] = raw[k - 1 if is_closed else n - 1]
    for i in range(n):
        out[i] = Point(SMOOTHING[0] * raw[i].x, SMOOTHING[0] * raw[i].y)
        for k in range(1, SMOOTHING_RADIUS + 1):
            out[i].x += SMOOTHING[k] * (raw[i - k].x + raw[i + k].x)
            out[i].y += SMOOTHING[k] * (raw[i - k].y + raw[i + k].y)


cdef void add_chain(const Point* line, Py_ssize_t n, bint is_closed, Chains* out) noexcept nogil:
    """Sample a polyline in equal steps of about a pixel, unless it is short."""
    cdef double length = 0, passed = 0, leg, step
    cdef Py_ssize_t i, steps, k = 0
    for i in range(1, n):
        length += distance(line[i], line[i - 1])
    if length < SHORTEST:
        return
    steps = <Py_ssize_t>(length + 0.5)
    step = length / steps
    cdef Point* points = out.points + out.n_points
    for i in range(1, n):
        leg = distance(line[i], line[i - 1])
        while k < steps and k * step < passed + leg:
            points[k] = between(line[i - 1], line[i], <float>((k * step - passed) / leg))
            k += 1
        passed += leg
    points[steps] = line[n - 1]
    out.chains[out.count] = Chain(out.n_points, out.n_points + steps, <float>step, is_closed)
    out.n_points += steps + 1
    out.count += 1


cdef void add_joined(Paths* paths, Point* raw, Point* line, Chains* out) noexcept nogil:
    """Open chains go first, which leaves only closed ones."""
    cdef Py_ssize_t end, n
    cdef int is_closed
    for is_closed in range(2):
        for end in range(paths.n_ends):
            if paths.ends[end].is_used or not (is_closed or paths.ends[end].partner == NO_END):
                continue
            n = gather(paths, end, raw)
            if n > SMOOTHING_RADIUS:
                smooth_chain(raw, n, is_closed, line)
                line[n] = line[0]
                add_chain(line, n + is_closed, is_closed, out)


cdef void* room(list keep, Py_ssize_t count, size_t size) except NULL:
    """Memory for `count` items, which lasts as long as `keep`."""
    cdef bytearray memory = PyByteArray_FromStringAndSize(NULL, (count + 1) * size)
    keep.append(memory)
    return PyByteArray_AS_STRING(memory)


cdef Chains new_chains(list keep, Py_ssize_t n_points) except *:
    """The arrays become the first two items of the empty list."""
    keep += [np.empty((n_points + 1, 2), np.float32), np.empty(n_points // 10 + 1, CHAIN)]
    cdef float[:, ::1] points = keep[0]
    cdef Chain[::1] chains = keep[1]
    cdef Chains out = Chains(<Point*>&points[0, 0], &chains[0], 0, 0)
    return out


def link(uint8_t[:, ::1] marks, int32_t[::1] pixels):
    """(points, chains) from what `thin_canny` gave, which is used up."""
    cdef Py_ssize_t count = pixels.shape[0], size = marks.shape[0] * marks.shape[1]
    cdef list keep = []
    # The longest chain for its pixels is made of diagonal paths of three, with gaps of four.
    cdef Chains out = new_chains(keep, 3 * count)
    if count == 0:
        return keep[0][:0], keep[1][:0]
    cdef EdgeMap edges = EdgeMap(&marks[0, 0], &pixels[0], count, marks.shape[1])
    cdef Paths paths = Paths(
        <int32_t*>room(keep, count, sizeof(int32_t)),
        <End*>room(keep, count, sizeof(End)),
        <int32_t*>room(keep, size, sizeof(int32_t)),
        0, 0, edges.width,
    )
    cdef Point* raw = <Point*>room(keep, count + 2 * SMOOTHING_RADIUS, sizeof(Point))
    cdef Point* line = <Point*>room(keep, count + 1, sizeof(Point))
    with nogil:
        remove_where(&edges, JUNCTIONS)
        trace_paths(&edges, &paths)
        join_ends(&paths, edges.marks, size)
        add_joined(&paths, raw + <int>SMOOTHING_RADIUS, line, &out)
    return keep[0][:out.n_points], keep[1][:out.count]


def sample_polylines(list polylines):
    """(points, chains) from finite (n, 2) float32 arrays. One that ends at its start is closed."""
    cdef list keep = []
    lengths = [np.hypot(*np.diff(line, axis=0).T).sum(dtype=float) for line in polylines]
    cdef Chains out = new_chains(keep, int(1.001 * sum(lengths)) + 2 * len(polylines))
    cdef const float[:, ::1] points
    for line in polylines:
        points, is_closed = line, np.allclose(line[0], line[len(line) - 1], atol=1e-3)
        add_chain(<const Point*>&points[0, 0], len(line), is_closed, &out)
    return keep[0][:out.n_points], keep[1][:out.count]
