"""CuPy's device and pinned memory, from the default pools."""

import ctypes
import functools
import gc
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import cupy
from cupy.cuda import driver, runtime

from streampool import _c, _cuda, _cupy_hooks, _cupy_pools, _peers
from streampool._enums import MemoryKind
from streampool._errors import OutOfMemory
from streampool._objects import Capture, Queue

__all__ = ["install"]

# What CuPy's own pool gives, and textures need.
_ALIGNMENT = 512
_CUDA_OUT_OF_MEMORY = 2
_CUDA_UNKNOWN_ERROR = 999

_pool_allocate = _c.functions["pool_allocate"]
_pool_deallocate = _c.functions["pool_deallocate"]
_pool_deallocate_sync = _c.functions["pool_deallocate_sync"]

_this_thread = threading.local()
# By device and handle. Programs wrap another library's stream anew for each use, and its queue has
# to outlast those objects if it is to reuse what it freed.
_external_queues: dict[tuple[int, int], Queue] = {}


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


def _is_cupys_own(stream: Any) -> bool:
    return isinstance(stream, cupy.cuda.Stream) and stream.device_id >= 0


def _is_capturing(stream: Any) -> bool:
    return bool(stream.ptr > _cuda.LEGACY_STREAM and stream.is_capturing())


def _queue_of(stream: Any, device: int) -> Queue:
    # One object stands for a default stream of every device, and of every thread.
    holder = _this_thread if stream.ptr == _cuda.PER_THREAD_STREAM else stream
    queues: dict[int, Queue] = vars(holder).setdefault("_streampool_queues", {})
    if device not in queues:
        queue = Queue.wrap_for_framework(_cuda.default_pool(device).device(), stream.ptr, "cupy")
        if holder is stream and not _is_cupys_own(stream):
            if _external_queues.get((device, stream.ptr)) != queue:
                _external_queues[device, stream.ptr] = queue
            queue = _external_queues[device, stream.ptr]
        queues[device] = queue
    return queues[device]


class _Memory(cupy.cuda.BaseMemory):  # type: ignore[misc]
    """A block that stays with the stream that allocated it, until the whole device is past it."""

    def __init__(self, size: int, device: int, stream: Any) -> None:
        self.size, self.device_id = size, device
        self._pool = _cuda.default_pool(device)
        queue = _queue_of(stream, device)
        self._stream, self._queue = weakref.ref(stream), weakref.ref(queue)
        block = ctypes.c_void_p()
        status = _pool_allocate(self._pool._handle, size, queue._handle, _ALIGNMENT, block)
        if status == _c.OUT_OF_MEMORY:
            raise _OutOfMemoryError(_c.last_error())
        if status != 0:
            raise _CudaError(_CUDA_UNKNOWN_ERROR, _c.last_error())
        self.ptr = block.value or 0
        _cupy_pools.used_bytes[device] += size

    def _can_reach(self, stream: Any) -> bool:
        # Another library may have destroyed a stream that CuPy merely wraps.
        return stream is not None and (
            stream.ptr <= _cuda.PER_THREAD_STREAM
            or _is_cupys_own(stream)
            or stream is cupy.cuda.get_current_stream(self.device_id)
        )

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not self.ptr or is_finalizing():
            return
        if _cupy_hooks.are_active():
            _cupy_hooks.free(self._give_back, self)
        else:
            self._give_back()

    def _give_back(self) -> None:
        _cupy_pools.used_bytes[self.device_id] -= self.size
        queue = self._queue()
        if queue is None:
            _cuda.free_after_all_work(self.ptr, self.device_id)
        elif not self._can_reach(self._stream()) or _pool_deallocate(
            self._pool._handle, self.ptr, queue._handle
        ):
            _pool_deallocate_sync(self._pool._handle, self.ptr)


def _take_or_make_room(size: int, device: int, stream: Any) -> _Memory:
    try:
        return _Memory(size, device, stream)
    except _OutOfMemoryError:
        # As CuPy's own pool does. The finalizers of one collection may leave garbage for another.
        gc.collect()
        gc.collect()
        # It may have been in use before install().
        _cupy_pools.own_pool.free_all_blocks()
        if not _is_capturing(stream):
            _cuda.await_frees(device)
    return _Memory(size, device, stream)


def _take(size: int, device: int) -> _Memory:
    stream = cupy.cuda.get_current_stream(device)
    limit = _cupy_pools.own_pool.get_limit()
    if not limit:
        return _take_or_make_room(size, device, stream)
    _cupy_pools.check_limit(size, device, limit)
    memory = _take_or_make_room(size, device, stream)
    if not _is_capturing(stream):
        _cupy_pools.note_limited_allocation(size, device, limit)
    return memory


@functools.cache
def _contexts_of(device: int) -> tuple[int, int]:
    """The device's primary context, and 0: with no current context, CUDA uses the primary one."""
    return _cuda.default_pool(device).device().native(), 0


def _allocate(size: int) -> Any:
    device = runtime.getDevice()
    # The pool sees no work of any other context.
    if driver.ctxGetCurrent() not in _contexts_of(device):
        return _cupy_pools.own_pool.malloc(size)
    _peers.use(device)
    rounded = size + -size % _ALIGNMENT
    if _cupy_hooks.are_active():
        take = functools.partial(_take, rounded, device)
        memory = _cupy_hooks.allocate(take, _cuda.default_pool(device), device, size, rounded)
    else:
        memory = _take(rounded, device)
    return cupy.cuda.MemoryPointer(memory, 0)


class _PinnedMemory:
    """A block that any stream of any device may still be copying when it is dropped."""

    ptr = 0

    def __init__(self, size: int) -> None:
        self.size = size
        self._process = os.getpid()
        self.ptr = _cuda.default_pool(runtime.getDevice(), MemoryKind.host).allocate_sync(size)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.ptr and not is_finalizing() and self._process == os.getpid():
            _cuda.free_after_all_work(self.ptr, None)


def _allocate_pinned(size: int) -> Any:
    try:
        return cupy.cuda.PinnedMemoryPointer(_PinnedMemory(size), 0)
    except OutOfMemory as error:
        # On this one, cupy.array falls back to a blocking copy.
        raise _CudaError(_CUDA_OUT_OF_MEMORY, str(error)) from None


@functools.cache
def _watch_captures(stream_class: Any) -> None:
    """CUDA cannot be asked whether any stream is capturing."""
    begin, end = stream_class.begin_capture, stream_class.end_capture

    @functools.wraps(begin)
    def begin_capture(stream: Any, *arguments: Any, **options: Any) -> Any:
        announcement = Capture(_cuda.default_pool(runtime.getDevice()).device())
        try:
            result = begin(stream, *arguments, **options)
        except BaseException:
            announcement.__exit__()
            raise
        # On the stream, so that it also ends with a stream that is dropped in mid-capture.
        stream._streampool_capture = announcement
        return result

    @functools.wraps(end)
    def end_capture(stream: Any) -> Any:
        try:
            return end(stream)
        finally:
            vars(stream).pop("_streampool_capture", None)

    stream_class.begin_capture, stream_class.end_capture = begin_capture, end_capture


class _KernelWarnings:
    """CuPy warns before a kernel takes another GPU's array, and this GPU may have none yet."""

    def warn(
        self, message: str, category: type[Warning] | None = None, stacklevel: int = 1
    ) -> None:
        if category is cupy._util.PerformanceWarning:
            _peers.use(runtime.getDevice())
        warnings.warn(message, category, stacklevel=stacklevel + 1)

    def __getattr__(self, name: str) -> Any:
        return getattr(warnings, name)


@functools.cache
def _watch_peers() -> None:
    enable = runtime.deviceEnablePeerAccess

    @functools.wraps(enable)
    def enable_peer_access(*arguments: Any, **options: Any) -> None:
        try:
            enable(*arguments, **options)
        except runtime.CUDARuntimeError as error:
            if error.status != _peers.ALREADY_ENABLED:
                raise
        _peers.use(runtime.getDevice())

    runtime.deviceEnablePeerAccess = enable_peer_access
    cupy._core._kernel.warnings = _KernelWarnings()


@functools.cache
def _replace_default_pools() -> None:
    cupy._default_memory_pool = _cupy_pools.MemoryPool(_allocate)
    cupy._default_pinned_memory_pool = _cupy_pools.PinnedMemoryPool(_allocate_pinned)


def install() -> None:
    """CuPy allocates from streampool from now on. It may be called at any time, and again."""
    _watch_captures(cupy.cuda.Stream)
    _watch_captures(cupy.cuda.ExternalStream)
    _watch_peers()
    _replace_default_pools()
    cupy.cuda.set_allocator(_allocate)
    cupy.cuda.set_pinned_memory_allocator(_allocate_pinned)
