"""Frees on CUDA for which no stream is known, and which therefore await the whole device."""

from streampool import _c
from streampool._enums import Backend, MemoryKind
from streampool._errors import Error, ErrorCode
from streampool._objects import Device, Pool, Queue

LEGACY_STREAM = 1
PER_THREAD_STREAM = 2

_whole_devices: dict[int, Queue] = {}
_pools: dict[tuple[int, MemoryKind], Pool] = {}


def whole_device(ordinal: int) -> Queue:
    """A free cannot reach another thread's default stream, so a use by it awaits every stream."""
    if ordinal not in _whole_devices:
        _whole_devices[ordinal] = Queue.wrap(Device(Backend.cuda, ordinal), PER_THREAD_STREAM)
    return _whole_devices[ordinal]


def default_pool(ordinal: int, kind: MemoryKind = MemoryKind.device) -> Pool:
    """Also counts the device among those whose work may use pinned blocks."""
    if (ordinal, kind) not in _pools:
        _pools[ordinal, kind] = whole_device(ordinal).device().default_pool(kind)
    return _pools[ordinal, kind]


def free_after_all_work(block: int, ordinal: int | None) -> None:
    """All that the device holds now or, for a pinned block, that every device in use holds."""
    for device in list(_whole_devices) if ordinal is None else [ordinal]:
        _c.call("record_use", block, whole_device(device)._handle)
    _c.call("deallocate_sync", block)


def await_frees(ordinal: int) -> None:
    """As cudaFree does, where a pool would give up after `max_wait`."""
    try:
        whole_device(ordinal).device().synchronize()
    except Error as error:
        if error.code is not ErrorCode.invalid_argument:  # A capture is announced.
            raise
