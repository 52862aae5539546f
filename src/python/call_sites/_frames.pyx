"""The native part of streampool.call_sites."""

from libc.stdint cimport uint32_t, uintptr_t
from libc.stdlib cimport calloc, free

cdef extern from "src/python/call_sites/finder.h" nogil:
    ctypedef struct FinderRule:
        const char* fragment
        int rank

    bint finder_configure(int python_minor, const FinderRule* rules, size_t rule_count)
    uint32_t finder_find() noexcept
    void finder_set_backward_site(uint32_t site)

    int streampool_set_call_site_callback(uint32_t (*callback)() noexcept nogil)
    int streampool_call_site(uint32_t site, const char** place, const char** source)
    int streampool_call_site_of(const void* pointer, uint32_t* site)


def configure(int python_minor, list rules):
    cdef FinderRule* table = <FinderRule*>calloc(len(rules) + 1, sizeof(FinderRule))
    cdef bytes fragment
    if table == NULL:
        raise MemoryError
    try:
        for index, (fragment, rank) in enumerate(rules):
            table[index].fragment = fragment
            table[index].rank = rank
        return finder_configure(python_minor, table, len(rules))
    finally:
        free(table)


def start():
    streampool_set_call_site_callback(finder_find)


def stop():
    streampool_set_call_site_callback(NULL)


cdef tuple describe(uint32_t site):
    cdef const char* place = NULL
    cdef const char* source = NULL
    if site == 0 or streampool_call_site(site, &place, &source) != 0:
        return None
    return place.decode("utf-8", "replace"), source.decode("utf-8", "replace")


def here():
    return describe(finder_find())


def site_of(uintptr_t address):
    cdef uint32_t site = 0
    with nogil:
        streampool_call_site_of(<const void*>address, &site)
    return describe(site)


# Of the backward passes under way, the latest last.
cdef list backward_sites = []


cdef class Backward:
    """Lends its caller's line to autograd's threads, and has no frame for torch.compile."""

    cdef object run

    def __init__(self, run):
        self.run = run

    def __call__(self, *arguments, **keywords):
        cdef uint32_t site = finder_find()
        backward_sites.append(site)
        finder_set_backward_site(site)
        try:
            return self.run(*arguments, **keywords)
        finally:
            backward_sites.remove(site)
            finder_set_backward_site(backward_sites[-1] if backward_sites else 0)
