"""RMM's memory, and so that of cuDF and the rest of RAPIDS, from the default pools."""

import functools
from typing import Any

import rmm

from streampool import _peers, _session
from streampool._native import RmmCallbacks

__all__ = ["install"]

# Counting the devices would start the driver, after which a script could no longer fork.
_MAX_DEVICES = 64


@functools.cache
def _resource_of(ordinal: int) -> Any:
    """Kept for good, since RMM's C++ side holds its callbacks without a reference."""
    callbacks = RmmCallbacks(ordinal, _peers.watch_of(ordinal))
    return rmm.mr.CallbackMemoryResource(callbacks.allocate, callbacks.deallocate)


def install() -> None:
    """Every device's current resource is streampool's from now on. It may be called again."""
    if not _session.can_serve("rmm"):
        raise RuntimeError(f"RMM {rmm.__version__} is too old: its streams lack __cuda_stream__")
    for ordinal in range(_MAX_DEVICES):
        rmm.mr.set_per_device_resource(ordinal, _resource_of(ordinal))
