from jp2sieve.image.j2k cimport j2k_image, j2k_index, j2k_info, j2k_rect


cdef class Codestream:
    cdef j2k_image* image
    cdef const j2k_info* info
    cdef readonly object content
    cdef readonly str name
    cdef object data  # the bytes that `image` points into
    cdef BlockIndex widest_index, section_index

    cpdef BlockIndex block_index(self, unsigned reduce)
    cpdef BlockIndex index_around(self, tuple window, unsigned reduce)
    cdef BlockIndex read_index(self, j2k_rect region, unsigned reduce)
    cdef BlockIndex index_at_hand(self, j2k_rect region, unsigned reduce)


cdef class BlockIndex:
    # It refers to its codestream's image, so whoever uses it must hold that too.
    cdef j2k_index* index
    cdef unsigned reduce
    cdef j2k_rect region
