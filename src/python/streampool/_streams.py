"""Allocation on CUDA streams that promise nothing, as with cudaMallocAsync."""

import ctypes
from typing import Any

from streampool import _c
from streampool._errors import Error, ErrorCode, OutOfMemory
from streampool._objects import Pool

_CUDA_OUT_OF_MEMORY = 2
_CODES = {1: ErrorCode.invalid_argument, 801: ErrorCode.unsupported}

_allocate = _c.functions["cuda_malloc_from_pool_async"]
_free = _c.functions["cuda_free_async"]


def _check(status: int) -> None:
    if status == _CUDA_OUT_OF_MEMORY:
        raise OutOfMemory(_c.last_error())
    if status != 0:
        raise Error(_CODES.get(status, ErrorCode.driver), _c.last_error())


def _handle_of(stream: Any) -> int:
    """Of any object with the CUDA stream protocol."""
    return int(stream.__cuda_stream__()[1])


class StreamAllocator:
    """One pool's blocks, on any stream of its device."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool  # The stand-in lasts as long as this handle.
        self._stand_in = ctypes.c_void_p()
        _check(_c.functions["cuda_mem_pool"](self._stand_in, pool._handle))

    def allocate(self, size: int, stream: Any) -> int:
        # ctypes would wrap it around.
        if not 0 <= size < 2**64:
            raise Error(ErrorCode.invalid_argument, f"{size} is no size")
        block = ctypes.c_void_p()
        _check(_allocate(block, size, self._stand_in, _handle_of(stream)))
        return block.value or 0


def deallocate(block: int, stream: Any) -> None:
    _check(_free(block, _handle_of(stream)))
