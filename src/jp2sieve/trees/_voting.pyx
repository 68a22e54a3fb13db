"""Sending windows down the trees."""

from libc.stdint cimport int32_t

from jp2sieve.image._call cimport Call
from jp2sieve.image.j2k cimport j2k_may_continue
from jp2sieve.trees._nodes cimport Node, Window, ask
from jp2sieve.volume._tables cimport VolumeList, iv_measure, iv_query

cdef enum:
    BATCH = 128


def vote(
    const Node[::1] nodes,
    const int32_t[::1] roots,
    const int32_t[::1] leaf_starts,
    const int32_t[::1] leaf_classes,
    const float[::1] leaf_shares,
    VolumeList volumes,
    const Window[::1] windows,
    const Py_ssize_t[::1] rows,
    double[:, ::1] votes,
):
    """Add to `votes[rows[i]]` the class shares of each leaf that window i reaches.

    A batch of windows descends in step, so that their queries can overlap in memory.
    """
    cdef iv_query queries[BATCH]
    cdef double values[BATCH]
    cdef Py_ssize_t walkers[BATCH]
    cdef int32_t places[BATCH]
    cdef Py_ssize_t first = 0, tree, count, walking, i, entry, leaf, leap
    cdef const Node* node
    cdef Call call = Call()
    with nogil:
        while first < windows.shape[0] and j2k_may_continue(&call.context):
            for tree in range(roots.shape[0]):
                count = min(<Py_ssize_t>BATCH, windows.shape[0] - first)
                for i in range(count):
                    walkers[i], places[i] = first + i, roots[tree]
                while count:
                    walking = 0
                    for i in range(count):
                        node = &nodes[places[i]]
                        if node.second < 0:
                            leaf = ~node.second
                            for entry in range(leaf_starts[leaf], leaf_starts[leaf + 1]):
                                votes[rows[walkers[i]], leaf_classes[entry]] += leaf_shares[entry]
                            continue
                        queries[walking] = ask(node, &windows[walkers[i]], volumes.items)
                        walkers[walking], places[walking] = walkers[i], places[i]
                        walking += 1
                    count = walking
                    iv_measure(call.context.kernel, queries, count, values)
                    for i in range(count):
                        node = &nodes[places[i]]
                        leap = node.second - places[i] - 1  # multiplied, as a branch would miss
                        places[i] += 1 + leap * (<float>values[i] > node.threshold)
            first += BATCH
    call.finish("the batch")
