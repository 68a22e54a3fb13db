# Cutting chains at corners and inflexions, into pieces and compounds of pieces.

cdef enum Kind:
    PIECE
    COMPOUND
    LOOP  # a closed chain without a cut point
    HALF  # of a loop: a piece for pairs, but no segment

cdef float CORNER_SHARPNESS = 30, LEAST_BEND = 12, WIDEST_SPAN = 200
cdef float TOLERANCE = 1.25, SHORTEST_CHORD = 3


cdef packed struct Stretch:
    int32_t first
    int32_t last
    float length
    uint8_t kind


STRETCH = np.dtype([("first", "i4"), ("last", "i4"), ("length", "f4"), ("kind", "u1")])


cdef struct Ranked:
    float value
    int32_t index


cdef int largest_first(const void* first, const void* second) noexcept nogil:
    cdef const Ranked* a = <const Ranked*>first
    cdef const Ranked* b = <const Ranked*>second
    if a.value != b.value:
        return -1 if a.value > b.value else 1
    return a.index - b.index


cdef struct Turns:
    float left
    float right
    float span  # of the direction


cdef struct Partition:
    Point* points
    float* sharpness  # of each point
    Stretch* stretches
    Py_ssize_t count
    Py_ssize_t reach  # of the narrower window
    # Scratch space, for one chain at a time.
    Point* unrolled
    float* bends
    Ranked* candidates
    uint8_t* is_blocked
    int32_t* cuts
    int32_t* pending


cdef inline float from_chord(Point point, Point start, Point heading) noexcept nogil:
    """The distance from a chord, or from its start if it is too short to have a heading."""
    if heading.x == 0 and heading.y == 0:
        return distance(point, start)
    return fabsf(cross(heading, minus(point, start)))


cdef inline Point chord_heading(Point start, Point end) noexcept nogil:
    if distance(end, start) < SHORTEST_CHORD:
        return Point(0, 0)
    return unit(minus(end, start))


cdef Py_ssize_t farthest(const Point* p, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """The point at which Douglas and Peucker split a stretch, or `last` if it is straight."""
    cdef Point heading = chord_heading(p[first], p[last])
    cdef float most = TOLERANCE, own
    cdef Py_ssize_t i, best = last
    for i in range(first + 1, last):
        own = from_chord(p[i], p[first], heading)
        if own > most:
            most, best = own, i
    return best


cdef Turns simplified_turns(
    const Point* p, Py_ssize_t first, Py_ssize_t last, bint is_closed, int32_t* pending
) noexcept nogil:
    """The turns at the vertices of the simplified stretch. `pending` has room for its points."""
    cdef Turns turns = Turns(0, 0, 0)
    cdef Point opening = Point(0, 0), before = opening, leg
    cdef float own, direction = 0, lowest = 0, highest = 0
    cdef Py_ssize_t depth = 1, at = first, split
    pending[0] = <int32_t>last
    while depth or is_closed:
        if depth == 0:
            leg, is_closed = opening, False
        else:
            split = farthest(p, at, pending[depth - 1])
            if split != pending[depth - 1]:
                pending[depth] = <int32_t>split
                depth += 1
                continue
            leg = minus(p[split], p[at])
            if at == first:
                opening = before = leg
            at, depth = split, depth - 1
        own, before = turn(before, leg), leg
        turns.left += positive(-own)
        turns.right += positive(own)
        direction += own
        lowest, highest = min(lowest, direction), max(highest, direction)
    turns.span = highest - lowest
    return turns


cdef vectorised signature(
    const Point* p, Py_ssize_t n, Py_ssize_t h, float* bends, float* sharpness
) noexcept nogil:
    """For n points with 2h more on each side. Sharpness is 0 on a circle, and a corner's turn."""
    cdef Py_ssize_t i
    for i in range(n):
        bends[i] = turn(minus(p[i], p[i - 2 * h]), minus(p[i + 2 * h], p[i]))
    for i in range(n):
        sharpness[i] = 2 * fabsf(turn(minus(p[i], p[i - h]), minus(p[i + h], p[i])))
    for i in range(n):
        sharpness[i] -= fabsf(bends[i])


cdef Py_ssize_t add_inflexions(
    const float* bends, Py_ssize_t first, Py_ssize_t last, int32_t* cuts, Py_ssize_t count
) noexcept nogil:
    """Halfway between clear bends of opposite sign. Returns the new count of cuts."""
    cdef Py_ssize_t i, before = -1
    for i in range(first, last + 1):
        if fabsf(bends[i]) > LEAST_BEND:
            if before >= 0 and bends[before] * bends[i] < 0:
                cuts[count] = <int32_t>((before + i) // 2)
                count += 1
            before = i
    return count


cdef bint open_loop(Partition* part, Chain chain) noexcept nogil:
    """Make a closed chain start at its sharpest corner or else an inflexion, if it has one."""
    cdef Py_ssize_t n = chain.last - chain.first, margin = 2 * part.reach, i, start = 0
    cdef Point* p = part.points + chain.first
    cdef float* sharpness = part.sharpness + chain.first
    if n <= 2 * margin:
        return False
    for i in range(n + 2 * margin):
        part.unrolled[i] = p[(i + n - margin) % n]
    signature(part.unrolled + margin, n, part.reach, part.bends, sharpness)
    for i in range(n):
        if sharpness[i] > sharpness[start]:
            start = i
    if sharpness[start] < CORNER_SHARPNESS:
        if not add_inflexions(part.bends, 0, n - 1, part.cuts, 0):
            return False
        start = part.cuts[0]
    for i in range(n + 1):
        p[i] = part.unrolled[margin + (start + i) % n]
    return True


cdef Py_ssize_t find_cuts(Partition* part, Chain chain) noexcept nogil:
    """List an open chain's start, corners, inflexions and end, as offsets from its start."""
    cdef Py_ssize_t n = chain.last - chain.first, margin = 2 * part.reach
    cdef Py_ssize_t i, k, at, n_candidates = 0, count = 1, before = 0
    cdef float* sharpness = part.sharpness + chain.first
    cdef uint8_t CORNER = 2
    if n >= 2 * margin:
        signature(
            part.points + chain.first + margin, n + 1 - 2 * margin, part.reach,
            part.bends + margin, sharpness + margin,
        )
    for i in range(n + 1):
        part.is_blocked[i] = False
        if margin <= i <= n - margin and sharpness[i] >= CORNER_SHARPNESS:
            part.candidates[n_candidates] = Ranked(sharpness[i], <int32_t>i)
            n_candidates += 1
    qsort(part.candidates, n_candidates, sizeof(Ranked), largest_first)
    for k in range(n_candidates):
        at = part.candidates[k].index
        if not part.is_blocked[at]:
            for i in range(at - margin, at + margin + 1):
                part.is_blocked[i] = True
            part.is_blocked[at] = CORNER
    part.cuts[0], part.is_blocked[n] = 0, CORNER
    for i in range(1, n + 1):
        if part.is_blocked[i] == CORNER:
            count = add_inflexions(part.bends, before + margin, i - margin, part.cuts, count)
            part.cuts[count], before = <int32_t>i, i
            count += 1
    return count


cdef void add_stretch(
    Partition* part, Chain chain, Py_ssize_t first, Py_ssize_t last, Kind kind
) noexcept nogil:
    cdef float length = (last - first) * chain.step
    if length >= SHORTEST or kind == HALF:
        part.stretches[part.count] = Stretch(chain.first + first, chain.first + last, length, kind)
        part.count += 1


cdef void add_compounds(
    Partition* part, Chain chain, Py_ssize_t first_cut, Py_ssize_t last_cut
) noexcept nogil:
    """Keep L shapes and zigzags whole, but split what curls up or closes."""
    if last_cut - first_cut < 2:
        return
    cdef const Point* p = part.points + chain.first
    cdef Py_ssize_t first = part.cuts[first_cut], last = part.cuts[last_cut], k
    cdef Py_ssize_t middle = first_cut + 1
    if (
        distance(p[first], p[last]) >= SHORTEST_CHORD
        and simplified_turns(p, first, last, False, part.pending).span <= WIDEST_SPAN
    ):
        add_stretch(part, chain, first, last, COMPOUND)
        return
    for k in range(middle + 1, last_cut):
        if labs(2 * part.cuts[k] - first - last) < labs(2 * part.cuts[middle] - first - last):
            middle = k
    add_compounds(part, chain, first_cut, middle)
    add_compounds(part, chain, middle, last_cut)


cdef void partition_chain(Partition* part, Chain chain) noexcept nogil:
    cdef Py_ssize_t n = chain.last - chain.first, count, k
    if chain.is_closed and not open_loop(part, chain):
        add_stretch(part, chain, 0, n, LOOP)
        add_stretch(part, chain, 0, n // 2, HALF)
        add_stretch(part, chain, n // 2, n, HALF)
        return
    count = find_cuts(part, chain)
    for k in range(1, count):
        add_stretch(part, chain, part.cuts[k - 1], part.cuts[k], PIECE)
    add_compounds(part, chain, 0, count - 1)


def partition(float[:, ::1] points, const Chain[::1] chains, Py_ssize_t reach):
    """(stretches, each point's sharpness). The points of a loop that is cut are rotated."""
    cdef Py_ssize_t n = points.shape[0], i
    result, signed = np.empty(n // 3 + 1, STRETCH), np.zeros(n + 1, np.float32)
    if n == 0:
        return result[:0], signed
    cdef Stretch[::1] stretches = result
    cdef float[::1] sharpness = signed
    cdef list keep = []
    cdef Partition part = Partition(
        <Point*>&points[0, 0], &sharpness[0], &stretches[0], 0, reach,
        <Point*>room(keep, n + 4 * reach, sizeof(Point)),
        <float*>room(keep, n, sizeof(float)),
        <Ranked*>room(keep, n, sizeof(Ranked)),
        <uint8_t*>room(keep, n, sizeof(uint8_t)),
        <int32_t*>room(keep, n, sizeof(int32_t)),
        <int32_t*>room(keep, n, sizeof(int32_t)),
    )
    with nogil:
        for i in range(chains.shape[0]):
            partition_chain(&part, chains[i])
    return result[:part.count], signed
