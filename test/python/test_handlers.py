"""Out-of-memory handlers."""

import gc
import weakref

import pytest
from support import GIB, MIB, allocate_natively, python

import streampool
from streampool import Buffer, Device, OutOfMemory, Pool, Queue


@pytest.fixture
def pool():
    pool = Pool(Device("sim"), "limit=8M")
    yield pool
    pool.set_out_of_memory_handler(None)


def test_a_handler_frees_blocks_until_the_request_fits(pool):
    queue, sizes = Queue(pool.device()), []
    cache = [Buffer(4 * MIB, queue, pool=pool) for _ in range(2)]

    def evict(size):
        sizes.append(size)
        return bool(cache) and cache.pop() is not None

    pool.set_out_of_memory_handler(evict)
    assert pool.allocate(8 * MIB, queue) != 0
    with pytest.raises(OutOfMemory):
        pool.allocate_sync(MIB)
    assert sizes == [8 * MIB, 8 * MIB, MIB]


def test_a_handler_belongs_to_the_pool_and_not_to_a_python_object(pool):
    other, sizes = Pool(pool.device(), "limit=8M"), []

    def alias():
        return next(one for one in streampool.all_pools() if one == pool)

    def handler(size):
        sizes.append(size)

    kept = weakref.ref(handler)
    alias().set_out_of_memory_handler(lambda _: pytest.fail("it was replaced"))
    alias().set_out_of_memory_handler(handler)
    other.set_out_of_memory_handler(lambda _: pytest.fail("it is another pool's"))
    del handler
    gc.collect()
    with pytest.raises(OutOfMemory):
        pool.allocate_sync(GIB)
    alias().set_out_of_memory_handler(None)
    with pytest.raises(OutOfMemory):
        pool.allocate_sync(2 * GIB)
    assert (sizes, kept()) == ([GIB], None)


def test_a_handler_may_remove_itself(pool):
    pool.set_out_of_memory_handler(lambda _: pool.set_out_of_memory_handler(None) or True)
    with pytest.raises(OutOfMemory):
        pool.allocate_sync(GIB)


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_the_allocation_raises_what_the_handler_raised(pool, kind):
    def handler(size):
        with pytest.raises(OutOfMemory):
            pool.allocate_sync(size)
        raise kind("from the handler")

    pool.set_out_of_memory_handler(handler)
    with pytest.raises(kind, match="from the handler"):
        pool.allocate_sync(GIB)
    with pytest.raises(kind, match="from the handler"):
        Buffer(GIB, Queue(pool.device()), pool=pool)
    pool.set_out_of_memory_handler(lambda _: False)
    with pytest.raises(OutOfMemory):
        pool.allocate_sync(GIB)


def test_an_exception_is_printed_if_another_library_allocates(capsys):
    pool = Device("sim").default_pool()
    pool.set_out_of_memory_handler(lambda size: size / 0)
    pool.deallocate_sync(pool.allocate_sync(MIB))
    status = allocate_natively(1024 * GIB)
    pool.set_out_of_memory_handler(None)
    assert status == 6  # Out of memory.
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_handlers_are_removed_before_the_interpreter_goes():
    script = """
import atexit
@atexit.register  # So it runs after the package's.
def allocate():
    try:
        pool.allocate_sync(1 << 30)
    except MemoryError:
        print("refused")
import streampool
pool = streampool.Pool(streampool.Device("sim"), "limit=8M")
pool.set_out_of_memory_handler(print)
"""
    result = python("-c", script)
    assert (result.stdout, result.stderr) == ("refused\n", "")
