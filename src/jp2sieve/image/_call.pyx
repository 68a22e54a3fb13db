"""One call into C: its kernel and memory budget, Ctrl-C, and failures as exceptions."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic

from jp2sieve.image.j2k cimport *

from jp2sieve import errors, runtime


cdef extern from "Python.h":
    # A callback that raised has left its exception set. This makes Cython pass it on.
    void raise_pending "(void)" (int) except *

# Taking the GIL can mean waiting for another thread, so it is done this rarely.
cdef double POLL_SECONDS = 0.05
cdef j2k_kernel BEST_KERNEL = j2k_best_kernel()

cdef dict FAILURES = {
    J2K_NOT_JPEG2000: (errors.NotJpeg2000Error, "not a JPEG 2000 file"),
    J2K_TRUNCATED: (errors.TruncatedError, "cut off"),
    J2K_CORRUPT: (errors.CorruptError, "damaged"),
    J2K_UNSUPPORTED: (errors.UnsupportedError, "not supported"),
    J2K_LIMIT: (errors.LimitError, "too large"),
}


cdef int should_stop(void* user) except -1 nogil:
    cdef double now = monotonic()
    if now < (<Call>user).next_poll:
        return 0
    (<Call>user).next_poll = now + POLL_SECONDS
    with gil:
        PyErr_CheckSignals()
        cancellation = (<Call>user).cancellation
        if cancellation is not None and cancellation.is_set():
            raise KeyboardInterrupt
    return 0


cdef class Call:
    """`spent` is what the caller has already allocated for the results."""

    def __cinit__(self, uint64_t spent=0):
        self.context.kernel = J2K_KERNEL_SCALAR if runtime.scalar_only() else BEST_KERNEL
        self.context.memory_left = max(runtime.memory_budget() - <object>spent, 0)
        self.context.should_stop = should_stop
        self.context.user = <void*>self
        self.cancellation = runtime.cancellation.get()
        if self.cancellation is not None and self.cancellation.is_set():
            raise KeyboardInterrupt
        self.next_poll = monotonic() + POLL_SECONDS

    cdef int finish(self, str source) except -1:
        if self.context.status == J2K_OK:
            return 0
        raise_pending(0)
        error, summary = FAILURES[self.context.status]
        raise error(source, f"{summary}: {self.context.message.decode()}")


def kernel():
    """The block decoder in use: "avx2" or "scalar"."""
    return "avx2" if Call().context.kernel == J2K_KERNEL_AVX2 else "scalar"
