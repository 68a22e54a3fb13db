from jp2sieve.image.j2k cimport j2k_context


cdef class Call:
    cdef j2k_context context
    cdef double next_poll
    cdef object cancellation, memo

    cdef int finish(self, str source) except -1
