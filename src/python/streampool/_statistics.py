"""Where a pool's memory went. docs/statistics.md says what each count means."""

from __future__ import annotations

import enum
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streampool._enums import Backend, MemoryKind

if TYPE_CHECKING:
    from streampool._native import SnapshotHandle


class BlockState(enum.Enum):
    live = 0
    pending = 1
    cached = 2


@dataclass(frozen=True)
class Counts:
    requested_bytes: int
    allocated_bytes: int
    pending_bytes: int
    cached_bytes: int
    reserved_bytes: int
    allocations: int
    hits: int
    waits: int
    stitches: int
    driver_calls: int


@dataclass(frozen=True)
class PoolStats(Counts):
    peak_allocated_bytes: int
    peak_reserved_bytes: int


@dataclass(frozen=True)
class OverflowStats:
    allocated_bytes: int
    reserved_bytes: int
    peak_reserved_bytes: int
    allocations: int


@dataclass(frozen=True)
class BucketStats(Counts):
    size: int


@dataclass(frozen=True)
class QueueStats(Counts):
    id: int
    native: int | None
    """None for synchronous calls, and for memory that awaits the whole device."""
    peak_allocated_bytes: int


@dataclass(frozen=True)
class BlockInfo:
    address: int
    size: int
    requested_size: int
    state: BlockState
    queue: int | None
    tag: str
    pieces: list[tuple[int, int]]
    """The addresses and sizes of a stitched block's memory among the other blocks."""


@dataclass(frozen=True)
class Snapshot:
    """A pool at one moment."""

    pool: int
    backend: Backend
    device: int
    kind: MemoryKind
    stats: PoolStats
    buckets: list[BucketStats]
    queues: list[QueueStats]
    blocks: list[BlockInfo]
    _native: SnapshotHandle = field(repr=False, compare=False)


def _queue_stats(queue: dict[str, Any]) -> QueueStats:
    native = queue.pop("native")
    return QueueStats(**queue, native=None if native is None else int(native, 16))


def _block_info(block: dict[str, Any]) -> BlockInfo:
    return BlockInfo(
        address=int(block["address"], 16),
        size=block["size"],
        requested_size=block.get("requested_size", 0),
        state=BlockState[block["state"]],
        queue=block.get("queue"),
        tag=block.get("tag", ""),
        pieces=[(int(piece["address"], 16), piece["size"]) for piece in block.get("pieces", [])],
    )


def read_snapshot(native: SnapshotHandle) -> Snapshot:
    # One call, where the C getters would take one for each block.
    snapshot = json.loads(native.to_json())
    return Snapshot(
        pool=snapshot["pool"],
        backend=Backend[snapshot["backend"]],
        device=snapshot["device"],
        kind=MemoryKind[snapshot["kind"]],
        stats=PoolStats(**snapshot["stats"]),
        buckets=[BucketStats(**bucket) for bucket in snapshot["buckets"]],
        queues=[_queue_stats(queue) for queue in snapshot["queues"]],
        blocks=[_block_info(block) for block in snapshot["blocks"]],
        _native=native,
    )


def to_json(snapshot: Snapshot) -> str:
    """One line, with the names of Snapshot's fields. Addresses are hexadecimal text."""
    return snapshot._native.to_json()


def to_leak_list(snapshot: Snapshot) -> str:
    """A line for each live block, largest first, under a line that sums them."""
    return snapshot._native.to_leak_list()
