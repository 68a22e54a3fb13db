# Points and angles. Lengths are in pixels, angles in degrees, and y points down.

cdef struct Point:
    float x
    float y


cdef inline float clip(float value, float low, float high) noexcept nogil:
    """NaN becomes `low`."""
    return (value if value < high else high) if value > low else low


cdef inline float positive(float value) noexcept nogil:
    return value if value > 0 else <float>0


cdef inline float ratio(float a, float b) noexcept nogil:
    return a / b if b != 0 else <float>0


cdef inline Point minus(Point a, Point b) noexcept nogil:
    return Point(a.x - b.x, a.y - b.y)


cdef inline Point between(Point a, Point b, float share) noexcept nogil:
    return Point(a.x + (b.x - a.x) * share, a.y + (b.y - a.y) * share)


cdef inline float dot(Point a, Point b) noexcept nogil:
    return a.x * b.x + a.y * b.y


cdef inline float cross(Point a, Point b) noexcept nogil:
    return a.x * b.y - a.y * b.x


cdef inline float squared_distance(Point a, Point b) noexcept nogil:
    return dot(minus(a, b), minus(a, b))


cdef inline float distance(Point a, Point b) noexcept nogil:
    return sqrtf(squared_distance(a, b))


cdef inline Point unit(Point a) noexcept nogil:
    cdef float scale = ratio(1, sqrtf(dot(a, a)))
    return Point(a.x * scale, a.y * scale)


cdef inline float angle(float y, float x) noexcept nogil:
    """atan2 to a thousandth of a degree (Abramowitz and Stegun, 4.4.47). It vectorises."""
    cdef float across = fabsf(x), down = fabsf(y)
    cdef float t = min(across, down) / max(across, down, <float>1e-20), s = t * t
    cdef float result = <float>-0.0851330 + s * <float>0.0208351
    result = <float>-0.3302995 + s * (<float>0.1801410 + s * result)
    result = t * (<float>0.9998660 + s * result) * <float>57.29578
    result = <float>90 - result if down > across else result
    return copysignf(<float>180 - result if x < 0 else result, y)


cdef inline float turn(Point before, Point after) noexcept nogil:
    return angle(cross(before, after), dot(before, after))


cdef inline float orientation(Point a) noexcept nogil:
    """From 0 to 180, anticlockwise from the horizontal."""
    cdef float result = angle(-a.y, a.x)
    return result + 180 if result < 0 else result
