"""Frees on CUDA for which no stream is known, and which therefore await the whole device."""

import contextlib
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator

from streampool import _c
from streampool._device import Backend, Device, MemoryKind, Queue
from streampool._pool import Pool

LEGACY_STREAM = 1
PER_THREAD_STREAM = 2

_whole_devices: dict[int, Queue] = {}
_pools: dict[tuple[int, MemoryKind], Pool] = {}

_put_off: deque[Callable[[], object]] = deque()
_holders: "weakref.WeakSet[object]" = weakref.WeakSet()
# Held while frees are made, so that no capture begins meanwhile.
_freeing = threading.Lock()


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


def _torch_is_capturing() -> bool:
    cuda = sys.modules.get("torch.cuda")
    is_initialized = getattr(cuda, "is_initialized", bool)
    return cuda is not None and is_initialized() and cuda.is_current_stream_capturing()


def catch_up() -> None:
    """Makes the frees that were put off, unless that might void a graph capture."""
    # The garbage collector may come here at any point, so this never waits for the lock.
    while _put_off and _freeing.acquire(blocking=False):
        try:
            if _holders or _torch_is_capturing():
                return
            if _put_off:
                _put_off.popleft()()
        finally:
            _freeing.release()


def is_held() -> bool:
    return bool(_holders)


def outside_captures(free: Callable[[], object]) -> None:
    _put_off.append(free)
    catch_up()


def hold_frees(holder: object) -> None:
    """Until `holder` lets go, or is gone."""
    with _freeing:
        _holders.add(holder)


def let_go(holder: object) -> None:
    _holders.discard(holder)
    catch_up()


@contextlib.contextmanager
def holding_frees() -> Iterator[None]:
    def holder() -> None: ...

    hold_frees(holder)
    try:
        yield
    finally:
        let_go(holder)


def free_after_all_work(block: int, ordinal: int | None) -> None:
    """All that the device holds now or, for a pinned block, that every device in use holds."""

    def free() -> None:
        for device in list(_whole_devices) if ordinal is None else [ordinal]:
            _c.call("record_use", block, whole_device(device)._handle)
        _c.call("deallocate_sync", block)

    outside_captures(free)
