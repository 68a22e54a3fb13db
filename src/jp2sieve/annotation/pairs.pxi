# The 40 parameters of a pair of pieces. A is the longer one, and ends 1 are the closest two.

cdef struct Pair:
    float ends[4]
    float centres
    float ends_to_centres[4]
    float gap, centre_distance, across, along, overlap, length_ratio, size
    float acute_angle, opening_angle, orientation_a, orientation_b, orientation_between, x, y
    float curvature, curvature_difference, contrast, contrast_difference, fuzziness, grey
    float parallel, ribbon, collinear, l_shape, t_shape, v_shape, bend, closure
    float facing, opposed, nested


cdef struct Side:
    const Piece* piece
    Point near
    Point far
    Point middle
    Point heading
    float length


cdef inline Side side_from(const Piece* piece, Py_ssize_t end) noexcept nogil:
    cdef Point near = piece.probes[end], far = piece.probes[1 - end]
    return Side(piece, near, far, piece.probes[2], unit(minus(far, near)), piece.measured.length)


cdef inline float nearness(float gap, float reach) noexcept nogil:
    cdef float far = gap / reach
    return expf(-far * far) if far < 4 else <float>0


cdef inline float relative(float length, float size) noexcept nogil:
    return length / (length + size)


cdef inline float bulge(Side own, Side other) noexcept nogil:
    """From -1 if it bends towards the other piece, to 1 if it bends away."""
    cdef Point out = minus(own.middle, between(own.near, own.far, 0.5))
    return clip(dot(out, unit(minus(own.middle, other.middle))) / (<float>0.15 * own.length), -1, 1)


cdef void measure_approach(Side own, Side other, float reach, Pair* out) noexcept nogil:
    """Lower the gap and raise the T bias, by how close one piece comes to the other."""
    cdef const Piece* target = other.piece
    cdef float least, squared, place
    cdef Py_ssize_t probe, i, best
    for probe in range(3):
        least, best = INFINITY, 0
        for i in range(target.steps + 1):
            squared = squared_distance(own.piece.probes[probe], target.points[i])
            best = i if squared < least else best
            least = min(least, squared)
        least, place = sqrtf(least), <float>best / target.steps
        out.gap = min(out.gap, least)
        if probe < 2:
            out.t_shape = max(out.t_shape, nearness(least, reach) * (1 - fabsf(2 * place - 1)))


cdef void measure_layout(Side a, Side b, Pair* out) noexcept nogil:
    cdef float size = (a.length + b.length) / 2
    cdef Point apart = minus(b.middle, a.middle)
    out.ends[0] = relative(distance(a.near, b.near), size)
    out.ends[1] = relative(distance(a.far, b.far), size)
    out.ends[2] = relative(distance(a.near, b.far), size)
    out.ends[3] = relative(distance(a.far, b.near), size)
    out.ends_to_centres[0] = relative(distance(a.near, b.middle), size)
    out.ends_to_centres[1] = relative(distance(a.far, b.middle), size)
    out.ends_to_centres[2] = relative(distance(b.near, a.middle), size)
    out.ends_to_centres[3] = relative(distance(b.far, a.middle), size)
    out.centre_distance = distance(a.middle, b.middle)
    out.centres = relative(out.centre_distance, size)
    out.across = relative(fabsf(cross(apart, a.heading)), size)
    out.along = relative(fabsf(dot(apart, a.heading)), size)
    out.length_ratio, out.size = b.length / a.length, size
    out.opening_angle = fabsf(turn(a.heading, b.heading))
    out.acute_angle = min(out.opening_angle, 180 - out.opening_angle)
    out.orientation_a, out.orientation_b = orientation(a.heading), orientation(b.heading)
    out.orientation_between = orientation(apart)
    cdef float start = dot(minus(b.near, a.near), a.heading)
    cdef float end = dot(minus(b.far, a.near), a.heading), chord = distance(a.far, a.near)
    out.overlap = fabsf(clip(end, 0, chord) - clip(start, 0, chord))
    out.overlap /= max(fabsf(end - start), <float>1)


cdef void measure_surroundings(Side a, Side b, const Picture* picture, Pair* out) noexcept nogil:
    cdef const Segment* first = a.piece.measured
    cdef const Segment* second = b.piece.measured
    cdef Point centre = between(a.middle, b.middle, 0.5)
    out.x, out.y = centre.x / picture.width, centre.y / picture.height
    out.curvature = (first.curvature + second.curvature) / 2
    out.curvature_difference = fabsf(first.curvature - second.curvature)
    out.contrast = (first.contrast + second.contrast) / 2
    out.contrast_difference = fabsf(first.contrast - second.contrast)
    out.fuzziness = (first.fuzziness + second.fuzziness) / 2
    out.grey = picture.smooth[pixel_at(picture, centre)]


cdef void measure_biases(Side a, Side b, Pair* out) noexcept nogil:
    """How much the pair is each kind of figure, given its layout."""
    cdef float reach = clip(<float>0.2 * b.length, 6, 12), opening = out.opening_angle
    cdef float joined = nearness(distance(a.near, b.near), reach)
    cdef float perpendicular = positive(out.acute_angle / 45 - 1)
    cdef float across = fabsf(cross(minus(b.middle, a.middle), a.heading))
    cdef float bulge_a = bulge(a, b), bulge_b = bulge(b, a)
    out.gap, out.t_shape = INFINITY, 0
    measure_approach(a, b, reach, out)
    measure_approach(b, a, reach, out)
    out.t_shape *= perpendicular
    out.parallel = positive(1 - out.acute_angle / 30) * out.overlap
    out.ribbon = out.parallel * out.length_ratio * (1 - out.centres)
    out.collinear = positive(opening / 30 - 5) * nearness(across, reach) * (1 - out.overlap)
    out.l_shape = joined * perpendicular
    out.v_shape = joined * positive(1 - fabsf(opening - 35) / 35)
    out.bend = joined * positive(1 - fabsf(opening - 135) / 35)
    out.closure = joined * nearness(distance(a.far, b.far), reach)
    out.facing = positive(bulge_a) * positive(bulge_b)
    out.opposed = positive(-bulge_a) * positive(-bulge_b)
    out.nested = positive(-bulge_a * bulge_b)


cdef void measure_pair(
    const Piece* longer, const Piece* shorter, const Picture* picture, Pair* out
) noexcept nogil:
    cdef float least = INFINITY, squared
    cdef Py_ssize_t ends, closest = 0
    for ends in range(4):
        squared = squared_distance(longer.probes[ends >> 1], shorter.probes[ends & 1])
        if squared < least:
            least, closest = squared, ends
    cdef Side a = side_from(longer, closest >> 1), b = side_from(shorter, closest & 1)
    measure_layout(a, b, out)
    measure_surroundings(a, b, picture, out)
    measure_biases(a, b, out)


cdef Py_ssize_t place_among(const Piece* piece, Py_ssize_t other) noexcept nogil:
    """Where the other piece is among the neighbours, or -1."""
    cdef Py_ssize_t k
    for k in range(piece.n_neighbours):
        if piece.neighbours[k].index == other:
            return k
    return -1


cdef Py_ssize_t add_pairs(
    Piece* pieces, Py_ssize_t n, const Picture* picture, Pair* pairs, int32_t* members
) noexcept nogil:
    """Each piece with each of its neighbours, once. Returns their count."""
    cdef Py_ssize_t i, k, other, known, count = 0
    for i in range(n):
        for k in range(pieces[i].n_neighbours):
            other = pieces[i].neighbours[k].index
            known = place_among(&pieces[other], i) if other < i else -1
            if known >= 0:
                pieces[i].pairs[k] = pieces[other].pairs[known]
                continue
            measure_pair(&pieces[min(i, other)], &pieces[max(i, other)], picture, &pairs[count])
            members[2 * count] = pieces[min(i, other)].stretch
            members[2 * count + 1] = pieces[max(i, other)].stretch
            pieces[i].pairs[k] = <int32_t>count
            count += 1
    return count
