# Each piece's nearest other pieces, found on a grid of points sampled along all of them.

cdef enum:
    MOST_PIECES = 400
    MOST_NEIGHBOURS = 4
    FARTHEST_NEIGHBOUR = 120
    SAMPLE_STEP = 8
    CELL = 15


cdef struct Piece:
    const Point* points
    Py_ssize_t steps
    const Segment* measured
    int32_t stretch
    Point probes[3]  # its start, its end and its middle
    Py_ssize_t n_neighbours
    Ranked neighbours[MOST_NEIGHBOURS]  # with their squared distances, the nearest first
    int32_t pairs[MOST_NEIGHBOURS]


cdef struct Sample:
    Point point
    int32_t piece


cdef struct Grid:
    Sample* samples  # cell by cell
    int32_t* starts  # of each cell, and of one more
    Py_ssize_t rows
    Py_ssize_t columns


cdef Py_ssize_t select_pieces(
    const Point* points, const Stretch* stretches, const Segment* measured, Py_ssize_t n,
    Ranked* order, Piece* pieces,
) noexcept nogil:
    """The longest ones, in that order."""
    cdef Py_ssize_t i, count = 0
    cdef Piece* piece
    for i in range(n):
        if stretches[i].kind == PIECE or stretches[i].kind == HALF:
            order[count] = Ranked(stretches[i].length, <int32_t>i)
            count += 1
    qsort(order, count, sizeof(Ranked), largest_first)
    count = min(count, <Py_ssize_t>MOST_PIECES)
    for i in range(count):
        piece = &pieces[i]
        piece.stretch, piece.n_neighbours = order[i].index, 0
        piece.measured = measured + piece.stretch
        piece.points = points + stretches[piece.stretch].first
        piece.steps = n = stretches[piece.stretch].last - stretches[piece.stretch].first
        piece.probes[0], piece.probes[1] = piece.points[0], piece.points[n]
        piece.probes[2] = between(piece.points[n // 2], piece.points[(n + 1) // 2], 0.5)
    return count


cdef inline Py_ssize_t cell_of(float place, Py_ssize_t cells) noexcept nogil:
    return <Py_ssize_t>clip(place / <float>CELL, 0, cells - 1)


cdef void fill_grid(Grid* grid, const Piece* pieces, Py_ssize_t count) noexcept nogil:
    """A counting sort: the first lap finds where each cell ends, and the second fills it."""
    cdef Py_ssize_t lap, i, k, cell, cells = grid.rows * grid.columns
    cdef Point point
    for cell in range(cells + 1):
        grid.starts[cell] = 0
    for lap in range(2):
        for i in range(count):
            for k in range((pieces[i].steps - 1) // SAMPLE_STEP + 2):
                point = pieces[i].points[min(k * SAMPLE_STEP, pieces[i].steps)]
                cell = cell_of(point.y, grid.rows) * grid.columns + cell_of(point.x, grid.columns)
                grid.starts[cell] += -1 if lap else 1
                if lap:
                    grid.samples[grid.starts[cell]] = Sample(point, <int32_t>i)
        for cell in range(0 if lap else cells):
            grid.starts[cell + 1] += grid.starts[cell]


cdef inline float search_radius(const Piece* piece) noexcept nogil:
    """Squared. Nothing farther away can still become a neighbour."""
    if piece.n_neighbours < MOST_NEIGHBOURS:
        return <float>FARTHEST_NEIGHBOUR * <float>FARTHEST_NEIGHBOUR
    return piece.neighbours[MOST_NEIGHBOURS - 1].value


cdef inline bint is_nearer(Ranked a, Ranked b) noexcept nogil:
    return a.value < b.value or (a.value == b.value and a.index < b.index)


cdef void offer(Piece* piece, Ranked other) noexcept nogil:
    cdef Py_ssize_t place = 0
    while place < piece.n_neighbours and piece.neighbours[place].index != other.index:
        place += 1
    place = min(place, <Py_ssize_t>MOST_NEIGHBOURS - 1)
    if place == piece.n_neighbours:
        piece.n_neighbours += 1
    elif not is_nearer(other, piece.neighbours[place]):
        return
    while place and is_nearer(other, piece.neighbours[place - 1]):
        piece.neighbours[place] = piece.neighbours[place - 1]
        place -= 1
    piece.neighbours[place] = other


cdef void search_around(
    const Grid* grid, Point probe, float radius, int32_t own, Piece* piece
) noexcept nogil:
    cdef Py_ssize_t left = cell_of(probe.x - radius, grid.columns), row, i
    cdef Py_ssize_t right = cell_of(probe.x + radius, grid.columns)
    cdef Py_ssize_t top = cell_of(probe.y - radius, grid.rows)
    cdef const int32_t* starts
    cdef float squared
    for row in range(top, cell_of(probe.y + radius, grid.rows) + 1):
        starts = grid.starts + row * grid.columns
        for i in range(starts[left], starts[right + 1]):
            squared = squared_distance(grid.samples[i].point, probe)
            if (squared <= search_radius(piece)) & (grid.samples[i].piece != own):
                offer(piece, Ranked(squared, grid.samples[i].piece))


cdef void find_neighbours(const Grid* grid, Piece* piece, int32_t own) noexcept nogil:
    """In a widening search from its ends and its middle."""
    cdef float radius = CELL / 2.0
    cdef Py_ssize_t k
    while radius * radius < search_radius(piece):
        radius *= 2
        for k in range(3):
            search_around(grid, piece.probes[k], radius, own, piece)
