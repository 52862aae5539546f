"""Lets GPUs reach each other's mapped memory, which CUDA's own peer access does not cover.

CuPy and Numba copy between GPUs and enable peers in native code, where nothing can be added. So
access comes beforehand: between each GPU that they use, and each that has a pool.
"""

import contextlib
import functools

from streampool import _c
from streampool._enums import Backend, MemoryKind
from streampool._errors import Error, OutOfMemory
from streampool._objects import Device, all_pools, backend_info

ALREADY_ENABLED = 704

# For each GPU in use, how many pools there were when its peer access was last set up.
_pool_counts: dict[int, int] = {}


@functools.cache
def _has_several_gpus() -> bool:
    return backend_info(Backend.cuda).device_count > 1


def _enable(device: Device, owner: Device) -> None:
    # Two that cannot be peers are no reason to fail an allocation.
    with contextlib.suppress(Error, OutOfMemory):
        device._call("enable_peer_access", owner._handle)


def use(ordinal: int) -> None:
    """Before the GPU's work may touch another's memory. It opens no other GPU."""
    if not _has_several_gpus() or _pool_counts.get(ordinal) == _c.number("all_pools", None, 0):
        return
    own = Device(Backend.cuda, ordinal)
    own.default_pool()  # For GPUs that come later to find.
    pools = all_pools()
    for pool in pools:
        other = pool.device()
        is_of_a_gpu = pool.kind() is MemoryKind.device and other.backend() is Backend.cuda
        if is_of_a_gpu and other.ordinal() != ordinal:
            _enable(own, other)
            _enable(other, own)
    _pool_counts[ordinal] = len(pools)
