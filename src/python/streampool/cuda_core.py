"""A pool as a memory resource of cuda.core."""

import cuda.core

from streampool._enums import MemoryKind
from streampool._native import Pool, StreamAllocator, allocate_buffer, cuda_pool, deallocate_buffer

__all__ = ["MemoryResource"]

_HOST_KINDS = (MemoryKind.host, MemoryKind.write_combined)


class MemoryResource(cuda.core.MemoryResource):  # type: ignore[misc]
    """Stream-ordered buffers from a CUDA pool: by default, that of the current device."""

    def __init__(self, pool: Pool | None = None) -> None:
        self.pool = cuda_pool(cuda.core.Device().device_id) if pool is None else pool
        self._allocator = StreamAllocator(self.pool)

    # Native, since Ctrl-C could end Python code between a block and its owner, or in a destructor.
    allocate = allocate_buffer
    deallocate = deallocate_buffer
    _from_handle = staticmethod(cuda.core.Buffer.from_handle)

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
