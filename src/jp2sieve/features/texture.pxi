# Texture: histograms of local patterns at each level of the luma's pyramid.
#
# Thresholds follow the level's own contrast, and the patterns do not change when the picture is
# turned. The smoothing removes most of what tells one wavelet or rate from another.

cdef enum:
    TEXTURE_LEVELS = 5
    RINGS = 2
    COUNT_BINS = 45  # pairs of counts, of brighter and darker neighbours, that sum to 8 or less
    SIGN_BINS = 20
    SHAPE_BINS = 75
    EDGE_STRENGTHS = 9
    EDGE_DIRECTIONS = 8
    HARMONICS = 3
    LEVEL_SAMPLES = 8192  # of level 0, and twice that of others; then rows are skipped

cdef int[8] RING_DOWN = [0, 1, 1, 1, 0, -1, -1, -1]
cdef int[8] RING_ACROSS = [1, 1, 0, -1, -1, -1, 0, 1]


cdef struct Ring:
    # Eight neighbours on a circle of radius 1.5 or 2, each the mean of two samples.
    Py_ssize_t inner[8]
    Py_ssize_t outer[8]


cdef Ring ring_of(int number, Py_ssize_t stride) noexcept nogil:
    cdef Ring ring
    cdef Py_ssize_t step, k
    for k in range(8):
        step = RING_DOWN[k] * stride + RING_ACROSS[k]
        ring.inner[k] = step * (2 if number == 1 and k % 2 == 0 else 1)
        ring.outer[k] = step * (1 if number == 0 and k % 2 == 1 else 2)
    return ring


cdef inline int16_t rise(const int16_t* centre, const Ring* ring, int k) noexcept nogil:
    return (<int16_t>(centre[ring.inner[k]] + centre[ring.outer[k]]) >> 1) - centre[0]


cdef double mean_rise(Plane plane, Ring ring, Py_ssize_t row_step) noexcept nogil:
    """The mean size of the differences to the ring; half of it gives them all."""
    cdef int64_t total = 0, count = 0
    cdef Py_ssize_t x, y = 0
    cdef int k
    cdef int16_t four
    while y < plane.height:
        for x in range(plane.width):
            four = 0
            for k in range(4):
                four += magnitude(rise(plane.values + y * plane.stride + x, &ring, k))
            total += four
        count += 4 * plane.width
        y += row_step
    return <double>total / count + 0.1 * UNIT


cdef int16_t mean_value(Plane plane, Py_ssize_t row_step) noexcept nogil:
    cdef int64_t total = 0, count = 0
    cdef Py_ssize_t x, y = 0
    while y < plane.height:
        for x in range(plane.width):
            total += plane.values[y * plane.stride + x]
        count += plane.width
        y += row_step
    return <int16_t>(total // count)


cdef struct Codes:
    int16_t counts[RINGS][SPAN]
    int16_t signs[RINGS][SPAN]
    int16_t shapes[SPAN]
    int16_t edges[SPAN]


cdef void find_ring_patterns(
    const int16_t* row, Py_ssize_t n, Ring ring, int16_t margin, int16_t mean,
    int16_t* count_codes, int16_t* sign_codes,
) noexcept nogil:
    """How many neighbours are clearly brighter and darker; and the uniform binary pattern."""
    cdef int16_t d, brighter, darker, above, changes, was_above, is_above, low_margin = -margin
    cdef Py_ssize_t x
    cdef int k
    for x in range(n):
        brighter = darker = above = changes = 0
        was_above = rise(row + x, &ring, 7) > 0
        for k in range(8):
            d = rise(row + x, &ring, k)
            brighter += d > margin
            darker += d < low_margin
            is_above = d > 0
            above += is_above
            changes += is_above ^ was_above
            was_above = is_above
        count_codes[x] = 9 * brighter + darker
        sign_codes[x] = 2 * <int16_t>(above if changes <= 2 else 9) + (row[x] > mean)


cdef inline int16_t scaled(double contrast, double factor) noexcept nogil:
    return <int16_t>min(contrast * factor, 32767.0)


cdef void find_shapes(
    const int16_t* row, Py_ssize_t n, Ring ring, double contrast,
    int16_t* shape_codes, int16_t* edge_codes,
) noexcept nogil:
    """Slope, curvature and elongation, from the inner ring's first harmonics; and edges."""
    cdef int16_t d[8]
    cdef int16_t slopes[4]
    cdef int16_t gentle = scaled(contrast, 1.6), sharp = scaled(contrast, 5.6)
    cdef int16_t oval = scaled(contrast, 1.2), narrow = scaled(contrast, 2.8)
    cdef int16_t across, down, x_size, y_size, slope, curve, stretch, code, strength, direction
    cdef Py_ssize_t x
    cdef int k
    for k in range(4):
        slopes[k] = scaled(contrast, 2 << k)
    for x in range(n):
        curve = 0
        for k in range(8):
            d[k] = rise(row + x, &ring, k)
            curve += d[k]
        across, down = d[1] + d[7] - d[3] - d[5], d[1] + d[3] - d[5] - d[7]
        across, down = d[0] - d[4] + across - (across >> 2), d[2] - d[6] + down - (down >> 2)
        x_size, y_size = magnitude(across), magnitude(down)
        slope = length(x_size, y_size)
        stretch = length(magnitude(d[0] + d[4] - d[2] - d[6]), magnitude(d[1] + d[5] - d[3] - d[7]))
        code = strength = 0
        for k in range(4):
            code += slope > slopes[k]
        code = 5 * code + (curve > <int16_t>-sharp) + (curve > <int16_t>-gentle)
        code += (curve > gentle) + (curve > sharp)
        shape_codes[x] = 3 * code + (stretch > oval) + (stretch > narrow)
        for k in range(EDGE_STRENGTHS - 1):
            strength += slope > <int16_t>(UNIT << k)
        direction = y_size > <int16_t>((x_size >> 1) - (x_size >> 4) - (x_size >> 5))
        direction += y_size > x_size
        direction += x_size < <int16_t>((y_size >> 1) - (y_size >> 4) - (y_size >> 5))
        direction ^= (<int16_t>(across ^ down) >> 15) & 7
        edge_codes[x] = EDGE_DIRECTIONS * strength + direction


cdef float* write_edges(const uint32_t* edges, double total, float* out) noexcept nogil:
    """The spread of edge strengths, and how much the edges prefer one, two or three directions."""
    cdef uint32_t strengths[EDGE_STRENGTHS]
    cdef double weights[EDGE_DIRECTIONS]
    cdef double all_weight = 1e-9, real, imaginary, angle
    cdef uint32_t count
    cdef int strength, direction, harmonic
    memset(strengths, 0, sizeof(strengths))
    for direction in range(EDGE_DIRECTIONS):
        weights[direction] = 0
        for strength in range(EDGE_STRENGTHS):
            count = edges[EDGE_DIRECTIONS * strength + direction]
            strengths[strength] += count
            weights[direction] += <double>count * ((1 << strength) >> 1)
        all_weight += weights[direction]
    out = write_roots(strengths, EDGE_STRENGTHS, total, out)
    for harmonic in range(HARMONICS):
        real = imaginary = 0
        for direction in range(EDGE_DIRECTIONS):
            angle = 2 * M_PI * (harmonic + 1) * direction / EDGE_DIRECTIONS
            real += weights[direction] * cos(angle)
            imaginary += weights[direction] * sin(angle)
        out[harmonic] = <float>sqrt(hypot(real, imaginary) / all_weight)
    return out + HARMONICS


cdef float* describe_level(Plane plane, Py_ssize_t enough, float* out) noexcept nogil:
    cdef uint32_t counts[RINGS][81]
    cdef uint32_t signs[RINGS][SIGN_BINS]
    cdef uint32_t shapes[SHAPE_BINS]
    cdef uint32_t edges[EDGE_STRENGTHS * EDGE_DIRECTIONS]
    cdef Ring rings[RINGS]
    cdef double contrasts[RINGS]
    cdef Py_ssize_t step = min(max(plane.height * plane.width // enough, 1), 4), span, x, y = 0, n
    cdef Codes codes
    cdef int16_t margin, mean = mean_value(plane, step)
    cdef const int16_t* row
    cdef double total = 0
    cdef int r, brighter
    memset(counts, 0, sizeof(counts))
    memset(signs, 0, sizeof(signs))
    memset(shapes, 0, sizeof(shapes))
    memset(edges, 0, sizeof(edges))
    for r in range(RINGS):
        rings[r] = ring_of(r, plane.stride)
        contrasts[r] = mean_rise(plane, rings[r], step * (1 + (plane.height > 32)))
    while y < plane.height:
        for span in range((plane.width - 1) // SPAN + 1):
            x = span * SPAN
            row, n = plane.values + y * plane.stride + x, min(<Py_ssize_t>SPAN, plane.width - x)
            for r in range(RINGS):
                margin = scaled(contrasts[r], 0.5)
                find_ring_patterns(row, n, rings[r], margin, mean, codes.counts[r], codes.signs[r])
            find_shapes(row, n, rings[0], contrasts[0], codes.shapes, codes.edges)
            for x in range(n):  # together, as a flat area makes each a chain of dependent stores
                for r in range(RINGS):
                    counts[r][codes.counts[r][x]] += 1
                    signs[r][codes.signs[r][x]] += 1
                shapes[codes.shapes[x]] += 1
                edges[codes.edges[x]] += 1
        total += plane.width
        y += step

    for r in range(RINGS):
        for brighter in range(9):
            out = write_roots(counts[r] + 9 * brighter, 9 - brighter, total, out)
    out = write_roots(signs[0], SIGN_BINS, total, out)
    out = write_roots(signs[1], SIGN_BINS, total, out)
    out = write_edges(edges, total, write_roots(shapes, SHAPE_BINS, total, out))
    for r in range(RINGS):
        out[r] = <float>log(contrasts[r] / UNIT)
    return out + RINGS


cdef float* describe_texture(Pyramid* pyramid, Plane luma, float* out) noexcept nogil:
    cdef int level
    for level in range(TEXTURE_LEVELS):
        out = describe_level(climb(pyramid, luma, level), LEVEL_SAMPLES << (level > 0), out)
    return out
