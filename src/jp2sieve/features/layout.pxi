# Layout: where the edges of each direction and the colours are, on grids over the whole picture.

cdef enum:
    FINE_SIDE = 64
    COARSE_SIDE = 32
    THUMBNAIL_SIDE = 4
    DIRECTIONS = 16
    MOST_CELLS = 8

# The side of the resized picture, cells a side, and directions (half as many ignore the sign).
cdef int[3][3] GRIDS = [[FINE_SIDE, 8, 8], [FINE_SIDE, 6, 16], [COARSE_SIDE, 4, 8]]


cdef struct Filter:
    # A triangle over the samples from `first` to `end`.
    Py_ssize_t first, end
    float centre, slope


cdef inline Filter filter_for(
    Py_ssize_t place, Py_ssize_t side, Py_ssize_t source_side
) noexcept nogil:
    cdef double scale = <double>source_side / side, reach = max(scale, 1.0)
    cdef double centre = (place + 0.5) * scale - 0.5
    return Filter(
        max(<Py_ssize_t>floor(centre - reach) + 1, 0),
        min(<Py_ssize_t>ceil(centre + reach), source_side),
        <float>centre,
        <float>(1 / reach),
    )


cdef inline float tap(Filter triangle, Py_ssize_t at) noexcept nogil:
    return 1 - fabsf(at - triangle.centre) * triangle.slope


cdef void resize(Plane plane, Py_ssize_t side, float* columns, float* out) noexcept nogil:
    """To side x side grey levels. `columns` has room for (side + 1) x width values."""
    cdef float* line = columns + side * plane.width
    cdef float sums[FINE_SIDE]
    cdef Filter triangle
    cdef Py_ssize_t place, at, i
    cdef float weight, total
    for place in range(side):
        triangle, total = filter_for(place, side, plane.height), 0
        memset(line, 0, plane.width * sizeof(float))
        for at in range(triangle.first, triangle.end):
            weight = tap(triangle, at)
            total += weight
            for i in range(plane.width):
                line[i] += weight * plane.values[at * plane.stride + i]
        weight = 1 / (UNIT * total)
        for i in range(plane.width):
            columns[i * side + place] = line[i] * weight
    for place in range(side):
        triangle, total = filter_for(place, side, plane.width), 0
        memset(sums, 0, sizeof(sums))
        for at in range(triangle.first, triangle.end):
            weight = tap(triangle, at)
            total += weight
            for i in range(side):
                sums[i] += weight * columns[at * side + i]
        weight = 1 / total
        for i in range(side):
            out[i * side + place] = sums[i] * weight


cdef struct Edges:
    # Each pixel's slope, shared between the two nearest directions.
    int32_t direction[FINE_SIDE * FINE_SIDE]
    float first[FINE_SIDE * FINE_SIDE]
    float second[FINE_SIDE * FINE_SIDE]


cdef void find_edges(const float* picture, Py_ssize_t side, Edges* edges) noexcept nogil:
    cdef float across[FINE_SIDE]
    cdef float down[FINE_SIDE]
    cdef const float* row
    cdef const float* above
    cdef const float* below
    cdef float x_size, y_size, ratio, angle, slope
    cdef Py_ssize_t x, y
    for y in range(side):
        row = picture + y * side
        above, below = row - side * (y > 0), row + side * (y + 1 < side)
        for x in range(side):
            down[x] = below[x] - above[x]
        for x in range(1, side - 1):
            across[x] = row[x + 1] - row[x - 1]
        across[0], across[side - 1] = row[1] - row[0], row[side - 1] - row[side - 2]
        for x in range(side):
            x_size, y_size = fabsf(across[x]), fabsf(down[x])
            ratio = min(x_size, y_size) / (max(x_size, y_size) + <float>1e-6)
            angle = ratio * (<float>2.695 - <float>0.695 * ratio)  # arctan, in sixteenths of a turn
            angle = 4 - angle if y_size > x_size else angle
            angle = 8 - angle if across[x] < 0 else angle
            angle = 16 - angle if down[x] < 0 else angle
            slope = sqrtf(x_size * x_size + y_size * y_size) / 2
            edges.direction[y * side + x] = <int32_t>angle
            edges.second[y * side + x] = slope * (angle - <int32_t>angle)
            edges.first[y * side + x] = slope - edges.second[y * side + x]


cdef void pool_edges(const Edges* edges, const int* grid, float* out) noexcept nogil:
    """The mean slope in each cell and direction, with pixels shared between the nearest cells."""
    cdef Py_ssize_t side = grid[0], cells = grid[1], directions = grid[2], x, y, i, row, cell
    cdef float columns[FINE_SIDE][DIRECTIONS]
    cdef float* target
    cdef Filter triangle
    cdef float weight, down, across
    memset(out, 0, cells * cells * directions * sizeof(float))
    for row in range(cells):
        triangle, down = filter_for(row, cells, side), 0
        memset(columns, 0, sizeof(columns))
        for y in range(triangle.first, triangle.end):
            weight = tap(triangle, y)
            down += weight
            for x in range(side):
                i = y * side + x
                columns[x][edges.direction[i] & (directions - 1)] += weight * edges.first[i]
                columns[x][(edges.direction[i] + 1) & (directions - 1)] += weight * edges.second[i]
        for cell in range(cells):
            triangle, across = filter_for(cell, cells, side), 0
            target = out + (row * cells + cell) * directions
            for x in range(triangle.first, triangle.end):
                weight = tap(triangle, x)
                across += weight
                for i in range(directions):
                    target[i] += weight * columns[x][i]
            for i in range(directions):
                target[i] /= down * across


cdef float* normalise_cells(const int* grid, float* out) noexcept nogil:
    """Each cell against the energy around it."""
    cdef Py_ssize_t cells = grid[1], directions = grid[2], x, y, i, j
    cdef float energies[MOST_CELLS * MOST_CELLS]
    cdef float around
    for i in range(cells * cells):
        energies[i] = 0
        for j in range(directions):
            energies[i] += out[i * directions + j]
    for y in range(cells):
        for x in range(cells):
            around = 16
            for i in range(-1, 2):
                for j in range(-1, 2):
                    around += (2 - i * i) * (2 - j * j) * energies[
                        min(max(y + i, 0), cells - 1) * cells + min(max(x + j, 0), cells - 1)
                    ]
            for i in range(directions):
                out[i] = sqrtf(max(out[i], <float>0) * 16 / around)
            out += directions
    return out


cdef float* describe_layout(Plane luma, float* columns, Edges* edges, float* out) noexcept nogil:
    cdef float picture[FINE_SIDE * FINE_SIDE]
    cdef int g
    for g in range(3):
        if g == 0 or GRIDS[g][0] != GRIDS[g - 1][0]:
            resize(luma, GRIDS[g][0], columns, picture)
            find_edges(picture, GRIDS[g][0], edges)
        pool_edges(edges, GRIDS[g], out)
        out = normalise_cells(GRIDS[g], out)
    return out


cdef float* describe_thumbnail(Plane plane, float* columns, float* out) noexcept nogil:
    cdef int i
    resize(plane, THUMBNAIL_SIDE, columns, out)
    for i in range(THUMBNAIL_SIDE * THUMBNAIL_SIDE):
        out[i] /= 64
    return out + THUMBNAIL_SIDE * THUMBNAIL_SIDE
