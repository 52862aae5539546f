"""Numba's device and pinned memory, from the default pools."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from numba.cuda.cudadrv import driver

from streampool import _c, _cuda, _peers
from streampool._enums import MemoryKind
from streampool._errors import Error, ErrorCode, OutOfMemory
from streampool._objects import Capture, Pool

__all__ = ["install"]

_CUDA_OUT_OF_MEMORY = 2

_drivers_extents = driver.device_extents


class _OutOfMemoryError(driver.CudaAPIError, OutOfMemory):  # type: ignore[misc]
    pass


def _extents(memory: Any) -> tuple[int, int]:
    """Numba takes an array's size from this. The driver would give a whole segment, or one page."""
    info = _c.PointerInfo(struct_size=ctypes.sizeof(_c.PointerInfo))
    _c.call("pointer_info", driver.device_pointer(memory) or 0, info, None, None)
    start, end = (info.base, info.base + info.size) if info.base else _drivers_extents(memory)
    return start, end


class _MemoryManager(driver.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Numba names no stream, so a block has no work pending, and its free awaits every stream."""

    interface_version = 1
    _freed_bytes = 0

    def initialize(self) -> None:
        # Numba sizes its own list of pending frees, for managed memory, by this.
        if not self.deallocations.memory_capacity:
            self.deallocations.memory_capacity = driver.driver.cuMemGetInfo()[1]

    @property
    def _ordinal(self) -> int:
        return int(self.context.device.id)

    def _allocate(self, size: int, kind: MemoryKind) -> tuple[int, Callable[[], None]]:
        """A block, and what frees it."""
        _peers.use(self._ordinal)
        pool = _cuda.default_pool(self._ordinal, kind)
        try:
            try:
                block = pool.allocate_sync(max(size, 1))
            except OutOfMemory:
                _cuda.await_frees(self._ordinal)
                block = pool.allocate_sync(max(size, 1))
        except OutOfMemory as error:
            raise _OutOfMemoryError(_CUDA_OUT_OF_MEMORY, str(error)) from None
        ordinal = self._ordinal if kind is MemoryKind.device else None
        process = os.getpid()

        def free() -> None:
            if os.getpid() == process:
                self.allocations.pop(block, None)
                _cuda.free_after_all_work(block, ordinal)
                if kind is MemoryKind.device:
                    self._bound_pending(pool, size)

        return block, free

    def _bound_pending(self, pool: Pool, freed: int) -> None:
        """Numba's own manager waits for the device once a fifth of its memory awaits freeing."""
        bound = min(self.deallocations.memory_capacity, pool.limit()) // 5
        self._freed_bytes += freed
        if self._freed_bytes > bound:
            self._freed_bytes = 0
            if pool.stats().pending_bytes > bound:
                _cuda.await_frees(pool.device().ordinal())

    def memalloc(self, size: int) -> Any:
        block, free = self._allocate(size, MemoryKind.device)
        context = weakref.proxy(self.context)
        return driver.MemoryPointer(context, ctypes.c_void_p(block), size, finalizer=free)

    def memhostalloc(
        self, size: int, mapped: bool = False, portable: bool = False, wc: bool = False
    ) -> Any:
        block, free = self._allocate(size, MemoryKind.write_combined if wc else MemoryKind.host)
        context = weakref.proxy(self.context)
        if not mapped:
            return driver.PinnedMemory(context, block, size, finalizer=free)
        # What `own` gives holds it only weakly.
        memory = self.allocations[block] = driver.MappedMemory(context, block, size, finalizer=free)
        return memory.own()

    def get_memory_info(self) -> Any:
        """What the pool holds idle counts as free, and its limit as the total."""
        pool = _cuda.default_pool(self._ordinal)
        device, stats = pool.device().memory_info(), pool.stats()
        reachable = min(device.free_bytes + stats.reserved_bytes, pool.limit())
        return driver.MemoryInfo(
            free=max(reachable - stats.allocated_bytes, 0),
            total=min(device.total_bytes, pool.limit()),
        )

    def get_ipc_handle(self, memory: Any) -> Any:
        try:
            segment, _ = _drivers_extents(memory)
            handle = driver.driver.cuIpcGetMemHandle(segment)
        except driver.CudaAPIError as error:
            raise Error(
                ErrorCode.unsupported,
                "Numba's IPC handles need plain driver allocations, and the pool maps its memory: "
                "start the program with STREAMPOOL_CONF=mapping=off",
            ) from error
        identity = self.context.device.get_device_identity()
        offset = driver.device_pointer(memory) - segment
        return driver.IpcHandle(memory, handle, memory.size, identity, offset=offset)

    def reset(self) -> None:
        self.context.push()
        try:
            super().reset()
            self.context.synchronize()
        finally:
            self.context.pop()
        _cuda.default_pool(self._ordinal).trim()

    @contextlib.contextmanager
    def defer_cleanup(self) -> Iterator[None]:
        """While a capture is announced, pools neither wait for the device nor void one."""
        with super().defer_cleanup(), Capture(_cuda.whole_device(self._ordinal).device()):
            yield


@functools.cache
def _watch_peers() -> None:
    enable = driver.Context.enable_peer_access

    @functools.wraps(enable)
    def enable_peer_access(context: Any, *arguments: Any, **options: Any) -> None:
        try:
            enable(context, *arguments, **options)
        except driver.CudaAPIError as error:
            if error.code != _peers.ALREADY_ENABLED:
                raise
        _peers.use(int(context.device.id))

    driver.Context.enable_peer_access = enable_peer_access


def install() -> None:
    """Numba allocates from streampool. Call it before Numba first uses a GPU."""
    for device in driver.driver.devices.values():
        context = device.primary_context
        if context is not None and not isinstance(context.memory_manager, _MemoryManager):
            raise RuntimeError(
                "Numba has used the GPU already: call streampool.numba.install() before that, "
                "or start the script with `python -m streampool run`"
            )
    driver.set_memory_manager(_MemoryManager)
    driver.device_extents = _extents
    _watch_peers()
    # cuda.close() would destroy the context beneath the pool, which other libraries share.
    driver.driver.cuDevicePrimaryCtxReset = lambda device: None
