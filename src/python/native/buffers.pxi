# A block with a shape, which other libraries take through DLPack.

cdef extern from "src/python/native/dlpack_export.h":
    ctypedef enum DLDeviceType:
        kDLCPU, kDLCUDA, kDLCUDAManaged

    enum:
        kDLInt, kDLUInt, kDLFloat, kDLBfloat, kDLComplex, kDLBool

    ctypedef struct DLDevice:
        DLDeviceType device_type
        int32_t device_id

    ctypedef struct DLDataType:
        uint8_t code, bits
        unsigned short lanes

    ctypedef struct DLTensor:
        DLDevice device
        DLDataType dtype
        int32_t ndim
        int64_t* shape
        uint64_t byte_offset

    ctypedef struct BlockShare

    BlockShare* block_share_create(c.pool_t*, void*, c.queue_t*)
    void block_share_release(BlockShare*) nogil
    object block_share_export(BlockShare*, DLTensor, bint, bint)


cdef enum:
    MAX_DIMENSIONS = 64
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2

# The type code and the bits.
cdef dict _dtypes = {
    **{f"int{bits}": (kDLInt, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (kDLUInt, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (kDLFloat, bits) for bits in (16, 32, 64)},
    "bfloat16": (kDLBfloat, 16),
    "complex64": (kDLComplex, 64),
    "complex128": (kDLComplex, 128),
    "bool": (kDLBool, 8),
}


@cython.final
@cython.internal
cdef class SharedBlock:
    """Python's share in a block. Each capsule has another."""

    cdef BlockShare* share
    cdef void* data
    cdef Pool pool
    cdef Queue queue

    def __dealloc__(self):
        with nogil:
            block_share_release(self.share)


cdef SharedBlock _share_new_block(
    Pool pool, size_t size, Queue queue, size_t alignment, bint is_for_host
):
    cdef SharedBlock block = SharedBlock.__new__(SharedBlock)
    cdef c.queue_t* handle = _handle_of(queue)
    block.pool, block.queue = pool, queue
    if is_for_host and queue.device() != pool.device():
        # Only the library knows whether that queue could free the block.
        _check(pool.give_back(pool.take(1, handle, c.DEFAULT_ALIGNMENT, True), handle))
    block.data = pool.take(size, NULL if is_for_host else handle, alignment, True)
    block.share = block_share_create(pool.handle, block.data, handle)
    if block.share == NULL:
        raise MemoryError
    return block


cdef str _name_of_dtype(dtype):
    name = dtype if type(dtype) is str else str(getattr(dtype, "__name__", dtype))
    if name not in _dtypes:
        name = name.removeprefix("torch.")
    if name not in _dtypes:
        raise _invalid(f"the dtype {dtype!r} is not one of {', '.join(_dtypes)}")
    return name


cdef tuple _checked_shape(given):
    if type(given) is not tuple and (type(given) is int or not isinstance(given, Sequence)):
        given = (given,)
    shape = tuple([PyNumber_Index(length) for length in given])
    if len(shape) > MAX_DIMENSIONS:
        raise _invalid(f"a shape has at most {MAX_DIMENSIONS} dimensions")
    span = 1
    for length in shape:
        span *= length or 1
        if not 0 < span < 1 << 59:
            raise _invalid(f"the shape {shape} is negative or too large")
    return shape


cdef class Buffer(Handle):
    """Buffer(shape, queue, *, dtype="uint8", pool=None, alignment=256)\n--\n
    Owns one block, in C order, and frees it on its queue once no library holds it.

    `dtype` is a name such as "float32", or NumPy's or PyTorch's type. Without `pool` it takes the
    default pool of the queue's device.
    """

    cdef readonly tuple shape
    cdef readonly str dtype
    cdef size_t byte_count, alignment
    cdef SharedBlock block

    def __init__(
        self,
        shape,
        Queue queue not None,
        *,
        dtype="uint8",
        Pool pool=None,
        alignment=default_alignment,
    ):
        self.describe(shape, queue, dtype, alignment)
        if pool is None:
            pool = queue.device().default_pool_of(c.DEVICE_MEMORY)
        self.block = _share_new_block(pool, self.byte_count, queue, self.alignment, False)

    @classmethod
    def for_host(
        cls,
        shape,
        Queue queue not None,
        *,
        dtype="uint8",
        Pool pool not None,
        alignment=default_alignment,
    ):
        """From Pool.allocate_sync, and freed on `queue`.

        If the host can touch the pool's kind of memory, it may write to the block at once.
        """
        cdef Buffer buffer = cls.__new__(cls)
        buffer.describe(shape, queue, dtype, alignment)
        buffer.block = _share_new_block(pool, buffer.byte_count, queue, buffer.alignment, True)
        return buffer

    cdef int describe(self, shape, Queue queue, dtype, alignment) except -1:
        """Checks the arguments, and sets all but the block."""
        self.block = None
        self.dtype = _name_of_dtype(dtype)
        self.shape = _checked_shape(shape)
        self.alignment = _to_size(alignment)
        self.byte_count = <size_t>_dtypes[self.dtype][1] // 8
        for length in self.shape:
            self.byte_count *= <size_t>length
        if queue.native() == PER_THREAD_STREAM and queue.device().backend_value() == c.CUDA:
            raise _invalid("any thread may free a Buffer, so it cannot use the per-thread stream")
        return 0

    cdef SharedBlock live_block(self):
        if self.block is None:
            raise Error(ErrorCode.invalid_pointer, "the buffer has been reset")
        return self.block

    def data(self):
        """The address, for work on the buffer's queue."""
        return <uintptr_t>self.live_block().data

    def size(self):
        """In bytes."""
        return self.byte_count

    def record_use(self, Queue queue not None):
        """See Pool.record_use."""
        cdef SharedBlock block = self.live_block()
        block.pool.record_use(<uintptr_t>block.data, queue)

    def reset(self):
        """Lets go of the block now. Arrays that were made from it keep it."""
        self.block = None

    def __dlpack_device__(self):
        pool = self.live_block().pool
        device, kind = pool.device(), pool.kind()
        backend = device.backend()
        is_host_visible = backend is Backend.level_zero and kind is not MemoryKind.device
        if backend not in (Backend.cuda, Backend.host) and not is_host_visible:
            raise BufferError(f"DLPack cannot describe {kind.name} memory of {backend.name}")
        # Pinned memory goes as ordinary memory, which every consumer takes.
        if backend is not Backend.cuda or kind in (MemoryKind.host, MemoryKind.write_combined):
            return <int>kDLCPU, 0
        return <int>(kDLCUDA if kind is MemoryKind.device else kDLCUDAManaged), device.ordinal()

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """A capsule, whose consumer sees the work that the buffer's queue holds now."""
        cdef SharedBlock original = self.live_block()
        cdef SharedBlock block = original
        place = self.__dlpack_device__()
        cdef DLTensor tensor
        tensor.device = DLDevice(<DLDeviceType><int>place[0], place[1])
        cdef DLDeviceType where = tensor.device.device_type
        if dl_device is not None and tuple(dl_device) != place:
            raise BufferError(f"the buffer is on DLPack device {place}, not {tuple(dl_device)}")
        if stream is not None and stream != -1 and (where == kDLCPU or stream < 0):
            raise BufferError(f"{stream} is no stream of DLPack device {place}")
        if copy:
            block = _share_new_block(
                original.pool, self.byte_count, original.queue, self.alignment, False
            )
            block.queue.copy(<uintptr_t>block.data, <uintptr_t>original.data, self.byte_count)
        cdef Device device = block.queue.device()
        if where == kDLCPU or (where == kDLCUDAManaged and stream is None):
            block.queue.synchronize()
        elif stream != -1:
            Queue.wrap(device, stream or LEGACY_STREAM).wait(block.queue)
        if device.backend_value() == c.CUDA:
            # The consumer may go on to any stream, and destroy the one that it named.
            block.pool.record_use(<uintptr_t>block.data, whole_device(device.ordinal()))

        cdef int64_t lengths[MAX_DIMENSIONS]
        for axis, length in enumerate(self.shape):
            lengths[axis] = length
        code, bits = _dtypes[self.dtype]
        tensor.dtype = DLDataType(code, bits, 1)
        tensor.ndim, tensor.shape, tensor.byte_offset = len(self.shape), lengths, 0
        is_versioned = max_version is not None and max_version[0] >= 1
        return block_share_export(block.share, tensor, is_versioned, bool(copy))
