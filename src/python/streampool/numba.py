"""Numba's device and pinned memory, from the default pools."""

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Iterator
from typing import Any

from numba.cuda.cudadrv import driver

from streampool import _peers
from streampool._enums import MemoryKind
from streampool._errors import Error, ErrorCode, OutOfMemory
from streampool._native import (
    AnyStreamBlock,
    Capture,
    await_frees,
    cuda_pool,
    pointer_info,
    whole_device,
)

__all__ = ["install"]

_CUDA_OUT_OF_MEMORY = 2

_drivers_extents = driver.device_extents


class _OutOfMemoryError(driver.CudaAPIError, OutOfMemory):  # type: ignore[misc]
    pass


def _extents(memory: Any) -> tuple[int, int]:
    """Numba takes an array's size from this. The driver would give a whole segment, or one page."""
    info = pointer_info(driver.device_pointer(memory) or 0)
    start, end = (info.base, info.base + info.size) if info else _drivers_extents(memory)
    return start, end


class _MemoryManager(driver.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Numba names no stream, so a block has no work pending, and its free awaits every stream."""

    interface_version = 1
    _unchecked_bytes = 0

    def initialize(self) -> None:
        # Numba sizes its own list of pending frees, for managed memory, by this.
        if not self.deallocations.memory_capacity:
            self.deallocations.memory_capacity = driver.driver.cuMemGetInfo()[1]

    @property
    def _ordinal(self) -> int:
        return int(self.context.device.id)

    def _allocate(self, size: int, kind: MemoryKind) -> AnyStreamBlock:
        _peers.use(self._ordinal)
        try:
            try:
                return AnyStreamBlock(max(size, 1), self._ordinal, kind)
            except OutOfMemory:
                await_frees(self._ordinal)
                return AnyStreamBlock(max(size, 1), self._ordinal, kind)
        except OutOfMemory as error:
            raise _OutOfMemoryError(_CUDA_OUT_OF_MEMORY, str(error)) from None

    def _bound_pending(self, size: int) -> None:
        """Numba's own manager waits for the device once a fifth of its memory awaits freeing."""
        pool = cuda_pool(self._ordinal)
        bound = min(self.deallocations.memory_capacity, pool.limit()) // 5
        self._unchecked_bytes += size
        if self._unchecked_bytes > bound:
            self._unchecked_bytes = 0
            if pool.stats().pending_bytes > bound:
                await_frees(self._ordinal)

    def memalloc(self, size: int) -> Any:
        self._bound_pending(size)
        block = self._allocate(size, MemoryKind.device)
        memory = driver.MemoryPointer(weakref.proxy(self.context), ctypes.c_void_p(block.ptr), size)
        # This keeps the block. A finalizer would be Python code, in which Ctrl-C gets lost.
        memory.free = block.free
        return memory

    def memhostalloc(
        self, size: int, mapped: bool = False, portable: bool = False, wc: bool = False
    ) -> Any:
        block = self._allocate(size, MemoryKind.write_combined if wc else MemoryKind.host)
        context = weakref.proxy(self.context)
        if not mapped:
            return driver.PinnedMemory(context, block.ptr, size, owner=block)
        # What `own` gives holds it only weakly.
        forget = functools.partial(self.allocations.pop, block.ptr, None)
        memory = driver.MappedMemory(context, block.ptr, size, owner=block, finalizer=forget)
        self.allocations[block.ptr] = memory
        return memory.own()

    def get_memory_info(self) -> Any:
        """What the pool holds idle counts as free, and its limit as the total."""
        pool = cuda_pool(self._ordinal)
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
        cuda_pool(self._ordinal).trim()

    @contextlib.contextmanager
    def defer_cleanup(self) -> Iterator[None]:
        """While a capture is announced, pools neither wait for the device nor void one."""
        with super().defer_cleanup(), Capture(whole_device(self._ordinal).device()):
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
