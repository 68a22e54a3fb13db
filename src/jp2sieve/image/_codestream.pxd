from jp2sieve.image.j2k cimport j2k_image, j2k_index, j2k_info


cdef class Codestream:
    cdef j2k_image* image
    cdef const j2k_info* info
    cdef readonly object content
    cdef readonly str name
    cdef object data  # the bytes that `image` points into
    cdef BlockIndex widest_index

    cpdef BlockIndex block_index(self, unsigned reduce)


cdef class BlockIndex:
    # It refers to its codestream's image, so whoever uses it must hold that too.
    cdef j2k_index* index
    cdef unsigned reduce
