"""Tensors that are allocated and freed with no lock, beside those that need it."""

import queue
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import KIB, MIB, fresh_torch_pool, on_gpu

torch, pytestmark = on_gpu("torch")


@pytest.fixture(autouse=True)
def pool():
    return fresh_torch_pool(torch)


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def rounded(size):
    return -(-size // 512) * 512


def live_blocks():
    return {
        one["address"]: one["requested_size"]
        for segment in torch.cuda.memory_snapshot()
        for one in segment["blocks"]
        if one["state"] == "active_allocated"
    }


@pytest.mark.parametrize(
    ("name", "measure"),
    [("allocation", lambda size: 1), ("allocated_bytes", rounded), ("requested_bytes", int)],
)
@pytest.mark.parametrize(
    ("kind", "counts"),
    [("all", bool), ("small_pool", lambda n: n <= MIB), ("large_pool", lambda n: n > MIB)],
)
def test_each_statistic_is_exact(name, measure, kind, counts):
    rng, streams, kept = random.Random(0), [torch.cuda.Stream() for _ in range(3)], []
    before = torch.cuda.memory_stats()[f"{name}.{kind}.current"]
    allocated = freed = peak = 0
    for _ in range(1000):
        if kept and rng.random() < 0.48:
            size = len(kept.pop(rng.randrange(len(kept))))
            freed += measure(size) * counts(size)
            continue
        size = rng.choice([1, 513, 40 * KIB, MIB, MIB + 1, 3 * MIB])
        with torch.cuda.stream(rng.choice(streams)):
            kept.append(block(size))
        allocated += measure(size) * counts(size)
        peak = max(peak, allocated - freed)
    stats = torch.cuda.memory_stats()
    found = [stats[f"{name}.{kind}.{one}"] for one in ("current", "peak", "allocated", "freed")]
    assert found == [before + allocated - freed, before + peak, allocated, freed]


def test_there_may_be_more_tensors_than_the_table_holds(pool):
    before = torch.cuda.memory_allocated(), pool.stats().allocated_bytes
    kept = [block(100) for _ in range(100_000)]
    assert torch.cuda.memory_allocated() == before[0] + 100_000 * 512
    blocks = live_blocks()
    assert all(blocks[tensor.data_ptr()] == 100 for tensor in kept)
    kept.clear()
    assert (torch.cuda.memory_allocated(), pool.stats().allocated_bytes) == before


def test_threads_free_one_anothers_blocks(pool):
    before, handed = (torch.cuda.memory_allocated(), pool.stats().allocated_bytes), queue.Queue()

    def work(number):
        stream = torch.cuda.Stream().cuda_stream
        for step in range(5000):
            handed.put(torch.cuda.caching_allocator_alloc(512 * (1 + step % 7), 0, stream))
            torch.cuda.caching_allocator_delete(handed.get())
            if number == 0 and step % 100 == 0:
                assert all(live_blocks().values())
                assert 0 <= torch.cuda.memory_allocated() - before[0] <= 8 * 7 * 512

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    assert (torch.cuda.memory_allocated(), pool.stats().allocated_bytes) == before
    assert torch.cuda.memory_stats()["allocation.all.freed"] == 8 * 5000
    assert 7 * 512 <= torch.cuda.max_memory_allocated() - before[0] <= 8 * 7 * 512


def test_history_has_the_free_of_an_older_tensor():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        block(1)
        older = block(1001)
    torch.cuda.memory._record_memory_history(stacks="python")
    try:
        del older
        last = torch.cuda.memory._snapshot()["device_traces"][0][-1]
    finally:
        torch.cuda.memory._record_memory_history(None)
    assert (last["action"], last["size"]) == ("free_completed", 1001)
    assert last["stream"] == side.cuda_stream


def test_a_second_free_is_refused():
    block(1)
    address = torch.cuda.caching_allocator_alloc(KIB)
    torch.cuda.caching_allocator_delete(address)
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.cuda.caching_allocator_delete(address)


def test_a_size_beyond_any_memory_runs_out():
    block(1)
    with pytest.raises(torch.OutOfMemoryError):
        block(2**48 + 512)
