"""Tells CuPy's memory hooks of blocks, with the calls and arguments that its own pool uses."""

from collections.abc import Callable

from cupy.cuda import memory_hook

from streampool._native import CupyBlock, Pool

are_active: Callable[[], bool] = memory_hook._has_memory_hooks


def _tell(event: str, **arguments: int) -> None:
    for hook in list(memory_hook.get_memory_hooks().values()):
        getattr(hook, event)(**arguments)


def allocate(
    take: Callable[[], CupyBlock], pool: Pool, device: int, size: int, rounded: int
) -> CupyBlock:
    """Gives the memory that `take` gives."""
    request = {"device_id": device, "size": size, "mem_size": rounded}
    _tell("malloc_preprocess", **request)
    result = {"mem_ptr": 0, "pmem_id": 0}
    try:
        reserved = pool.stats().reserved_bytes
        memory = take()
        result = {"mem_ptr": memory.ptr, "pmem_id": id(memory)}
        # Growth is known only afterwards.
        growth = pool.stats().reserved_bytes - reserved
        if growth > 0:
            _tell("alloc_preprocess", device_id=device, mem_size=growth)
            _tell("alloc_postprocess", device_id=device, mem_size=growth, mem_ptr=memory.ptr)
        return memory
    finally:
        _tell("malloc_postprocess", **request, **result)


def tell_of_free(event: str, device: int, size: int, address: int, identity: int) -> None:
    _tell(event, device_id=device, mem_size=size, mem_ptr=address, pmem_id=identity)
