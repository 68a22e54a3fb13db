# The threads that a call into C borrows. They never touch Python, so they need no thread state.


cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    enum: WAIT_LOCK
    const unsigned long PYTHREAD_INVALID_THREAD_ID

    PyThread_type_lock PyThread_allocate_lock()
    int PyThread_acquire_lock(PyThread_type_lock lock, int waits)
    void PyThread_release_lock(PyThread_type_lock lock)
    void PyThread_free_lock(PyThread_type_lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)


cdef struct Loop:
    j2k_item_callback* callback
    void* work
    size_t next_item, count
    PyThread_type_lock lock  # over `next_item`


cdef struct Helper:
    Loop* loop
    unsigned number
    PyThread_type_lock busy


cdef void take_items(Loop* loop, unsigned worker) noexcept nogil:
    cdef size_t item = 0
    cdef bint goes_on = True
    while True:
        PyThread_acquire_lock(loop.lock, WAIT_LOCK)
        item = loop.next_item if goes_on else loop.count
        loop.next_item = min(item + 1, loop.count)
        PyThread_release_lock(loop.lock)
        if item == loop.count:
            return
        goes_on = loop.callback(loop.work, item, worker)


cdef void help_out(void* helper) noexcept nogil:
    take_items((<Helper*>helper).loop, (<Helper*>helper).number)
    PyThread_release_lock((<Helper*>helper).busy)


cdef bint start(Helper* helper) noexcept nogil:
    helper.busy = PyThread_allocate_lock()
    if helper.busy == NULL:
        return False
    PyThread_acquire_lock(helper.busy, WAIT_LOCK)
    if PyThread_start_new_thread(help_out, helper) != PYTHREAD_INVALID_THREAD_ID:
        return True
    PyThread_free_lock(helper.busy)
    return False


cdef void run_workers(
    void* user, unsigned workers, j2k_item_callback* callback, void* work, size_t count
) noexcept nogil:
    """If the system refuses a thread, those that there are do all the work."""
    cdef Loop loop = Loop(callback, work, 0, count, PyThread_allocate_lock())
    cdef Helper helpers[J2K_MAX_WORKERS]
    cdef unsigned started = 1, i
    if loop.lock == NULL:
        while loop.next_item < count and callback(work, loop.next_item, 0):
            loop.next_item += 1
        return
    while started < workers:
        helpers[started] = Helper(&loop, started, NULL)
        if not start(&helpers[started]):
            break
        started += 1
    take_items(&loop, 0)
    for i in range(1, started):
        PyThread_acquire_lock(helpers[i].busy, WAIT_LOCK)
        PyThread_free_lock(helpers[i].busy)
    PyThread_free_lock(loop.lock)
