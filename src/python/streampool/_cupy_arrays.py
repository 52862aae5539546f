"""The memory of CuPy's arrays. The extension serves each one, and comes here for what is rare."""

import functools
import gc
import threading
from typing import Any

import cupy
from cupy.cuda import runtime

from streampool import _cupy_hooks, _cupy_pools
from streampool._errors import Error, OutOfMemory
from streampool._native import CupyAllocator, CupyBlock, CupyDevice, CupyLane, Queue, await_frees

_LEGACY_STREAM = 1
_PER_THREAD_STREAM = 2
_CUDA_OUT_OF_MEMORY = 2
_CUDA_UNKNOWN_ERROR = 999

_this_thread = threading.local()
# By device and handle. Programs wrap another library's stream anew for each use, and its queue has
# to outlast those objects if it is to reuse what it freed.
_external_lanes: dict[tuple[int, int], CupyLane] = {}


class _OutOfMemoryError(cupy.cuda.memory.OutOfMemoryError, OutOfMemory):  # type: ignore[misc]
    def __init__(self, report: str) -> None:
        OutOfMemory.__init__(self, report)

    def __reduce__(self) -> Any:
        return type(self), self.args


class _CudaError(runtime.CUDARuntimeError):  # type: ignore[misc]
    """CuPy's own error for a status, with our account of the cause."""

    def __init__(self, status: int, report: str) -> None:
        super().__init__(status)
        self.args = (f"{self}: {report}",)

    def __reduce__(self) -> Any:
        return RuntimeError, self.args


def _is_capturing(stream: Any) -> bool:
    return bool(stream.ptr > _LEGACY_STREAM and stream.is_capturing())


def _new_lane(stream: Any, device: CupyDevice) -> CupyLane:
    queue = Queue.wrap_for_framework(device.pool.device(), stream.ptr, "cupy")
    if stream.ptr == _PER_THREAD_STREAM:
        return CupyLane(device, queue, None)
    if isinstance(stream, cupy.cuda.Stream) and stream.device_id >= 0:
        return CupyLane(device, queue, stream)
    key = device.ordinal, stream.ptr
    if key not in _external_lanes or _external_lanes[key].queue != queue:
        _external_lanes[key] = CupyLane(device, queue, None)
    return _external_lanes[key]


class _Policy:
    device_of = staticmethod(_cupy_pools.device_of)
    tell_of_free = staticmethod(_cupy_hooks.tell_of_free)
    # The pool sees no work of any other context than the primary one.
    allocate_elsewhere = _cupy_pools.own_pool.malloc

    def lane_of(self, stream: Any, device: CupyDevice) -> CupyLane:
        # One object stands for a default stream of every device, and of every thread.
        holder = _this_thread if stream.ptr == _PER_THREAD_STREAM else stream
        lanes: dict[int, CupyLane] = vars(holder).setdefault("_streampool_lanes", {})
        # A copy of a stream's object has the original's lanes, which close with that.
        if device.ordinal not in lanes or lanes[device.ordinal].queue is None:
            lanes[device.ordinal] = _new_lane(stream, device)
        return lanes[device.ordinal]

    def recover(self, failure: Exception, size: int, device: CupyDevice, stream: Any) -> CupyBlock:
        """Makes room and tries again, or raises the failure under CuPy's name for it."""
        try:
            if isinstance(failure, Error):
                raise failure
            # As CuPy's own pool does. One collection's finalizers may leave garbage for another.
            gc.collect()
            gc.collect()
            # It may have been in use before install().
            _cupy_pools.own_pool.free_all_blocks()
            if not _is_capturing(stream):
                await_frees(device.ordinal)
            return allocator.take(size, device, stream)
        except OutOfMemory as error:
            raise _OutOfMemoryError(str(error)) from None
        except Error as error:
            raise _CudaError(_CUDA_UNKNOWN_ERROR, str(error)) from None

    def take(self, size: int, rounded: int, device: CupyDevice, stream: Any) -> CupyBlock:
        """When the limit needs a look, or with hooks."""
        take = functools.partial(self._take_within_limit, rounded, device, stream)
        if not _cupy_hooks.are_active():
            return take()
        return _cupy_hooks.allocate(take, device.pool, device.ordinal, size, rounded)

    def _take_within_limit(self, size: int, device: CupyDevice, stream: Any) -> CupyBlock:
        limit = _cupy_pools.own_pool.get_limit()
        if limit:
            _cupy_pools.check_limit(size, device, limit)
        try:
            block = allocator.take(size, device, stream)
        except (Error, OutOfMemory) as failure:
            block = self.recover(failure, size, device, stream)
        if limit:
            _cupy_pools.plan_next_check(device, limit, may_trim=not _is_capturing(stream))
        return block

    def pinned_failure(self, failure: OutOfMemory) -> Exception:
        """On this one, cupy.array falls back to a blocking copy."""
        return _CudaError(_CUDA_OUT_OF_MEMORY, str(failure))


allocator = CupyAllocator(cupy.cuda, _Policy())
