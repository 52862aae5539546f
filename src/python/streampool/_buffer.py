"""A block with a shape, which other libraries take through DLPack."""

import ctypes
import math
import operator
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_bool, c_int32, c_int64, c_uint8, c_void_p
from typing import Any

from streampool._cuda import LEGACY_STREAM, PER_THREAD_STREAM, whole_device
from streampool._enums import Backend, MemoryKind
from streampool._errors import Error, ErrorCode
from streampool._files import library_path
from streampool._objects import Pool, Queue, default_alignment

# DLPack's device types.
_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13
_MAX_DIMENSIONS = 64

# DLPack's type codes, and the bits.
_DTYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
}

# src/python/dlpack.cpp
_native = ctypes.PyDLL(str(library_path().with_name("libstreampool_dlpack.so")))
_native.streampool_dlpack_own.argtypes = [c_void_p, c_void_p, c_void_p]
_native.streampool_dlpack_own.restype = c_void_p
_native.streampool_dlpack_drop.argtypes = [c_void_p]
_native.streampool_dlpack_drop.restype = None
_native.streampool_dlpack_export.argtypes = [
    *(c_void_p, c_int32, c_int32, c_uint8, c_uint8, POINTER(c_int64), c_int32, c_bool, c_bool)
]
_native.streampool_dlpack_export.restype = ctypes.py_object


def _invalid(message: str) -> Error:
    return Error(ErrorCode.invalid_argument, message)


class _Block:
    """Python's share in a block. Each capsule has another, and the last one frees it."""

    share = None

    def __init__(
        self, pool: Pool, size: int, queue: Queue, alignment: int, *, for_host: bool = False
    ) -> None:
        self.pool, self.queue = pool, queue
        if for_host:
            if queue.device() != pool.device():
                # Only the library knows whether that queue could free the block.
                pool.deallocate(pool.allocate(1, queue), queue)
            self.data = pool.allocate_sync(size, alignment)
        else:
            self.data = pool.allocate(size, queue, alignment)
        self.share = _native.streampool_dlpack_own(pool._handle, self.data, queue._handle)

    def __del__(self, drop: Callable[..., Any] = _native.streampool_dlpack_drop) -> None:
        drop(self.share)


class Buffer:
    """Owns one block, in C order, and frees it on its queue once no library holds it.

    `dtype` is a name such as "float32", or NumPy's or PyTorch's type. Without `pool` it takes the
    default pool of the queue's device.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        queue: Queue,
        *,
        dtype: object = "uint8",
        pool: Pool | None = None,
        alignment: int = default_alignment,
    ) -> None:
        self._describe(shape, queue, dtype, alignment)
        pool = queue.device().default_pool() if pool is None else pool
        Pool._handle_of(pool)
        self._block: _Block | None = _Block(pool, self._size, queue, alignment)

    @classmethod
    def for_host(
        cls,
        shape: int | Sequence[int],
        queue: Queue,
        *,
        dtype: object = "uint8",
        pool: Pool,
        alignment: int = default_alignment,
    ) -> "Buffer":
        """From Pool.allocate_sync, and freed on `queue`.

        If the host can touch the pool's kind of memory, it may write to the block at once.
        """
        Pool._handle_of(pool)
        buffer = cls.__new__(cls)
        buffer._describe(shape, queue, dtype, alignment)
        buffer._block = _Block(pool, buffer._size, queue, alignment, for_host=True)
        return buffer

    def _describe(
        self, shape: int | Sequence[int], queue: Queue, dtype: object, alignment: int
    ) -> None:
        """Checks the arguments, and sets all but the block."""
        self._dtype = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
        if self._dtype not in _DTYPES:
            raise _invalid(f"the dtype {dtype!r} is not one of {', '.join(_DTYPES)}")
        self._shape = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        if len(self._shape) > _MAX_DIMENSIONS:
            raise _invalid(f"a shape has at most {_MAX_DIMENSIONS} dimensions")
        if min(self._shape, default=0) < 0 or math.prod(filter(None, self._shape)) >= 2**59:
            raise _invalid(f"the shape {self._shape} is negative or too large")
        self._size = math.prod(self._shape) * _DTYPES[self._dtype][1] // 8
        self._alignment = alignment
        Queue._handle_of(queue)
        if queue.device().backend() is Backend.cuda and queue.native() == PER_THREAD_STREAM:
            raise _invalid("any thread may free a Buffer, so it cannot use the per-thread stream")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        return self._dtype

    def data(self) -> int:
        """The address, for work on the buffer's queue."""
        return self._live_block().data

    def size(self) -> int:
        """In bytes."""
        return self._size

    def record_use(self, queue: Queue) -> None:
        """See Pool.record_use."""
        block = self._live_block()
        block.pool.record_use(block.data, queue)

    def reset(self) -> None:
        """Lets go of the block now. Arrays that were made from it keep it."""
        self._block = None

    def __dlpack_device__(self) -> tuple[int, int]:
        pool = self._live_block().pool
        device, kind = pool.device(), pool.kind()
        backend = device.backend()
        is_host_visible = backend is Backend.level_zero and kind is not MemoryKind.device
        if backend not in (Backend.cuda, Backend.host) and not is_host_visible:
            raise BufferError(f"DLPack cannot describe {kind.name} memory of {backend.name}")
        # Pinned memory goes as ordinary memory, which every consumer takes.
        if backend is not Backend.cuda or kind in (MemoryKind.host, MemoryKind.write_combined):
            return _CPU, 0
        return _CUDA if kind is MemoryKind.device else _CUDA_MANAGED, device.ordinal()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule, whose consumer sees the work that the buffer's queue holds now."""
        block, place = self._live_block(), self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != place:
            raise BufferError(f"the buffer is on DLPack device {place}, not {tuple(dl_device)}")
        if stream is not None and stream != -1 and (place[0] == _CPU or stream < 0):
            raise BufferError(f"{stream} is no stream of DLPack device {place}")
        if copy:
            original, block = block, _Block(block.pool, self._size, block.queue, self._alignment)
            block.queue.copy(block.data, original.data, self._size)
        device = block.queue.device()
        if place[0] == _CPU or (place[0] == _CUDA_MANAGED and stream is None):
            block.queue.synchronize()
        elif stream != -1:
            Queue.wrap(device, stream or LEGACY_STREAM).wait(block.queue)
        if device.backend() is Backend.cuda:
            # The consumer may go on to any stream, and destroy the one that it named.
            block.pool.record_use(block.data, whole_device(device.ordinal()))
        shape = (c_int64 * len(self._shape))(*self._shape)
        is_versioned = max_version is not None and max_version[0] >= 1
        return _native.streampool_dlpack_export(
            block.share, *place, *_DTYPES[self._dtype], shape, len(shape), is_versioned, bool(copy)
        )

    def __reduce__(self) -> Any:
        raise TypeError("a Buffer cannot be copied or sent to another process")

    def _live_block(self) -> _Block:
        block = self._block
        if block is None:
            raise Error(ErrorCode.invalid_pointer, "the buffer has been reset")
        return block
