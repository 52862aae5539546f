# What CuPy calls for each array. All that is rare is left to `policy`, in _cupy_arrays.py.

cdef enum:
    # What CuPy's own pool gives, and textures need.
    CUPY_ALIGNMENT = 512

ctypedef int (*GetContext)(void**) noexcept nogil
ctypedef int (*GetProcAddress)(const char*, void**, int, uint64_t, void*) noexcept nogil


cdef GetContext _find_get_context() except NULL:
    cdef void* driver = dlopen("libcuda.so.1", RTLD_NOW)
    cdef void* function = NULL
    cdef GetProcAddress look_up = <GetProcAddress>dlsym(driver, "cuGetProcAddress_v2")
    if look_up == NULL or look_up("cuCtxGetCurrent", &function, 12000, 0, NULL) != 0:
        raise Error(ErrorCode.unavailable, "the CUDA driver lacks cuCtxGetCurrent")
    return <GetContext>function


@cython.final
cdef class CupyDevice:
    """A GPU, as CuPy's allocator knows it."""

    cdef readonly int ordinal
    cdef readonly Pool pool
    cdef readonly size_t used_bytes
    # All that CuPy has ever allocated. Up to `next_check` of that, its limit needs no look.
    cdef readonly size_t turnover
    cdef public size_t next_check
    cdef PeerWatch peers
    cdef void* context

    def __cinit__(self, ordinal, PeerWatch peers not None):
        self.ordinal, self.peers = ordinal, peers
        self.next_check = c.NO_LIMIT
        self.pool = cuda_pool(ordinal)
        self.context = _to_address(self.pool.device().native())


@cython.final
cdef class CupyLane:
    """One stream of one device. With an `owner`, its queue goes when that does."""

    cdef CupyDevice device
    cdef readonly Queue queue
    cdef object weak_owner

    def __cinit__(self, CupyDevice device not None, Queue queue not None, owner):
        self.device, self.queue = device, queue
        self.weak_owner = None if owner is None else weakref.ref(owner, self._close)

    def _close(self, weak_owner):
        self.queue = self.weak_owner = None


@cython.final
@cython.no_gc
cdef class CupyBlock:
    """It stays with the stream that allocated it, until the whole device is past it."""

    cdef readonly uintptr_t ptr
    cdef readonly size_t size
    cdef CupyAllocator allocator
    cdef CupyLane lane

    def __dealloc__(self):
        if self.ptr == 0:
            return
        cdef bint has_hooks = self.allocator.has_hooks()
        if has_hooks:
            self.tell_hooks("free_preprocess")
        self.give_back()
        if has_hooks:
            self.tell_hooks("free_postprocess")

    cdef int tell_hooks(self, str event) except -1:
        # A dying object must not be passed on, so they get its id.
        identity = <uintptr_t><void*>self
        try:
            self.allocator.policy.tell_of_free(
                event, self.lane.device.ordinal, self.size, self.ptr, identity
            )
        except BaseException as error:
            _raise_later(error)
        return 0

    cdef int give_back(self) except -1:
        cdef void* block = <void*>self.ptr
        cdef CupyLane lane = self.lane
        cdef CupyDevice device = lane.device
        cdef Queue queue = lane.queue
        device.used_bytes -= self.size
        # A warm free does not touch the stream.
        if queue is not None and c.try_deallocate(device.pool.handle, block, queue.handle):
            return 0
        if _is_finalizing():
            return 0
        if queue is None:
            return _free_after_all_work(device.pool, block, [whole_device(device.ordinal)])
        cdef bint can_reach = True
        if lane.weak_owner is not None:
            stream = lane.weak_owner()  # It stays until the free is over.
            can_reach = stream is not None
        elif queue.native() > PER_THREAD_STREAM:
            # Another library may have destroyed a stream that CuPy merely wraps.
            stream = self.allocator.get_current_stream(device.ordinal)
            can_reach = getattr(stream, "_streampool_lanes", {}).get(device.ordinal) is lane
        if not can_reach or device.pool.give_back(block, queue.handle) != c.SUCCESS:
            device.pool.give_back(block, NULL)
        return 0


@cython.final
cdef class CupyAllocator:
    # Until then, nothing asks each thread whether it has any.
    cdef public bint has_seen_hooks
    cdef object policy, get_device, set_device, get_current_stream, thread_has_hooks
    cdef object pinned_pointer_class
    cdef PointerMaker pointers
    # CuPy's own call gives up the GIL.
    cdef GetContext get_context
    # Those of the last call, which the next is likely to have too.
    cdef CupyDevice device
    cdef CupyLane lane
    cdef void* stream
    cdef object weak_stream

    def __cinit__(self, cuda, policy):
        self.policy = policy
        self.get_device, self.set_device = cuda.runtime.getDevice, cuda.runtime.setDevice
        self.get_current_stream = cuda.get_current_stream
        self.thread_has_hooks = cuda.memory_hook._has_memory_hooks
        self.has_seen_hooks = self.thread_has_hooks()
        self.pointers = PointerMaker(cuda)
        self.pinned_pointer_class = cuda.PinnedMemoryPointer

    cdef bint has_hooks(self) except -1:
        return self.has_seen_hooks and not _is_finalizing() and self.thread_has_hooks()

    cdef CupyDevice current_device(self):
        """None if another context than its primary one is current."""
        cdef void* context = NULL
        if self.device is not None:
            self.get_context(&context)
            if context == self.device.context:
                return self.device
        cdef CupyDevice device = self.policy.device_of(self.get_device())
        if self.get_context == NULL:
            self.get_context = _find_get_context()
        self.get_context(&context)
        if context == NULL:
            # As cudaMalloc would. Until a thread has a context, each call of the runtime is slow.
            self.set_device(device.ordinal)
        elif context != device.context:
            return None
        self.device = device
        return device

    cdef CupyLane lane_of(self, CupyDevice device, stream):
        cdef CupyLane lane = self.lane
        if self.stream == <void*>stream and lane.device is device and lane.queue is not None:
            return lane
        lane = self.policy.lane_of(stream, device)
        if lane.queue.native() != PER_THREAD_STREAM:
            weak_stream = weakref.ref(stream, self._forget_stream)
            # In this order, since to let go of a lane may let another thread in.
            earlier = self.lane
            self.stream, self.weak_stream, self.lane = <void*>stream, weak_stream, lane
            del earlier
        return lane

    def _forget_stream(self, weak_stream):
        self.stream = NULL

    cdef CupyBlock take_on(self, CupyLane lane, size_t size, bint is_warm):
        """None if it has to be warm, and is not."""
        cdef Pool pool = lane.device.pool
        cdef Queue queue = lane.queue
        cdef CupyBlock block = CupyBlock.__new__(CupyBlock)
        block.allocator, block.lane, block.size = self, lane, size
        if is_warm:
            block.ptr = <uintptr_t>c.try_allocate(pool.handle, size, queue.handle, CUPY_ALIGNMENT)
            if block.ptr == 0:
                return None
        else:
            block.ptr = <uintptr_t>pool.take(size, queue.handle, CUPY_ALIGNMENT, False)
        lane.device.used_bytes += size
        lane.device.turnover += size
        return block

    def take(self, size_t size, CupyDevice device not None, stream):
        """One try, for a size that is rounded already."""
        return self.take_on(self.lane_of(device, stream), size, False)

    @cython.binding(False)
    @cython.embedsignature(True)
    def malloc(self, size_t size):
        """A MemoryPointer, for work on the current stream."""
        cdef CupyDevice device = self.current_device()
        if device is None:
            return self.policy.allocate_elsewhere(size)
        device.peers.update()
        cdef size_t rounded = max(size, size + -size % CUPY_ALIGNMENT)
        ordinal = <object>device.ordinal
        # Cython's own call would make a tuple.
        stream = PyObject_CallFunctionObjArgs(self.get_current_stream, <PyObject*>ordinal, NULL)
        cdef CupyBlock block
        cdef CupyLane lane
        if device.turnover + rounded > device.next_check or self.has_hooks():
            block = self.policy.take(size, rounded, device, stream)
        else:
            lane = self.lane_of(device, stream)
            block = self.take_on(lane, rounded, True)
            if block is None:
                try:
                    block = self.take_on(lane, rounded, False)
                except (Error, OutOfMemory) as failure:
                    block = self.policy.recover(failure, rounded, device, stream)
        return self.pointers.make(block.ptr, rounded, block, device.ordinal)

    @cython.binding(False)
    @cython.embedsignature(True)
    def malloc_pinned(self, size):
        """A PinnedMemoryPointer."""
        try:
            block = AnyStreamBlock(size, self.get_device(), _PINNED)
        except OutOfMemory as failure:
            raise self.policy.pinned_failure(failure) from None
        return self.pinned_pointer_class(block, 0)
