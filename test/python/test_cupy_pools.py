"""CuPy's own calls for its default pools, and its memory hooks."""

import gc
import io
import json

import numpy as np
import pytest
from support import MIB, interrupt_often, on_gpu, python, stalled

import streampool

cupy, pytestmark = on_gpu("cupy")


@pytest.fixture(autouse=True)
def cupys():
    import streampool.cupy

    streampool.cupy.install()
    gc.collect()
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(0)


@pytest.fixture
def ours():
    return streampool.Device("cuda").default_pool()


def block(size):
    return cupy.empty(size, "uint8")


def test_it_counts_cupys_arrays_and_not_other_blocks(cupys, ours):
    assert isinstance(cupys, cupy.cuda.MemoryPool)
    assert cupy.cuda.get_allocator() == cupys.malloc
    before = cupys.used_bytes()
    other = streampool.Buffer(16 * MIB, streampool.Queue(ours.device()))
    array = block(400)
    assert cupys.used_bytes() == before + 512
    assert cupys.total_bytes() == ours.stats().reserved_bytes - other.size()
    del array
    assert cupys.used_bytes() == before
    assert cupys.free_bytes() == cupys.total_bytes() - before
    assert cupys.n_free_blocks() > 0


def test_free_all_blocks_gives_back_what_is_still_pending(cupys, ours):
    before = ours.stats().reserved_bytes
    with cupy.cuda.Stream(non_blocking=True):
        array = block(1024 * MIB)
        for _ in range(100):
            array += 1
        del array
    assert ours.stats().reserved_bytes >= 1024 * MIB
    cupys.free_all_blocks()
    assert ours.stats().reserved_bytes == before


def test_free_all_blocks_does_not_wait_with_nothing_to_free(cupys):
    with cupy.cuda.Stream(non_blocking=True) as stream, stalled(stream.ptr):
        cupys.free_all_blocks()
        assert not stream.done


def test_a_limit_refuses_what_exceeds_it_and_nothing_else(cupys, ours):
    other = streampool.Buffer(64 * MIB, streampool.Queue(ours.device()))
    cupys.set_limit(size=cupys.used_bytes() + 1024)
    assert cupys.get_limit() == cupys.used_bytes() + 1024
    arrays = [block(512), block(1)]
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match="limit set to"):
        block(1)
    arrays.append(arrays)  # Garbage makes room too.
    del arrays
    assert block(1024).size == 1024
    assert streampool.Buffer(other.size(), streampool.Queue(ours.device())).data() != 0
    with pytest.raises(ValueError, match="fraction"):
        cupys.set_limit(fraction=2)


def test_the_environments_limit_bounds_arrays_and_the_cache():
    code = """if 1:
        import cupy, streampool
        pool, M = cupy.get_default_memory_pool(), 2**20
        assert pool.get_limit() == 256 * M
        for stream in [cupy.cuda.Stream(non_blocking=True) for _ in range(8)]:
            with stream:
                array = cupy.zeros(200 * M, "uint8")
                for _ in range(50):
                    array += 1
                del array
            assert streampool.Device("cuda").default_pool().stats().reserved_bytes <= 256 * M
        cupy.empty(257 * M, "uint8")
    """
    limit = {"CUPY_GPU_MEMORY_LIMIT": str(256 * MIB)}
    result = python("-m", "streampool", "run", "-c", code, expect=1, **limit)
    assert "OutOfMemoryError" in result.stderr, result.stderr


def test_the_pinned_twin_gives_back_what_uploads_took():
    ours = streampool.Device("cuda").default_pool("host")
    pinned = cupy.get_default_pinned_memory_pool()
    pinned.free_all_blocks()
    before = ours.stats().reserved_bytes
    memory = pinned.malloc(64 * MIB)
    np.frombuffer(memory, "uint8", 64 * MIB)[:] = 1
    assert ours.stats().reserved_bytes >= 64 * MIB
    del memory
    assert pinned.n_free_blocks() > 0
    pinned.free_all_blocks()
    assert ours.stats().reserved_bytes == before


def test_hooks_get_the_calls_that_cupys_own_pool_makes():
    from cupy.cuda.memory_hooks import DebugPrintHook

    def calls_from(allocate):
        log = io.StringIO()
        with cupy.cuda.using_allocator(allocate), DebugPrintHook(log):
            for _ in range(2):
                block(64 * MIB - 1)
        lines = [json.loads(line) for line in log.getvalue().splitlines()]
        assert all(line["mem_ptr"] for line in lines)
        assert lines[1]["pmem_id"] == lines[2]["pmem_id"]
        return [(line["hook"], line.get("size"), line["mem_size"]) for line in lines]

    assert calls_from(cupy.cuda.get_allocator()) == calls_from(cupy.cuda.MemoryPool().malloc)


def test_a_hook_that_fails_loses_no_block(cupys):
    class Failing(cupy.cuda.MemoryHook):
        def malloc_postprocess(self, **arguments):
            raise KeyError

    before = cupys.used_bytes()
    with Failing(), pytest.raises(KeyError):
        block(MIB)
    gc.collect()
    assert cupys.used_bytes() == before


def test_interrupts_lose_nothing_with_a_limit_and_a_hook(cupys):
    class Idle(cupy.cuda.MemoryHook):
        def free_preprocess(self, **arguments):
            sum(range(1000))

    before = cupys.used_bytes()
    cupys.set_limit(size=before + 64 * MIB)
    with Idle():
        interrupt_often(lambda: block(4096))
    assert cupys.used_bytes() == before
