# Blocks of device memory in other processes.

def export_block(pointer):
    """Bytes for an ImportedBlock of the live block that holds `pointer`.

    They serve any number of imports, by processes of the same user on the same machine. Nothing
    here orders work between processes: free the block only once its importers' work is done.
    Importers can also read and write the blocks next to it.
    """
    cdef void* address = _to_address(pointer)
    cdef char exported[c.MAX_EXPORT_SIZE]
    cdef size_t size
    with nogil:
        _check(c.export_block(address, exported, sizeof(exported), &size))
    return exported[:size]


def legacy_ipc_handle(pointer):
    """For cuIpcOpenMemHandle. It takes any address in a CUDA block of a pool with mapping=off."""
    cdef void* address = _to_address(pointer)
    cdef c.legacy_ipc_handle_t handle
    handle.struct_size = sizeof(handle)
    with nogil:
        _check(c.legacy_ipc_handle(address, &handle))
    return LegacyIpcHandle((<char*>handle.bytes)[:sizeof(handle.bytes)], handle.offset)


@cython.no_gc_clear
cdef class ImportedBlock(Handle):
    """ImportedBlock(exported, *, device=None)\n--\n
    This process's view of an exported block, until `reset` or the end of its `with` block.

    Without `device` it opens the one that has the memory. Closing waits only for the queues given
    to `record_use`: other work that is still pending then faults.
    """

    # The handle is for one thread at a time, so only its first and last calls give up the GIL.
    cdef c.imported_block_t* handle
    cdef list users

    def __cinit__(self):
        self.users = []

    def __init__(self, exported, *, Device device=None):
        cdef bytes kept = bytes(memoryview(exported))
        cdef const char* start = kept
        cdef size_t size = len(kept)
        cdef c.device_t* where = NULL if device is None else device.handle
        _check_new(self.handle)
        cdef Call call
        _enter(&call, True)
        with nogil:
            status = c.imported_block_create(where, start, size, &self.handle)
        _leave(&call)
        _check(status)

    def __dealloc__(self):
        with nogil:
            c.imported_block_release(self.handle)

    def __enter__(self):
        self.open_handle()
        return self

    def __exit__(self, *exception):
        self.reset()

    cdef c.imported_block_t* open_handle(self) except NULL:
        if self.handle == NULL:
            raise Error(ErrorCode.invalid_pointer, "the import has been reset")
        return self.handle

    def data(self):
        """The start of the whole block, whichever address in it was exported."""
        cdef void* data
        _check(c.imported_block_data(self.open_handle(), &data))
        return <uintptr_t>data

    def size(self):
        """The size that the exporter asked for."""
        cdef size_t size
        _check(c.imported_block_size(self.open_handle(), &size))
        return size

    def device(self):
        cdef Device device = Device.__new__(Device)
        _check(c.imported_block_device(self.open_handle(), &device.handle))
        return device

    def record_use(self, Queue queue not None):
        """From now on, closing first blocks until the work that `queue` holds by then is done."""
        _check(c.imported_block_record_use(self.open_handle(), queue.handle))
        if queue not in self.users:
            self.users.append(queue)

    def reset(self):
        """Closes it. If Ctrl-C ends the wait for its queues, it stays open."""
        # The library's own wait cannot be interrupted, so this leaves it nothing to wait for.
        for queue in tuple(self.users):
            try:
                queue.synchronize()
            except Error:
                pass  # It is capturing, or has failed. The release deals with both.
        cdef c.imported_block_t* handle = self.handle
        self.handle = NULL
        with nogil:
            c.imported_block_release(handle)
        self.users.clear()
