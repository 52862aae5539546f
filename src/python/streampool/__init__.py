"""A stream-ordered caching pool allocator.

The modules torch, cupy, numba and rmm each have an `install()`, and cuda_core has a memory
resource. Only they import those libraries.
"""

from streampool import _native
from streampool._enums import Backend, MemoryKind, PauseMode, SnapshotDetail
from streampool._errors import Error, ErrorCode, OutOfMemory
from streampool._files import include_dir, library_path
from streampool._info import BackendInfo, LegacyIpcHandle, MemoryInfo, PointerInfo
from streampool._native import (
    Budget,
    Buffer,
    Capture,
    Device,
    Event,
    ImportedBlock,
    Pool,
    Queue,
    all_pools,
    backend_info,
    default_alignment,
    export_block,
    legacy_ipc_handle,
    no_limit,
    pointer_info,
    to_prometheus,
)
from streampool._statistics import (
    BlockInfo,
    BlockState,
    BucketStats,
    Counts,
    OverflowStats,
    PoolStats,
    QueueStats,
    Snapshot,
    to_json,
    to_leak_list,
)
from streampool._torch_snapshot import convert_torch_snapshot

__all__ = [
    "Backend",
    "BackendInfo",
    "BlockInfo",
    "BlockState",
    "BucketStats",
    "Budget",
    "Buffer",
    "Capture",
    "Counts",
    "Device",
    "Error",
    "ErrorCode",
    "Event",
    "ImportedBlock",
    "LegacyIpcHandle",
    "MemoryInfo",
    "MemoryKind",
    "OutOfMemory",
    "OverflowStats",
    "PauseMode",
    "PointerInfo",
    "Pool",
    "PoolStats",
    "Queue",
    "QueueStats",
    "Snapshot",
    "SnapshotDetail",
    "all_pools",
    "backend_info",
    "convert_torch_snapshot",
    "default_alignment",
    "export_block",
    "include_dir",
    "legacy_ipc_handle",
    "library_path",
    "no_limit",
    "pointer_info",
    "to_json",
    "to_leak_list",
    "to_prometheus",
]

__version__ = ".".join(str(_native.version // unit % 1000) for unit in (10**6, 10**3, 1))

# So that tracebacks give the names to catch.
Error.__module__ = OutOfMemory.__module__ = __name__
