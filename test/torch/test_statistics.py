"""What memory_stats says of the pools."""

import random
import time

import pytest
from support import KIB, MIB, fresh_torch_pool, on_gpu, python

torch, pytestmark = on_gpu("torch")


@pytest.fixture(autouse=True)
def pool():
    return fresh_torch_pool(torch)


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def stat(name):
    return torch.cuda.memory_stats()[name]


def surveyed(name):
    time.sleep(0.2)  # Reads in quick succession may share a survey.
    return stat(name)


@pytest.mark.parametrize("seed", range(4))
def test_the_non_releasable_bytes_are_those_that_empty_cache_leaves(pool, seed):
    rng, kept = random.Random(seed), []
    for _ in range(4):
        kept += [block(int(2 ** rng.uniform(8, 28))) for _ in range(100)]
        kept = rng.sample(kept, len(kept) // 3)
    foretold = surveyed("inactive_split_bytes.all.current")
    assert 0 < foretold < torch.cuda.memory_reserved() - pool.stats().allocated_bytes
    torch.cuda.empty_cache()
    left = torch.cuda.memory_reserved() - pool.stats().allocated_bytes
    assert stat("inactive_split_bytes.all.current") == left == foretold
    assert stat("inactive_split_bytes.large_pool.peak") >= left
    assert stat("inactive_split.all.current") > 0
    assert stat("segment.all.current") > 0


def test_without_mapping_a_tensor_holds_its_whole_segment():
    program = """
import torch, streampool.torch
streampool.torch.install()
torch.empty(2**26, dtype=torch.uint8, device="cuda")
kept = torch.empty(2**24, dtype=torch.uint8, device="cuda")
stats = torch.cuda.memory_stats()
print(stats["inactive_split_bytes.all.current"] >> 20, stats["segment.all.current"])
"""
    assert python("-c", program, STREAMPOOL_CONF="mapping=off").stdout.split() == ["48", "1"]


def test_reserved_totals_count_what_came_and_went_between_reads(pool):
    before = torch.cuda.memory_reserved()
    for _ in range(3):
        block(256 * MIB)
        torch.cuda.empty_cache()
    taken = stat("reserved_bytes.all.allocated")
    assert taken == stat("reserved_bytes.all.freed") == pytest.approx(3 * 256 * MIB, rel=0.05)
    block(512 * MIB)
    pool.device().synchronize()
    pool.trim()
    assert stat("reserved_bytes.all.freed") - taken == torch.cuda.max_memory_reserved() - before
    torch.cuda.reset_accumulated_memory_stats()
    assert stat("reserved_bytes.all.allocated") == stat("reserved_bytes.all.freed") == 0


def test_driver_calls_stand_still_in_a_warm_pool():
    block(64 * MIB), block(KIB)
    calls = stat("num_device_alloc")
    assert calls > 0
    block(64 * MIB), block(KIB)
    assert (stat("num_device_alloc"), stat("num_device_free")) == (calls, 0)
    assert stat("num_sync_all_streams") == 0
    torch.cuda.empty_cache()
    assert stat("num_device_alloc") == calls
    assert stat("num_device_free") > 0
    assert stat("num_sync_all_streams") == 1


def test_a_dropped_mem_pool_stays_in_the_totals():
    private = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(private):
        block(64 * MIB)
    calls = stat("num_device_alloc")
    del private
    assert stat("num_device_alloc") == calls > 0
    assert stat("reserved_bytes.all.allocated") == stat("reserved_bytes.all.freed") == 64 * MIB


def test_reading_leaves_a_capture_whole():
    graph, counter = torch.cuda.CUDAGraph(), block(1).fill_(0).add_(1)
    with torch.cuda.stream(torch.cuda.Stream()):
        block(64 * MIB)
        torch.cuda.synchronize()
        graph.capture_begin()
        counter.add_(1)
        assert surveyed("segment.all.current") > 0
        graph.capture_end()
    graph.replay()
    assert counter.item() == 2
