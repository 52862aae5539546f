"""Pause and resume."""

import ctypes

import pytest
from support import MIB, python

from streampool import Budget, Device, Error, OutOfMemory, PauseMode, Pool


@pytest.fixture
def pool():
    pool = Pool(Device("host"), "mapping=on")
    yield pool
    pool.set_pause_callbacks(None, None)


@pytest.fixture
def block(pool):
    block = pool.allocate_sync(5)
    ctypes.memmove(block, b"bytes", 5)
    yield block
    pool.deallocate_sync(block)


@pytest.mark.parametrize(
    ("mode", "contents", "saved"),
    [((), b"bytes", 2 * MIB), ((PauseMode.keep,), b"bytes", 2 * MIB), (("drop",), bytes(5), 0)],
)
def test_a_pause_keeps_or_drops_the_contents(pool, block, mode, contents, saved):
    pool.pause(*mode)
    assert (pool.is_paused(), pool.paused_bytes(), pool.stats().reserved_bytes) == (
        True,
        2 * MIB,
        0,
    )
    with pytest.raises(Error, match="the pool is paused"):
        pool.allocate_sync(1)
    pool.resume()
    assert pool.is_paused() is False
    assert ctypes.string_at(block, 5) == contents
    assert (pool.host_copy_bytes(), pool.release_host_copy()) == (saved, saved)


def test_a_resume_that_lacks_room_says_how_much():
    device, budget = Device("sim"), Budget(8 * MIB)
    pool = Pool(device, budget=budget)
    block = pool.allocate_sync(6 * MIB)
    pool.pause()
    budget.set_limit(4 * MIB)
    with pytest.raises(OutOfMemory, match=f"lacks {2 * MIB} bytes"):
        pool.resume()
    assert pool.is_paused()
    pool.deallocate_sync(block)


def test_callbacks_run_while_the_blocks_are_there(pool, block):
    seen = []
    pool.set_pause_callbacks(
        lambda: seen.append(("before", ctypes.string_at(block, 5))),
        lambda: seen.append(("after", ctypes.string_at(block, 5))),
    )
    pool.pause()
    pool.resume()
    pool.set_pause_callbacks(None, None)
    pool.pause()
    assert seen == [("before", b"bytes"), ("after", b"bytes")]


def test_what_a_callback_raises_reaches_the_caller(pool):
    pool.set_pause_callbacks(lambda: 1 / 0, None)
    with pytest.raises(ZeroDivisionError):
        pool.pause()
    assert not pool.is_paused()
    pool.set_pause_callbacks(None, lambda: 1 / 0)
    pool.pause()
    with pytest.raises(ZeroDivisionError):
        pool.resume()
    assert not pool.is_paused()


def test_bad_arguments_are_refused(pool):
    with pytest.raises(TypeError, match="a function or None"):
        pool.set_pause_callbacks(1, None)
    with pytest.raises(Error, match="discard"):
        pool.pause("discard")
    assert not pool.is_paused()


def test_overflow_is_counted_summed_up_and_brought_home():
    code = """if 1:
        import numpy, streampool
        queue = streampool.Queue(streampool.Device("host"))
        pool = queue.device().default_pool()
        full = streampool.Buffer(8 << 20, queue)
        array = numpy.from_dlpack(streampool.Buffer(4 << 20, queue))
        array[:] = 7
        assert pool.overflow_stats() == streampool.OverflowStats(4 << 20, 4 << 20, 4 << 20, 1)
        del full
        assert pool.bring_home() == 4 << 20
        assert (array == 7).all() and pool.overflow_stats().reserved_bytes == 0
    """
    knobs = "mapping=on,limit=8M,overflow=1G"
    result = python("-m", "streampool", "run", "--conf", knobs, "-c", code)
    assert "8.0 MiB reserved, 4.0 MiB overflow; 2 allocations" in result.stderr
