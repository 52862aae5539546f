# Pools and their budgets.

cdef class Budget(Handle):
    """Budget(limit)\n--\n
    One cap on the reserved bytes of several pools, of any devices.
    """

    cdef c.budget_t* handle

    def __init__(self, limit):
        _check_new(self.handle)
        _check(c.budget_create(_to_size(limit), &self.handle))

    def __dealloc__(self):
        c.budget_release(self.handle)

    def __eq__(self, other):
        if not isinstance(other, Budget):
            return NotImplemented
        cdef c.flag are_equal
        _check(c.budget_equal(self.handle, (<Budget>other).handle, &are_equal))
        return are_equal

    def __hash__(self):
        return hash(Budget)

    def limit(self):
        cdef size_t limit
        _check(c.budget_limit(self.handle, &limit))
        return limit

    def set_limit(self, limit):
        """As Pool.set_limit."""
        cdef size_t size = _to_size(limit)
        with nogil:
            _check(c.budget_set_limit(self.handle, size))

    def reserved_bytes(self):
        """The sum over its pools."""
        cdef size_t size
        with nogil:
            _check(c.budget_reserved_bytes(self.handle, &size))
        return size


cdef class Pool(Handle):
    """Pool(device, knobs="", *, kind="device", budget=None)\n--\n
    A caching pool of one kind of memory. Blocks are their addresses; see Buffer for an owner.

    `knobs`, such as "limit=8G,record=run.csv", override those in STREAMPOOL_CONF. Its reserved
    bytes also count against `budget`.
    """

    cdef c.pool_t* handle

    def __init__(
        self, Device device not None, knobs="", *, kind=MemoryKind.device, Budget budget=None
    ):
        cdef c.kind_t which = _value_of(MemoryKind, kind)
        if not isinstance(knobs, str):
            raise TypeError(f"the knobs are a str, not {knobs!r}; give kind and budget by name")
        encoded = _to_text(knobs)
        cdef const char* text = encoded
        cdef c.budget_t* cap = NULL if budget is None else budget.handle
        _check_new(self.handle)
        with nogil:
            if budget is None:
                _check(c.pool_create(device.handle, which, text, &self.handle))
            else:
                _check(c.pool_create_with_budget(device.handle, which, cap, text, &self.handle))

    def __dealloc__(self):
        with nogil:
            c.pool_release(self.handle)

    def __eq__(self, other):
        if not isinstance(other, Pool):
            return NotImplemented
        cdef c.flag are_equal
        _check(c.pool_equal(self.handle, (<Pool>other).handle, &are_equal))
        return are_equal

    def __hash__(self):
        return hash(Pool)

    def __repr__(self):
        return f"<Pool of {self.kind().name} memory on {self.device()!r}>"

    # In the next two, a null queue stands for the synchronous call. Warm calls keep the GIL, since
    # another thread could keep it for milliseconds. Any other call may have to wait for that one.

    cdef void* take(
        self, size_t size, c.queue_t* queue, size_t alignment, bint raises_for_handler
    ) except? NULL:
        cdef void* block = NULL
        if self.handle != NULL and queue != NULL:
            block = c.try_allocate(self.handle, size, queue, alignment)
            if block != NULL:
                return block
        cdef Call call
        _enter(&call, True)
        call.raises_for_handler = raises_for_handler
        with nogil:
            if queue == NULL:
                status = c.pool_allocate_sync(self.handle, size, alignment, &block)
            else:
                status = c.pool_allocate(self.handle, size, queue, alignment, &block)
        if call.error != NULL:
            self.give_back(block, queue)
        _leave(&call)
        _check(status)
        return block

    cdef c.status give_back(self, void* block, c.queue_t* queue) noexcept:
        if self.handle != NULL and queue != NULL and c.try_deallocate(self.handle, block, queue):
            return c.SUCCESS
        with nogil:
            if queue == NULL:
                return c.pool_deallocate_sync(self.handle, block)
            return c.pool_deallocate(self.handle, block, queue)

    cdef object take_address(self, size, c.queue_t* queue, alignment):
        cdef void* block = self.take(_to_size(size), queue, _to_size(alignment), True)
        try:
            # Python would raise for a pending signal before the caller has the address.
            PyErr_CheckSignals()
            address, block = <uintptr_t>block, NULL
        finally:
            if block != NULL:
                self.give_back(block, queue)
        return address

    cdef SnapshotHandle take_snapshot(self, c.detail_t detail):
        cdef SnapshotHandle snapshot = SnapshotHandle.__new__(SnapshotHandle)
        with nogil:
            _check(c.pool_snapshot(self.handle, detail, &snapshot.handle))
        return snapshot

    cdef uint64_t number(self) except? 0:
        cdef SnapshotHandle snapshot = self.take_snapshot(c.COUNTS)
        cdef c.snapshot_info_t info
        info.struct_size = sizeof(info)
        _check(c.snapshot_info(snapshot.handle, &info))
        return info.pool

    def device(self):
        cdef Device device = Device.__new__(Device)
        _check(c.pool_device(self.handle, &device.handle))
        return device

    def kind(self):
        cdef c.kind_t kind
        _check(c.pool_kind(self.handle, &kind))
        return MemoryKind(kind)

    @cython.binding(False)
    @cython.embedsignature(True)
    def allocate(self, size, Queue queue not None, alignment=256):
        """A block for work enqueued on `queue` from now on; 0 for size 0."""
        return self.take_address(size, _handle_of(queue), alignment)

    @cython.binding(False)
    @cython.embedsignature(True)
    def allocate_sync(self, size, alignment=256):
        """A block on which no earlier work is pending, for the host and every queue at once."""
        return self.take_address(size, NULL, alignment)

    @cython.binding(False)
    @cython.embedsignature(True)
    def deallocate(self, block, Queue queue not None):
        """The block is dead once the work that `queue` holds now is done."""
        _check(self.give_back(_to_address(block), _handle_of(queue)))

    @cython.binding(False)
    @cython.embedsignature(True)
    def deallocate_sync(self, block):
        """Frees with no queue, and never waits for the device.

        The memory is reused after the work that the Queue that allocated it, and each one given to
        `record_use`, holds now. All other work on the block must be done, as must that of a raw or
        per-thread stream that allocated it.
        """
        _check(self.give_back(_to_address(block), NULL))

    def record_use(self, block, Queue queue not None):
        """`queue` uses the block too: its free also waits for the work that it holds by then."""
        cdef void* address = _to_address(block)
        with nogil:
            _check(c.pool_record_use(self.handle, address, queue.handle))

    def set_tag(self, block, tag):
        """Names a live block in snapshots, traces and out-of-memory messages."""
        cdef void* address = _to_address(block)
        encoded = _to_text(tag)
        cdef const char* text = encoded
        with nogil:
            _check(c.pool_set_tag(self.handle, address, text))

    def trim(self):
        """Gives idle memory back to the driver, and returns how much. Pending memory stays.

        On CUDA, only mapped memory goes back without a wait for the device.
        """
        cdef size_t released
        with nogil:
            _check(c.pool_trim(self.handle, &released))
        return released

    def trim_to(self, reserved_bytes):
        """The same, but stops once no more than `reserved_bytes` are reserved."""
        cdef size_t kept = _to_size(reserved_bytes)
        cdef size_t released
        with nogil:
            _check(c.pool_trim_to(self.handle, kept, &released))
        return released

    def limit(self):
        """The cap on reserved bytes, or `no_limit`."""
        cdef size_t limit
        _check(c.pool_limit(self.handle, &limit))
        return limit

    def set_limit(self, limit):
        """The pool never grows past `limit` from now on. It may wait for the device, as `trim` may.

        Memory above it goes back now if idle, or at the first Queue.synchronize that finds it so.
        """
        cdef size_t size = _to_size(limit)
        with nogil:
            _check(c.pool_set_limit(self.handle, size))

    def release_threshold(self):
        """Idle memory above so many reserved bytes goes back at each Queue.synchronize."""
        cdef size_t threshold
        _check(c.pool_release_threshold(self.handle, &threshold))
        return threshold

    def set_release_threshold(self, threshold):
        cdef size_t size = _to_size(threshold)
        with nogil:
            _check(c.pool_set_release_threshold(self.handle, size))

    def max_pending(self):
        """How much freed memory may await other queues before a queue waits for some of it.

        None is the knob's `auto`, and `no_limit` is its `none`.
        """
        cdef size_t size
        cdef c.flag is_set
        _check(c.pool_max_pending(self.handle, &size, &is_set))
        return size if is_set else None

    def set_max_pending(self, size):
        cdef bint is_set = size is not None
        cdef size_t bound = _to_size(size) if is_set else 0
        with nogil:
            _check(c.pool_set_max_pending(self.handle, bound, is_set))

    def set_out_of_memory_handler(self, handler):
        """`handler` is called, with the size asked for, by an allocation that is about to fail.

        It may free blocks, and returns true for another try. It is kept, with all that it refers
        to, until another replaces it or None removes it.
        """
        if handler is not None and not callable(handler):
            raise TypeError(f"expected a function or None, not {type(handler).__name__}")
        cdef uintptr_t number = self.number()
        cdef c.handler_t callback = NULL
        if handler is not None:
            callback = _call_handler
        with nogil:
            _check(c.pool_set_out_of_memory_handler(self.handle, callback, <void*>number))
        if handler is None:
            _handlers.pop(number, None)
        else:
            _handlers[number] = handler

    def pause(self, mode=PauseMode.keep):
        """Waits for the device, and gives all the pool's memory back. Blocks keep their addresses.

        They may be freed, but nothing may touch one or allocate until `resume`.
        """
        cdef c.pause_mode_t which = _value_of(PauseMode, mode)
        cdef Call call
        _enter(&call, (<Device>self.device()).backend_value() != c.SIM)
        with nogil:
            status = c.pool_pause(self.handle, which)
        _leave(&call)
        _check(status)

    def resume(self):
        """Puts memory and contents back. After OutOfMemory the pool is still paused."""
        cdef Call call
        _enter(&call, (<Device>self.device()).backend_value() != c.SIM)
        with nogil:
            status = c.pool_resume(self.handle)
        _leave(&call)
        _check(status)

    def is_paused(self):
        cdef c.flag is_paused
        _check(c.pool_is_paused(self.handle, &is_paused))
        return is_paused

    def paused_bytes(self):
        """What a pause has given back, and `resume` needs at most."""
        cdef size_t size
        _check(c.pool_paused_bytes(self.handle, &size))
        return size

    def host_copy_bytes(self):
        """The host memory for saved contents, which is kept for the next pause."""
        cdef size_t size
        _check(c.pool_host_copy_bytes(self.handle, &size))
        return size

    def release_host_copy(self):
        """Gives that back and returns how much: nothing while it has a paused pool's contents."""
        cdef size_t released
        with nogil:
            _check(c.pool_release_host_copy(self.handle, &released))
        return released

    def set_pause_callbacks(self, before_pause, after_resume):
        """Two functions of no arguments, or None, for what depends on the pages.

        They alternate, so a pause that fails calls both. If `before_pause` raises, there is no
        pause. They are kept, with all that they refer to, until others replace them.
        """
        for callback in (before_pause, after_resume):
            if callback is not None and not callable(callback):
                raise TypeError(f"expected a function or None, not {type(callback).__name__}")
        cdef uintptr_t number = self.number()
        cdef c.pause_callback_t before = NULL
        cdef c.pause_callback_t after = NULL
        if before_pause is not None:
            before = _call_before_pause
        if after_resume is not None:
            after = _call_after_resume
        with nogil:
            _check(c.pool_set_pause_callbacks(self.handle, before, after, <void*>number))
        if before_pause is None and after_resume is None:
            _pause_callbacks.pop(number, None)
        else:
            _pause_callbacks[number] = (before_pause, after_resume)

    def bring_home(self):
        """Moves overflow's blocks to the device, as far as it has room, and returns how much.

        It first waits for the device. Nothing may touch those blocks until it returns.
        """
        cdef size_t moved
        cdef Call call
        _enter(&call, (<Device>self.device()).backend_value() != c.SIM)
        with nogil:
            status = c.pool_bring_home(self.handle, &moved)
        _leave(&call)
        _check(status)
        return moved

    def overflow_stats(self):
        """Of the host pages that the knob `overflow` has taken."""
        cdef c.overflow_stats_t stats
        stats.struct_size = sizeof(stats)
        with nogil:
            _check(c.pool_overflow_stats(self.handle, &stats))
        cdef dict fields = stats
        del fields["struct_size"]
        return OverflowStats(**fields)

    def stats(self):
        """Exact while no other thread uses the pool. It takes time linear in the free blocks."""
        cdef c.pool_stats_t stats
        stats.struct_size = sizeof(stats)
        with nogil:
            _check(c.pool_stats(self.handle, &stats))
        cdef dict fields = stats
        del fields["struct_size"]
        return PoolStats(**fields)

    def snapshot(self, detail=SnapshotDetail.blocks):
        """Holds up the pool's other calls, for a time linear in all its blocks."""
        return read_snapshot(self.take_snapshot(_value_of(SnapshotDetail, detail)))

    def reset_peaks(self):
        """The peaks start again from the current values."""
        with nogil:
            _check(c.pool_reset_peaks(self.handle))


cdef inline c.queue_t* _handle_of(Queue queue) except NULL:
    if queue.handle == NULL:
        raise _invalid("the Queue's __init__ has not been called")
    return queue.handle


def all_pools():
    """Every pool of the process, oldest first. It opens no device."""
    cdef size_t capacity = 0
    cdef size_t count = 16
    cdef c.pool_t** handles
    pools = []
    while count > capacity:
        capacity = count
        # The owners come first, so that no handle is left without one.
        pools = [Pool.__new__(Pool) for _ in range(capacity)]
        room = bytearray(capacity * sizeof(void*))
        handles = <c.pool_t**><char*>room
        with nogil:
            _check(c.all_pools(handles, capacity, &count))
        for index in range(min(count, capacity)):
            (<Pool>pools[index]).handle = handles[index]
    return pools[:count]


def pointer_info(pointer):
    """What holds an address: a live block, a mapping or an import. None for any other address."""
    cdef void* address = _to_address(pointer)
    cdef Device device = Device.__new__(Device)
    cdef Pool pool = Pool.__new__(Pool)
    cdef c.pointer_info_t info
    info.struct_size = sizeof(info)
    with nogil:
        _check(c.pointer_info(address, &info, &device.handle, &pool.handle))
    if info.base == NULL:
        return None
    return PointerInfo(
        kind=MemoryKind(info.kind),
        base=<uintptr_t>info.base,
        size=info.size,
        device=None if device.handle == NULL else device,
        pool=None if pool.handle == NULL else pool,
    )


@atexit.register
def _remove_handlers():
    """Native code may still allocate once the interpreter has gone."""
    for pool in all_pools() if _handlers or _pause_callbacks else []:
        if (<Pool>pool).number() in _pause_callbacks:
            pool.set_pause_callbacks(None, None)
        if (<Pool>pool).number() in _handlers:
            pool.set_out_of_memory_handler(None)
