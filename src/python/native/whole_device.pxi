# Frees on CUDA for which no stream is known, and which therefore await the whole device.

cdef dict _whole_devices = {}
cdef dict _default_pools = {}
cdef object _DEVICE = MemoryKind.device
cdef object _PINNED = MemoryKind.host


cpdef Queue whole_device(ordinal):
    """A free cannot reach another thread's default stream, so a use by it awaits every stream."""
    if ordinal not in _whole_devices:
        _whole_devices[ordinal] = Queue.wrap(Device(Backend.cuda, ordinal), PER_THREAD_STREAM)
    return _whole_devices[ordinal]


cpdef Pool cuda_pool(ordinal, kind=MemoryKind.device):
    """The default pool. It also counts the device among those whose work may use pinned blocks."""
    key = ordinal, <uintptr_t><void*>kind  # An enum's own hash is Python code.
    pool = _default_pools.get(key)
    if pool is None:
        pool = _default_pools[key] = whole_device(ordinal).device().default_pool(kind)
    return pool


def await_frees(ordinal):
    """As cudaFree does, where a pool would give up after `max_wait`."""
    try:
        whole_device(ordinal).device().synchronize()
    except Error as error:
        if error.code is not ErrorCode.invalid_argument:  # A capture is announced.
            raise


cdef int _free_after_all_work(Pool pool, void* block, list devices) except -1:
    cdef Queue device
    for device in devices:
        with nogil:
            _check(c.pool_record_use(pool.handle, block, device.handle))
    return _check(pool.give_back(block, NULL))


cdef object _is_finalizing = sys.is_finalizing


@cython.final
@cython.no_gc
cdef class AnyStreamBlock(Handle):
    """A block with no work pending, which any stream may still be using when it is dropped."""

    cdef readonly uintptr_t ptr
    cdef readonly size_t size
    cdef Pool pool
    cdef Queue device  # None for pinned memory, which every device in use may reach.
    cdef int fork_count

    def __cinit__(self, size, ordinal, kind):
        self.pool = cuda_pool(ordinal, kind)
        self.device = whole_device(ordinal) if kind is _DEVICE else None
        self.size = _to_size(size)
        self.fork_count = _fork_count
        self.ptr = <uintptr_t>self.pool.take(self.size, NULL, c.DEFAULT_ALIGNMENT, True)

    def __dealloc__(self):
        self.give_back()

    cdef int give_back(self) except -1:
        cdef void* block = <void*>self.ptr
        self.ptr = 0
        if block == NULL or self.fork_count != _fork_count or _is_finalizing():
            return 0
        devices = list(_whole_devices.values()) if self.device is None else [self.device]
        return _free_after_all_work(self.pool, block, devices)

    def free(self):
        self.give_back()


@cython.final
cdef class PeerWatch:
    """Has `arrange` set up a GPU's access to its peers, whenever there is a new pool."""

    cdef object arrange
    cdef uint64_t pools_seen

    def __cinit__(self, arrange):
        self.arrange = arrange

    cpdef int update(self) except -1:
        cdef uint64_t pools = c.pools_opened()
        if pools != self.pools_seen or pools == 0:
            self.arrange()
            self.pools_seen = pools
        return 0
