# The 18 parameters of a cluster: a piece with its neighbours, if it has two or more.

cdef struct Cluster:
    float spread, relative_spread, elongation, axis, alignment, rectilinearity, orientation
    float length, length_variation, gap, gap_spread, curvature, contrast, contrast_spread
    float parallel, l_shape, t_shape, radiality


cdef inline Point squared_complex(Point z) noexcept nogil:
    return Point(z.x * z.x - z.y * z.y, 2 * z.x * z.y)


cdef inline float halved_angle(Point doubled) noexcept nogil:
    """The orientation whose angle is half of this vector's."""
    cdef float result = angle(-doubled.y, doubled.x) / 2
    return result + 180 if result < 0 else result


cdef void measure_extent(const Piece** members, Py_ssize_t n, Cluster* out) noexcept nogil:
    """From the covariance of all ends and middles."""
    cdef Point centre = Point(0, 0), skew = Point(0, 0), offset
    cdef float trace = 0, difference
    cdef Py_ssize_t i
    for i in range(3 * n):
        centre = between(centre, members[i // 3].probes[i % 3], <float>1 / (i + 1))
    for i in range(3 * n):
        offset = minus(members[i // 3].probes[i % 3], centre)
        trace += dot(offset, offset)
        offset = squared_complex(offset)
        skew = Point(skew.x + offset.x, skew.y + offset.y)
    difference = sqrtf(dot(skew, skew))  # of the two eigenvalues
    out.elongation = 1 - sqrtf(ratio(positive(trace - difference), trace + difference))
    out.axis = halved_angle(skew)


cdef void measure_arrangement(const Piece** members, Py_ssize_t n, Cluster* out) noexcept nogil:
    cdef Point centre = Point(0, 0), twofold = centre, fourfold = centre, heading, offset
    cdef float length = 0, squares = 0, radial = 0, share
    cdef Py_ssize_t i
    for i in range(n):
        centre = between(centre, members[i].probes[2], <float>1 / (i + 1))
    for i in range(n):
        heading = unit(minus(members[i].probes[1], members[i].probes[0]))
        offset = minus(members[i].probes[2], centre)
        squares += dot(offset, offset)
        radial += fabsf(dot(heading, unit(offset)))
        length += members[i].measured.length
        share, heading = members[i].measured.length / length, squared_complex(heading)
        twofold = between(twofold, heading, share)
        fourfold = between(fourfold, squared_complex(heading), share)
    out.spread, out.radiality = sqrtf(squares / n), radial / n
    out.relative_spread = relative(out.spread, length / n)
    out.alignment, out.orientation = sqrtf(dot(twofold, twofold)), halved_angle(twofold)
    out.rectilinearity = sqrtf(dot(fourfold, fourfold))


cdef void measure_content(
    const Piece** members, Py_ssize_t n, const Pair* pairs, Cluster* out
) noexcept nogil:
    """Over the members, and over the pairs that the first of them has with the others."""
    cdef Moments length = Moments(0, 0, 0)
    cdef Moments curvature = length, contrast = length, gap = length, parallel = length
    cdef const Pair* pair
    cdef Py_ssize_t i
    out.l_shape = out.t_shape = 0
    for i in range(n):
        note(&length, members[i].measured.length)
        note(&curvature, members[i].measured.curvature)
        note(&contrast, members[i].measured.contrast)
    for i in range(n - 1):
        pair = pairs + members[0].pairs[i]
        note(&gap, pair.gap)
        note(&parallel, pair.parallel)
        out.l_shape, out.t_shape = max(out.l_shape, pair.l_shape), max(out.t_shape, pair.t_shape)
    out.length, out.length_variation = mean(length), spread(length) / mean(length)
    out.gap, out.gap_spread, out.parallel = mean(gap), spread(gap), mean(parallel)
    out.curvature = mean(curvature)
    out.contrast, out.contrast_spread = mean(contrast), spread(contrast)


cdef bint repeats_a_cluster(const Piece* pieces, Py_ssize_t own) noexcept nogil:
    """Whether an earlier neighbour has the same members."""
    cdef const Piece* piece = &pieces[own]
    cdef Py_ssize_t k, j, other, shared
    for k in range(piece.n_neighbours):
        other = piece.neighbours[k].index
        if other < own and pieces[other].n_neighbours == piece.n_neighbours:
            shared = place_among(&pieces[other], own) >= 0
            for j in range(piece.n_neighbours):
                shared += place_among(&pieces[other], piece.neighbours[j].index) >= 0
            if shared == piece.n_neighbours:
                return True
    return False


cdef Py_ssize_t add_clusters(
    const Piece* pieces, Py_ssize_t n_pieces, const Pair* pairs, Cluster* clusters
) noexcept nogil:
    cdef const Piece* members[MOST_NEIGHBOURS + 1]
    cdef Py_ssize_t i, k, n, count = 0
    for i in range(n_pieces):
        n = pieces[i].n_neighbours + 1
        if n < 3 or repeats_a_cluster(pieces, i):
            continue
        members[0] = &pieces[i]
        for k in range(1, n):
            members[k] = &pieces[pieces[i].neighbours[k - 1].index]
        measure_extent(members, n, &clusters[count])
        measure_arrangement(members, n, &clusters[count])
        measure_content(members, n, pairs, &clusters[count])
        count += 1
    return count


def relate(
    const float[:, ::1] points, const Stretch[::1] stretches, const float[:, ::1] measured, maps
):
    """(the two stretches of each pair, (pairs, 40), (clusters, 18)), from what `measure` gave."""
    cdef Py_ssize_t n = stretches.shape[0], most = min(n, <Py_ssize_t>MOST_PIECES) + 1, i
    arrays = (
        np.empty((MOST_NEIGHBOURS * most, 2), np.int32),
        np.empty((MOST_NEIGHBOURS * most, sizeof(Pair) // sizeof(float)), np.float32),
        np.empty((most, sizeof(Cluster) // sizeof(float)), np.float32),
    )
    cdef int32_t[:, ::1] members = arrays[0]
    cdef float[:, ::1] pairs = arrays[1], clusters = arrays[2]
    cdef Picture picture = picture_of(maps)
    cdef list keep = []
    cdef Ranked* order = <Ranked*>room(keep, n, sizeof(Ranked))
    cdef Piece* pieces = <Piece*>room(keep, most, sizeof(Piece))
    cdef Py_ssize_t rows = picture.height // CELL + 1, columns = picture.width // CELL + 1
    cdef Grid grid = Grid(
        <Sample*>room(keep, points.shape[0] // SAMPLE_STEP + 2 * most, sizeof(Sample)),
        <int32_t*>room(keep, rows * columns + 1, sizeof(int32_t)),
        rows, columns,
    )
    cdef Py_ssize_t n_pairs, n_clusters
    with nogil:
        n = select_pieces(
            <const Point*>&points[0, 0], &stretches[0], <const Segment*>&measured[0, 0], n,
            order, pieces,
        )
        fill_grid(&grid, pieces, n)
        for i in range(n):
            find_neighbours(&grid, &pieces[i], <int32_t>i)
        n_pairs = add_pairs(pieces, n, &picture, <Pair*>&pairs[0, 0], &members[0, 0])
        n_clusters = add_clusters(pieces, n, <Pair*>&pairs[0, 0], <Cluster*>&clusters[0, 0])
    return arrays[0][:n_pairs], arrays[1][:n_pairs], arrays[2][:n_clusters]
