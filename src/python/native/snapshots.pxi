# What a Snapshot keeps of the library's own, for its forms as text.

cdef class SnapshotHandle(Handle):
    cdef c.snapshot_t* handle

    def __dealloc__(self):
        c.snapshot_release(self.handle)

    def __deepcopy__(self, memo):
        return self  # It never changes, and dataclasses.asdict asks.

    def to_json(self):
        cdef char* text
        with nogil:
            _check(c.snapshot_to_json(self.handle, &text))
        return _take_text(text)

    def to_leak_list(self):
        cdef char* text
        with nogil:
            _check(c.snapshot_to_leak_list(self.handle, &text))
        return _take_text(text)


def to_prometheus(snapshots):
    """Prometheus' text format, without the blocks."""
    cdef list kept = [snapshot._native for snapshot in snapshots]
    cdef size_t count = len(kept)
    room = bytearray(count * sizeof(void*))
    cdef c.snapshot_t** handles = <c.snapshot_t**><char*>room
    for index in range(count):
        handles[index] = (<SnapshotHandle?>kept[index]).handle
    cdef char* text
    with nogil:
        _check(c.snapshots_to_prometheus(handles, count, &text))
    return _take_text(text)
