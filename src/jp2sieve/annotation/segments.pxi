# The 12 parameters of a segment: seven of its geometry, and five of the picture along it.

cdef struct Segment:
    float length, arc, wiggliness, curvature, circularity, edginess, symmetry
    float contrast, contrast_spread, fuzziness, fuzziness_spread, brightness


cdef struct Picture:
    const float* smooth
    const float* contrast
    const float* fuzziness
    Py_ssize_t height
    Py_ssize_t width


cdef struct Moments:
    double total
    double squares
    Py_ssize_t count


cdef inline void note(Moments* moments, double value) noexcept nogil:
    moments.total += value
    moments.squares += value * value
    moments.count += 1


cdef inline float mean(Moments moments) noexcept nogil:
    return <float>(moments.total / moments.count)


cdef inline float spread(Moments moments) noexcept nogil:
    cdef double centre = moments.total / moments.count
    return sqrtf(positive(<float>(moments.squares / moments.count - centre * centre)))


cdef inline Py_ssize_t pixel_at(const Picture* picture, Point point) noexcept nogil:
    cdef Py_ssize_t y = <Py_ssize_t>clip(point.y + <float>0.5, 0, picture.height - 1)
    return y * picture.width + <Py_ssize_t>clip(point.x + <float>0.5, 0, picture.width - 1)


cdef Picture picture_of(maps) except *:
    """Of three arrays of one shape, which must outlive it."""
    cdef const float[:, ::1] smooth = maps[0], contrast = maps[1], fuzziness = maps[2]
    return Picture(
        &smooth[0, 0], &contrast[0, 0], &fuzziness[0, 0], smooth.shape[0], smooth.shape[1]
    )


cdef void measure_bulge(const Point* p, Py_ssize_t n, Segment* out) noexcept nogil:
    """Curvature and symmetry, from the distances of points 0 to n from their chord."""
    cdef Point heading = chord_heading(p[0], p[n])
    cdef float own, mirrored, most = 0, unlike = 0, total = 0
    cdef Py_ssize_t i
    for i in range(n + 1):
        own, mirrored = from_chord(p[i], p[0], heading), from_chord(p[n - i], p[0], heading)
        most = max(most, own)
        own, mirrored = positive(own - 1), positive(mirrored - 1)
        unlike += fabsf(own - mirrored)
        total += own + mirrored + 1
    out.curvature, out.symmetry = most / out.length, 1 - unlike / total


cdef void measure_turns(
    const Point* p, const float* sharpness, Stretch stretch, Py_ssize_t reach,
    int32_t* pending, Segment* out,
) noexcept nogil:
    cdef bint is_closed = stretch.kind == LOOP
    cdef Turns turns = simplified_turns(p, stretch.first, stretch.last, is_closed, pending)
    cdef Py_ssize_t i, margin = 0 if is_closed else 2 * reach
    cdef float sharpest = 0, net = fabsf(turns.left - turns.right)
    for i in range(stretch.first + margin, stretch.last - margin + 1):
        sharpest = max(sharpest, sharpness[i])
    out.arc = net / max(turns.left + turns.right, <float>45)
    out.wiggliness = min(turns.left, turns.right)
    out.edginess = clip(sharpest / 90, 0, 1)
    out.circularity = net / 360 * (1 - out.edginess)


cdef void measure_appearance(
    const Point* p, Py_ssize_t n, const Picture* picture, Segment* out
) noexcept nogil:
    cdef Moments contrast = Moments(0, 0, 0), fuzziness = contrast, brightness = contrast
    cdef Py_ssize_t i, at
    for i in range(n + 1):
        at = pixel_at(picture, p[i])
        note(&contrast, picture.contrast[at])
        note(&fuzziness, picture.fuzziness[at])
        note(&brightness, picture.smooth[at])
    out.contrast, out.contrast_spread = mean(contrast), spread(contrast)
    out.fuzziness, out.fuzziness_spread = mean(fuzziness), spread(fuzziness)
    out.brightness = mean(brightness)


def measure(
    const float[:, ::1] points, const Stretch[::1] stretches, const float[::1] sharpness,
    Py_ssize_t reach, maps,
):
    """(stretches, 12). `maps` are the smoothed picture, its contrast and its fuzziness."""
    result = np.empty((stretches.shape[0], sizeof(Segment) // sizeof(float)), np.float32)
    cdef float[:, ::1] values = result
    cdef list keep = []
    cdef int32_t* pending = <int32_t*>room(keep, points.shape[0], sizeof(int32_t))
    cdef Picture picture = picture_of(maps)
    cdef const Point* p = <const Point*>&points[0, 0]
    cdef Segment* out
    cdef Stretch own
    cdef Py_ssize_t i
    with nogil:
        for i in range(stretches.shape[0]):
            own, out = stretches[i], <Segment*>&values[i, 0]
            out.length = own.length
            measure_bulge(p + own.first, own.last - own.first, out)
            measure_turns(p, &sharpness[0], own, reach, pending, out)
            measure_appearance(p + own.first, own.last - own.first, &picture, out)
    return result
