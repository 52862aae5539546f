"""Lets GPUs reach each other's mapped memory, which CUDA's own peer access does not cover.

CuPy and Numba copy between GPUs and enable peers in native code, where nothing can be added. So
access comes beforehand: between each GPU that they use, and each that has a pool.
"""

import contextlib
import functools

from streampool._enums import Backend, MemoryKind
from streampool._errors import Error, OutOfMemory
from streampool._native import Device, PeerWatch, all_pools, backend_info

ALREADY_ENABLED = 704


def _enable(device: Device, owner: Device) -> None:
    # Two that cannot be peers are no reason to fail an allocation.
    with contextlib.suppress(Error, OutOfMemory):
        device._enable_peer_access(owner)


def _arrange(ordinal: int) -> None:
    if backend_info(Backend.cuda).device_count < 2:
        return
    own = Device(Backend.cuda, ordinal)
    own.default_pool()  # For GPUs that come later to find.
    for pool in all_pools():
        other = pool.device()
        is_of_a_gpu = pool.kind() is MemoryKind.device and other.backend() is Backend.cuda
        if is_of_a_gpu and other.ordinal() != ordinal:
            _enable(own, other)
            _enable(other, own)


@functools.cache
def watch_of(ordinal: int) -> PeerWatch:
    return PeerWatch(functools.partial(_arrange, ordinal))


def use(ordinal: int) -> None:
    """Before the GPU's work may touch another's memory. It opens no other GPU."""
    watch_of(ordinal).update()
