"""What CuPy's `get_default_memory_pool()` and its pinned twin give once streampool serves it.

CuPy's own pools stay behind them, for earlier arrays, for other contexts, and to hold the limit.
"""

import gc
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import cupy
from cupy.cuda import runtime

from streampool import _peers
from streampool._enums import MemoryKind
from streampool._native import CupyDevice, Pool, await_frees, cuda_pool, no_limit
from streampool._statistics import BlockState

own_pool = cupy.get_default_memory_pool()
own_pinned_pool = cupy.get_default_pinned_memory_pool()

_devices: dict[int, CupyDevice] = {}
# By device: its turnover when the pool was last trimmed to the limit.
_trimmed_at: defaultdict[int, int] = defaultdict(int)

_OTHER_ADAPTERS = ("streampool.torch", "streampool.numba", "streampool.rmm")
_CHECKS_PER_LIMIT = 16


def device_of(ordinal: int) -> CupyDevice:
    """`ordinal` is the current device."""
    if ordinal not in _devices:
        device = CupyDevice(ordinal, _peers.watch_of(ordinal))
        device.next_check = 0 if own_pool.get_limit() else no_limit
        # Threads may race to make it, and must then count on the same one.
        _devices.setdefault(ordinal, device)
    return _devices[ordinal]


def _trim(pool: Pool, device: int, kept_bytes: int = 0, tolerated_pending: int = 0) -> None:
    """As cudaFree does, it waits for the device if it has to."""
    pool.trim_to(kept_bytes)
    stats = pool.stats()
    if stats.reserved_bytes > kept_bytes and stats.pending_bytes > tolerated_pending:
        await_frees(device)
        pool.trim_to(kept_bytes)


def _count_free_blocks(pool: Pool) -> int:
    return sum(block.state is not BlockState.live for block in pool.snapshot().blocks)


def _used_bytes(device: CupyDevice) -> int:
    return device.used_bytes + int(own_pool.used_bytes())


def check_limit(size: int, device: CupyDevice, limit: int) -> None:
    """The limit is on CuPy's arrays alone: another library's memory never counted against it."""
    if _used_bytes(device) + size > limit:
        gc.collect()
        if _used_bytes(device) + size > limit:
            raise cupy.cuda.memory.OutOfMemoryError(size, _used_bytes(device), limit)


def _trim_to_limit(device: CupyDevice, limit: int) -> None:
    """Unless other libraries share the pool, whose cache this would keep emptying."""
    _trimmed_at[device.ordinal] = device.turnover
    if not any(adapter in sys.modules for adapter in _OTHER_ADAPTERS):
        _trim(device.pool, device.ordinal, limit, limit // _CHECKS_PER_LIMIT)


def plan_next_check(device: CupyDevice, limit: int, *, may_trim: bool) -> None:
    """After an allocation under a limit."""
    step = limit // _CHECKS_PER_LIMIT
    if may_trim and device.turnover >= _trimmed_at[device.ordinal] + step:
        _trim_to_limit(device, limit)
    room = max(limit - _used_bytes(device), 0)
    device.next_check = min(device.turnover + room, _trimmed_at[device.ordinal] + step)


class MemoryPool(cupy.cuda.MemoryPool):  # type: ignore[misc]
    """The current device's default pool."""

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        super().__init__()
        self.malloc = allocate

    def free_all_blocks(self, stream: Any = None) -> None:
        """The pool's idle memory belongs to no one stream, so `stream` does not narrow it."""
        own_pool.free_all_blocks(stream)
        device = runtime.getDevice()
        _trim(cuda_pool(device), device)

    def free_all_free(self) -> None:
        warnings.warn("use free_all_blocks", DeprecationWarning, stacklevel=2)
        self.free_all_blocks()

    def n_free_blocks(self) -> int:
        pool = cuda_pool(runtime.getDevice())
        return _count_free_blocks(pool) + int(own_pool.n_free_blocks())

    def used_bytes(self) -> int:
        return _used_bytes(device_of(runtime.getDevice()))

    def free_bytes(self) -> int:
        stats = cuda_pool(runtime.getDevice()).stats()
        return stats.reserved_bytes - stats.requested_bytes + int(own_pool.free_bytes())

    def total_bytes(self) -> int:
        return self.used_bytes() + self.free_bytes()

    def set_limit(self, size: float | None = None, fraction: float | None = None) -> None:
        own_pool.set_limit(size, fraction)
        device, limit = device_of(runtime.getDevice()), self.get_limit()
        device.next_check = 0 if limit else no_limit
        if limit:
            _trim_to_limit(device, limit)

    def get_limit(self) -> int:
        return int(own_pool.get_limit())


class PinnedMemoryPool(cupy.cuda.PinnedMemoryPool):  # type: ignore[misc]
    """The default pool of pinned memory."""

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        super().__init__()
        self.malloc = allocate

    def free_all_blocks(self) -> None:
        own_pinned_pool.free_all_blocks()
        device = runtime.getDevice()
        _trim(cuda_pool(device, MemoryKind.host), device)

    def n_free_blocks(self) -> int:
        pool = cuda_pool(runtime.getDevice(), MemoryKind.host)
        return _count_free_blocks(pool) + int(own_pinned_pool.n_free_blocks())
