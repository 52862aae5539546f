"""Devices, queues, events, captures, budgets and pools, which all refer to each other."""

from __future__ import annotations

import atexit
import ctypes
from collections.abc import Callable
from dataclasses import dataclass

from streampool import _c, _handlers
from streampool._enums import Backend, MemoryKind
from streampool._errors import Error, ErrorCode
from streampool._statistics import (
    PoolStats,
    Snapshot,
    SnapshotDetail,
    SnapshotHandle,
    read_snapshot,
)

default_alignment = 256
no_limit = 2**64 - 1


@dataclass(frozen=True)
class BackendInfo:
    device_count: int
    detail: str
    """The driver or memory source in use; with no devices, the reason."""


@dataclass(frozen=True)
class MemoryInfo:
    free_bytes: int
    total_bytes: int


def backend_info(backend: Backend | str) -> BackendInfo:
    """Loads the backend's driver, if there is one, and opens no device."""
    count = ctypes.c_int()
    detail = _c.text("backend_info", _c.value_of(Backend, backend), count)
    return BackendInfo(count.value, detail)


class Device(_c.SharedHandle):
    """One device. On CUDA it is the primary context, which PyTorch, CuPy and Numba use."""

    _prefix = "device"

    def __init__(self, backend: Backend | str, ordinal: int = 0) -> None:
        self._handle = _c.number("device_create", _c.value_of(Backend, backend), ordinal)

    def backend(self) -> Backend:
        return Backend(self._number("backend"))

    def ordinal(self) -> int:
        return self._number("ordinal")

    def name(self) -> str:
        return _c.text("device_name", self._handle)

    def native(self) -> int:
        """The CUcontext or ze_context_handle_t; 0 on host and sim."""
        return self._number("native")

    def memory_info(self) -> MemoryInfo:
        """As the driver reports it."""
        return MemoryInfo(**_c.fields("device_memory_info", self._handle))

    def synchronize(self) -> None:
        """Blocks until the work of every stream of the device is done, and tells its pools."""
        self._call("synchronize")

    def supports(self, kind: MemoryKind | str) -> bool:
        """Whether a pool of this kind can be made."""
        return bool(self._number("supports", _c.value_of(MemoryKind, kind)))

    def default_pool(self, kind: MemoryKind | str = MemoryKind.device) -> Pool:
        """The pool that the whole process shares, PyTorch, CuPy and Numba included."""
        return Pool._adopt(self._number("default_pool", _c.value_of(MemoryKind, kind)))

    def __repr__(self) -> str:
        return f"Device({self.backend().name!r}, {self.ordinal()})"


class Event(_c.SharedHandle):
    """A point in a queue's work, from Queue.record."""

    _prefix = "event"

    def __init__(self) -> None:
        raise TypeError("an Event comes from Queue.record or Event.wrap")

    @classmethod
    def wrap(cls, device: Device, native_event: int) -> Event:
        """The caller's own CUevent or ze_event_handle_t.

        It must outlive the result and the work that waits for it, and be neither recorded again
        nor reset meanwhile.
        """
        return cls._adopt(_c.number("event_wrap", Device._handle_of(device), native_event))

    def native(self) -> int:
        """For the driver's own calls to wait on, while this Event lives.

        On Level Zero, keep the Event until the work that waits on it has run.
        """
        return self._number("native")

    def is_finished(self) -> bool:
        """It does not block. Once it is true, pools may reuse what was freed before the event."""
        return bool(self._number("is_finished"))

    def synchronize(self) -> None:
        """Blocks until it is finished."""
        self._call("synchronize")


class Queue(_c.SharedHandle):
    """An in-order queue: on CUDA, a non-blocking stream. Addresses are plain numbers.

    Announce any graph capture that may involve it: see Capture.
    """

    _prefix = "queue"

    def __init__(self, device: Device) -> None:
        self._handle = _c.number("queue_create", Device._handle_of(device))

    @classmethod
    def wrap(cls, device: Device, native_queue: int) -> Queue:
        """An existing stream, where 0 is CUDA's legacy default stream.

        Drop the result before the stream is destroyed, and announce any capture on it meanwhile.
        """
        return cls._adopt(_c.number("queue_wrap", Device._handle_of(device), native_queue))

    @classmethod
    def wrap_for_framework(cls, device: Device, native_queue: int, framework: str) -> Queue:
        """For an allocator that takes the place of a framework's.

        What is freed on it serves it again at once, and goes anywhere else only once all work that
        the device held at the free is done. Each `framework` has a queue of its own for a stream.
        """
        handle = Device._handle_of(device)
        return cls._adopt(_c.number("queue_wrap_for_framework", handle, native_queue, framework))

    def device(self) -> Device:
        return Device._adopt(self._number("device"))

    def native(self) -> int:
        """The CUstream or the command list, to launch work on."""
        return self._number("native")

    def copy(self, to: int, source: int, size: int) -> None:
        """In any direction. Both ranges must last until the queue has done it."""
        self._call("copy", to, source, size)

    def memset(self, to: int, value: int, size: int) -> None:
        """Sets `size` bytes to `value`, in queue order."""
        self._call("memset", to, value, size)

    def record(self) -> Event:
        """Marks the end of the work that the queue holds now."""
        return Event._adopt(self._number("record"))

    def wait(self, other: Event | Queue) -> None:
        """Later work of this queue waits. The host does not."""
        event = other.record() if isinstance(other, Queue) else other
        self._call("wait", Event._handle_of(event))

    def synchronize(self) -> None:
        """Blocks until the queue's work is done.

        The device's pools then give back the idle memory that is above their release thresholds.
        """
        self._call("synchronize")


class Capture(_c.Handle):
    """Announces graph captures on the device's family, until its `with` block ends.

    A capture that involves any Queue's stream needs one. Begin and end it inside the block.
    """

    _prefix = "capture"

    def __init__(self, device: Device) -> None:
        self._handle = _c.number("capture_create", Device._handle_of(device))

    def __enter__(self) -> Capture:
        if not self._handle:
            raise Error(ErrorCode.invalid_argument, "this Capture has ended: make a new one")
        return self

    def __exit__(self, *exception: object) -> None:
        handle, self._handle = self._handle, 0
        _c.call("capture_release", handle)


class Budget(_c.SharedHandle):
    """One cap on the reserved bytes of several pools, of any devices."""

    _prefix = "budget"

    def __init__(self, limit: int) -> None:
        self._handle = _c.number("budget_create", limit)

    def limit(self) -> int:
        return self._number("limit")

    def set_limit(self, limit: int) -> None:
        """As Pool.set_limit."""
        self._call("set_limit", limit)

    def reserved_bytes(self) -> int:
        """The sum over its pools."""
        return self._number("reserved_bytes")


class Pool(_c.SharedHandle):
    """A caching pool of one kind of memory. Blocks are their addresses; see Buffer for an owner.

    `knobs`, such as "limit=8G,record=run.csv", override those in STREAMPOOL_CONF. Its reserved
    bytes also count against `budget`.
    """

    _prefix = "pool"

    def __init__(
        self,
        device: Device,
        knobs: str = "",
        *,
        kind: MemoryKind | str = MemoryKind.device,
        budget: Budget | None = None,
    ) -> None:
        where = Device._handle_of(device), _c.value_of(MemoryKind, kind)
        if not isinstance(knobs, str):
            raise TypeError(f"the knobs are a str, not {knobs!r}; give kind and budget by name")
        if budget is None:
            self._handle = _c.number("pool_create", *where, knobs)
        else:
            budget_handle = Budget._handle_of(budget)
            self._handle = _c.number("pool_create_with_budget", *where, budget_handle, knobs)

    def device(self) -> Device:
        return Device._adopt(self._number("device"))

    def kind(self) -> MemoryKind:
        return MemoryKind(self._number("kind"))

    def allocate(self, size: int, queue: Queue, alignment: int = default_alignment) -> int:
        """A block for work enqueued on `queue` from now on; 0 for size 0."""
        on = Queue._handle_of(queue)
        return _handlers.allocate("pool_allocate", self._handle, size, on, alignment)

    def allocate_sync(self, size: int, alignment: int = default_alignment) -> int:
        """A block on which no earlier work is pending, for the host and every queue at once."""
        return _handlers.allocate("pool_allocate_sync", self._handle, size, alignment)

    def deallocate(self, block: int, queue: Queue) -> None:
        """The block is dead once the work that `queue` holds now is done."""
        self._call("deallocate", block, Queue._handle_of(queue))

    def deallocate_sync(self, block: int) -> None:
        """Frees with no queue, and never waits for the device.

        The memory is reused after the work that the Queue that allocated it, and each one given to
        `record_use`, holds now. All other work on the block must be done, as must that of a raw or
        per-thread stream that allocated it.
        """
        self._call("deallocate_sync", block)

    def record_use(self, block: int, queue: Queue) -> None:
        """`queue` uses the block too: its free also waits for the work that it holds by then."""
        self._call("record_use", block, Queue._handle_of(queue))

    def set_tag(self, block: int, tag: str) -> None:
        """Names a live block in snapshots, traces and out-of-memory messages."""
        self._call("set_tag", block, tag)

    def trim(self) -> int:
        """Gives idle memory back to the driver, and returns how much. Pending memory stays.

        On CUDA, only mapped memory goes back without a wait for the device.
        """
        return self._number("trim")

    def trim_to(self, reserved_bytes: int) -> int:
        """The same, but stops once no more than `reserved_bytes` are reserved."""
        return self._number("trim_to", reserved_bytes)

    def limit(self) -> int:
        """The cap on reserved bytes, or `no_limit`."""
        return self._number("limit")

    def set_limit(self, limit: int) -> None:
        """The pool never grows past `limit` from now on. It may wait for the device, as `trim` may.

        Memory above it goes back now if idle, or at the first Queue.synchronize that finds it so.
        """
        self._call("set_limit", limit)

    def release_threshold(self) -> int:
        """Idle memory above so many reserved bytes goes back at each Queue.synchronize."""
        return self._number("release_threshold")

    def set_release_threshold(self, threshold: int) -> None:
        self._call("set_release_threshold", threshold)

    def max_pending(self) -> int | None:
        """How much freed memory may await other queues before a queue waits for some of it.

        None is the knob's `auto`, and `no_limit` is its `none`.
        """
        size = ctypes.c_size_t()
        return size.value if self._number("max_pending", size) else None

    def set_max_pending(self, size: int | None) -> None:
        is_set = size is not None
        self._call("set_max_pending", size if is_set else 0, is_set)

    def set_out_of_memory_handler(self, handler: Callable[[int], bool] | None) -> None:
        """`handler` is called, with the size asked for, by an allocation that is about to fail.

        It may free blocks, and returns true for another try. It is kept, with all that it refers
        to, until another replaces it or None removes it.
        """
        if handler is not None and not callable(handler):
            raise TypeError(f"expected a function or None, not {type(handler).__name__}")
        number = self._pool_number()
        callback = _c.OutOfMemoryHandler() if handler is None else _handlers.callback
        self._call("set_out_of_memory_handler", callback, number)
        if handler is None:
            _handlers.by_pool.pop(number, None)
        else:
            _handlers.by_pool[number] = handler

    def stats(self) -> PoolStats:
        """Exact while no other thread uses the pool. It takes time linear in the free blocks."""
        return PoolStats(**_c.fields("pool_stats", self._handle))

    def snapshot(self, detail: SnapshotDetail | str = SnapshotDetail.blocks) -> Snapshot:
        """Holds up the pool's other calls, for a time linear in all its blocks."""
        handle = self._number("snapshot", _c.value_of(SnapshotDetail, detail))
        return read_snapshot(SnapshotHandle._adopt(handle))

    def reset_peaks(self) -> None:
        """The peaks start again from the current values."""
        self._call("reset_peaks")

    def _pool_number(self) -> int:
        return self.snapshot(SnapshotDetail.counts).pool

    def __repr__(self) -> str:
        return f"<Pool of {self.kind().name} memory on {self.device()!r}>"


def all_pools() -> list[Pool]:
    """Every pool of the process, oldest first. It opens no device."""
    capacity = 16
    while True:
        handles = (ctypes.c_void_p * capacity)()
        count = _c.number("all_pools", handles, capacity)
        pools = [Pool._adopt(handle or 0) for handle in handles[:count]]
        if count <= capacity:
            return pools
        capacity = count


@atexit.register
def _remove_handlers() -> None:
    """Native code may still allocate once the interpreter has gone."""
    for pool in all_pools() if _handlers.by_pool else []:
        if pool._pool_number() in _handlers.by_pool:
            pool.set_out_of_memory_handler(None)
