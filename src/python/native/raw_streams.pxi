# Allocation on CUDA streams that promise nothing, as with cudaMallocAsync.

cdef enum:
    CUDA_INVALID_VALUE = 1
    CUDA_OUT_OF_MEMORY = 2
    CUDA_NOT_SUPPORTED = 801


cdef int _check_cuda(int status) except -1:
    if status == 0:
        return 0
    message = _decode(c.last_error())
    if status == CUDA_OUT_OF_MEMORY:
        raise OutOfMemory(message)
    if status == CUDA_INVALID_VALUE:
        raise _invalid(message)
    code = ErrorCode.unsupported if status == CUDA_NOT_SUPPORTED else ErrorCode.driver
    raise Error(code, message)


cdef c.stream_t* _to_stream(stream) except? NULL:
    """Of any object with the CUDA stream protocol."""
    return <c.stream_t*>_to_address(int(stream.__cuda_stream__()[1]))


cdef int _free_on_stream(void* block, c.stream_t* stream) except -1:
    with nogil:
        status = c.cuda_free_async(block, stream)
    return _check_cuda(status)


@cython.final
cdef class StreamAllocator:
    """One pool's blocks, on any stream of its device."""

    cdef Pool pool  # The stand-in lasts as long as this handle.
    cdef c.mem_pool_t* stand_in

    def __cinit__(self, Pool pool not None):
        self.pool = pool
        _check_cuda(c.cuda_mem_pool(&self.stand_in, pool.handle))

    cdef void* take(self, size_t size, c.stream_t* stream) except? NULL:
        cdef void* block = NULL
        cdef Call call
        _enter(&call, True)
        call.raises_for_handler = False
        with nogil:
            status = c.cuda_malloc_from_pool_async(&block, size, self.stand_in, stream)
            if call.error != NULL and status == 0:
                c.cuda_free_async(block, stream)
        _leave(&call)
        _check_cuda(status)
        return block


# These two are methods of a memory resource of cuda.core's.

def allocate_buffer(resource, size, *, stream):
    """A Buffer, for work on `stream` from now on."""
    cdef StreamAllocator allocator = <StreamAllocator?>resource._allocator
    cdef c.stream_t* native = _to_stream(stream)
    cdef void* block = allocator.take(_to_size(size), native)
    try:
        return resource._from_handle(<uintptr_t>block, size, resource, stream=stream)
    except BaseException:
        _free_on_stream(block, native)
        raise


def deallocate_buffer(resource, ptr, size, *, stream):
    """The block is dead once the work that `stream` holds now is done."""
    _free_on_stream(_to_address(int(ptr)), _to_stream(stream))


@cython.final
cdef class RmmCallbacks:
    """For one device, which they open at the first allocation."""

    cdef int ordinal
    cdef PeerWatch peers
    cdef StreamAllocator allocator
    cdef int fork_count

    def __cinit__(self, int ordinal, PeerWatch peers not None):
        self.ordinal, self.peers = ordinal, peers

    @cython.binding(False)
    @cython.embedsignature(True)
    def allocate(self, size, stream):
        try:
            self.peers.update()
            if self.allocator is None:
                self.allocator = StreamAllocator(cuda_pool(self.ordinal))
                self.fork_count = _fork_count
            return <uintptr_t>self.allocator.take(_to_size(size), _to_stream(stream))
        except KeyboardInterrupt as interrupt:
            _raise_later(interrupt)  # RMM would make a RuntimeError of it.
            raise

    @cython.binding(False)
    @cython.embedsignature(True)
    def deallocate(self, block, size, stream):
        if self.fork_count == _fork_count and not _is_finalizing():
            _free_on_stream(_to_address(block), _to_stream(stream))
