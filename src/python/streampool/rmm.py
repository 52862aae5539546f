"""RMM's memory, and so that of cuDF and the rest of RAPIDS, from the default pools."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import rmm

from streampool import _cuda, _peers, _session, _streams

__all__ = ["install"]

# Counting the devices would start the driver, after which a script could no longer fork.
_MAX_DEVICES = 64


class _DeviceCallbacks:
    """They open their device at the first allocation."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        self._process: int | None = None

    @functools.cached_property
    def _allocator(self) -> _streams.StreamAllocator:
        allocator = _streams.StreamAllocator(_cuda.default_pool(self._ordinal))
        self._process = os.getpid()
        return allocator

    def allocate(self, size: int, stream: Any) -> int:
        _peers.use(self._ordinal)
        return self._allocator.allocate(size, stream)

    def deallocate(
        self,
        block: int,
        size: int,
        stream: Any,
        is_finalizing: Callable[[], bool] = sys.is_finalizing,
    ) -> None:
        if not is_finalizing() and self._process == os.getpid():
            _streams.deallocate(block, stream)


@functools.cache
def _resource_of(ordinal: int) -> Any:
    """Kept for good, since RMM's C++ side holds its callbacks without a reference."""
    callbacks = _DeviceCallbacks(ordinal)
    return rmm.mr.CallbackMemoryResource(callbacks.allocate, callbacks.deallocate)


def install() -> None:
    """Every device's current resource is streampool's from now on. It may be called again."""
    if not _session.can_serve("rmm"):
        raise RuntimeError(f"RMM {rmm.__version__} is too old: its streams lack __cuda_stream__")
    for ordinal in range(_MAX_DEVICES):
        rmm.mr.set_per_device_resource(ordinal, _resource_of(ordinal))
