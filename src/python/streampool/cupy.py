"""CuPy's device and pinned memory, from the default pools."""

import functools
import warnings
from typing import Any

import cupy
from cupy.cuda import runtime

from streampool import _cupy_pools, _peers
from streampool._cupy_arrays import allocator
from streampool._native import Capture, cuda_pool

__all__ = ["install"]


@functools.cache
def _watch_captures(stream_class: Any) -> None:
    """CUDA cannot be asked whether any stream is capturing."""
    begin, end = stream_class.begin_capture, stream_class.end_capture

    @functools.wraps(begin)
    def begin_capture(stream: Any, *arguments: Any, **options: Any) -> Any:
        announcement = Capture(cuda_pool(runtime.getDevice()).device())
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
def _watch_hooks() -> None:
    enter = cupy.cuda.MemoryHook.__enter__

    @functools.wraps(enter)
    def enter_hook(hook: Any) -> Any:
        allocator.has_seen_hooks = True
        return enter(hook)

    cupy.cuda.MemoryHook.__enter__ = enter_hook


@functools.cache
def _replace_default_pools() -> None:
    cupy._default_memory_pool = _cupy_pools.MemoryPool(allocator.malloc)
    cupy._default_pinned_memory_pool = _cupy_pools.PinnedMemoryPool(allocator.malloc_pinned)


def install() -> None:
    """CuPy allocates from streampool from now on. It may be called at any time, and again."""
    _watch_captures(cupy.cuda.Stream)
    _watch_captures(cupy.cuda.ExternalStream)
    _watch_peers()
    _watch_hooks()
    _replace_default_pools()
    cupy.cuda.set_allocator(allocator.malloc)
    cupy.cuda.set_pinned_memory_allocator(allocator.malloc_pinned)
