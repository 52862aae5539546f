"""A pool as a memory resource of cuda.core."""

from typing import Any

import cuda.core

from streampool import _cuda, _streams
from streampool._enums import MemoryKind
from streampool._objects import Pool

__all__ = ["MemoryResource"]

_HOST_KINDS = (MemoryKind.host, MemoryKind.write_combined)


class MemoryResource(cuda.core.MemoryResource):  # type: ignore[misc]
    """Stream-ordered buffers from a CUDA pool: by default, that of the current device."""

    def __init__(self, pool: Pool | None = None) -> None:
        self.pool = _cuda.default_pool(cuda.core.Device().device_id) if pool is None else pool
        self._allocator = _streams.StreamAllocator(self.pool)

    def allocate(self, size: int, *, stream: Any) -> Any:
        block = self._allocator.allocate(size, stream)
        try:
            return cuda.core.Buffer.from_handle(block, size, self, stream=stream)
        except Exception:
            self.deallocate(block, size, stream=stream)
            raise

    def deallocate(self, ptr: Any, size: int, *, stream: Any) -> None:
        _streams.deallocate(int(ptr), stream)

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return self.pool.kind() is not MemoryKind.device

    @property
    def is_managed(self) -> bool:
        return self.pool.kind() in (MemoryKind.shared, MemoryKind.read_only_shared)

    @property
    def device_id(self) -> int:
        return -1 if self.pool.kind() in _HOST_KINDS else self.pool.device().ordinal()
