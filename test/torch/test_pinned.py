"""pin_memory, from the default host pool."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import KIB, MIB, fresh_torch_pool, on_gpu, python, stalled

import streampool

torch, pytestmark = on_gpu("torch")


def empty_host_cache():
    torch.cuda.synchronize()
    torch._C._host_emptyCache()


@pytest.fixture(autouse=True)
def pool():
    fresh_torch_pool(torch)
    pool = streampool.Device("cuda").default_pool("host")
    pinned(1)
    empty_host_cache()
    torch.cuda.reset_peak_host_memory_stats()
    torch.cuda.reset_accumulated_host_memory_stats()
    limit = pool.limit()
    yield pool
    pool.set_limit(limit)


def pinned(size, value=0):
    return torch.empty(size, dtype=torch.uint8, pin_memory=True).fill_(value)


def on_device(size, value=0):
    return torch.full((size,), value, dtype=torch.uint8, device="cuda")


def await_allocated_bytes(pool, expected):
    """The driver tells of a graph's end a moment later."""
    deadline = time.monotonic() + 10
    while pool.stats().allocated_bytes != expected:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("size", [1, 3 * KIB, 4 * KIB, 100_001, 3 * MIB + 1, 20 * MIB])
def test_a_pinned_tensor_is_an_aligned_block_of_the_pool(pool, size):
    before = pool.stats().requested_bytes
    tensors = [torch.ones(size, dtype=torch.uint8).pin_memory() for _ in range(3)]
    assert 3 * size <= pool.stats().requested_bytes - before < 3 * (size + 4 * KIB)
    for tensor in tensors:
        assert tensor.is_pinned()
        assert tensor[-1:].is_pinned()
        assert tensor.data_ptr() % (4 * KIB if size > 2 * KIB else 512) == 0
        assert tensor.cuda(non_blocking=True).sum() == size
    del tensors, tensor
    empty_host_cache()
    assert pool.stats().requested_bytes == before


def test_a_tensor_is_aligned_behind_another_librarys_block(pool):
    pinned(32 * MIB)
    other = pool.allocate_sync(3 * MIB + 512)
    assert pinned(3 * MIB).data_ptr() % (4 * KIB) == 0
    pool.deallocate_sync(other)


def test_an_empty_tensor_can_grow():
    tensor = pinned(0)
    assert tensor.data_ptr() == 0
    assert tensor.resize_(MIB).fill_(3).resize_(2 * MIB).is_pinned()
    assert (tensor[:MIB] == 3).all()


def test_batches_in_flight_take_the_bytes_that_they_ask_for(pool):
    before, target, side = pool.stats().reserved_bytes, on_device(66 * MIB), torch.cuda.Stream()
    torch.cuda.synchronize()
    with stalled(side.cuda_stream), torch.cuda.stream(side):
        for _ in range(6):
            target.copy_(pinned(66 * MIB), non_blocking=True)
    assert pool.stats().reserved_bytes - before == 6 * 66 * MIB
    empty_host_cache()
    assert pool.stats().reserved_bytes <= before


@pytest.mark.parametrize("size", [4 * KIB, 3 * MIB, 40 * MIB])
def test_a_tensor_that_outlives_a_far_larger_one_keeps_no_more_than_its_own(pool, size):
    before = pool.stats().reserved_bytes
    pinned(1024 * MIB)
    kept = pinned(size)
    empty_host_cache()
    assert pool.stats().reserved_bytes - before <= kept.numel() + 4 * MIB


@pytest.mark.parametrize("size", [4 * KIB, 16 * MIB])
@pytest.mark.parametrize(
    "view",
    [
        lambda whole: whole,
        lambda whole: whole[8:],
        lambda whole: torch.from_numpy(whole.numpy()[8:]),
    ],
    ids=["whole", "slice", "numpy"],
)
def test_a_source_may_be_dropped_while_its_copy_waits(size, view):
    source, side = view(pinned(size, 1)), torch.cuda.Stream()
    target = on_device(len(source))
    torch.cuda.synchronize()
    with stalled(side.cuda_stream):
        with torch.cuda.stream(side):
            target.copy_(source, non_blocking=True)
        del source
        others = [pinned(size, 2) for _ in range(4)]
    side.synchronize()
    assert len(others) == 4
    assert (target == 1).all()


def test_a_dropped_target_is_not_written_under_its_successor():
    source, side = on_device(16 * MIB, 1), torch.cuda.Stream()
    torch.cuda.synchronize()
    with stalled(side.cuda_stream):
        with torch.cuda.stream(side):
            assert source.to("cpu", non_blocking=True).is_pinned()
        successor = pinned(16 * MIB, 2)
    side.synchronize()
    assert (successor == 2).all()


def test_a_block_awaits_each_of_its_streams_and_no_other(pool):
    slow, quick, target = torch.cuda.Stream(), torch.cuda.Stream(), on_device(MIB)
    shared, single = pinned(MIB), pinned(MIB)
    before = pool.stats().allocated_bytes
    torch.cuda.synchronize()
    with stalled(slow.cuda_stream):
        for stream, source in ((slow, shared), (quick, shared), (quick, single)):
            with torch.cuda.stream(stream):
                target.copy_(source, non_blocking=True)
        del shared, single, source
        quick.synchronize()
        pinned(1)
        assert pool.stats().allocated_bytes == before - MIB
    slow.synchronize()
    pinned(1)
    assert pool.stats().allocated_bytes == before - 2 * MIB


def test_threads_upload_at_once():
    def upload(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            sizes = [1 + 7919 * step for step in range(200)]
            copies = [pinned(size, value).cuda(non_blocking=True) for size in sizes]
            return all(bool((copy == value).all()) for copy in copies)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(upload, range(1, 5)))


def test_at_the_limit_it_waits_for_copies_and_then_runs_out(pool):
    pool.set_limit(pool.stats().reserved_bytes + 64 * MIB)
    copies = []
    for value in range(4):
        torch.cuda._sleep(50_000_000)
        copies.append(pinned(48 * MIB, value).cuda(non_blocking=True))
    assert all((copy == value).all() for value, copy in enumerate(copies))
    with pytest.raises(torch.OutOfMemoryError, match=r"Tried to pin 128.*streampool reports"):
        pinned(128 * MIB)
    assert pinned(MIB).is_pinned()


def test_host_statistics(pool):
    before, target = torch.cuda.host_memory_stats(), on_device(20 * MIB)

    def rise(name):
        return torch.cuda.host_memory_stats()[name] - before[name]

    source, side = pinned(20 * MIB), torch.cuda.Stream()
    with stalled(side.cuda_stream), torch.cuda.stream(side):
        target.copy_(source, non_blocking=True)
        del source
        assert (rise("active_requests.current"), rise("active_bytes.current")) == (1, 20 * MIB)
    side.synchronize()
    assert (rise("active_bytes.current"), rise("active_bytes.peak")) == (0, 20 * MIB)
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] == pool.stats().reserved_bytes
    assert (rise("num_host_alloc"), rise("num_host_free")) == (1, 0)
    empty_host_cache()
    assert (rise("num_host_alloc"), rise("num_host_free")) == (1, 1)
    assert rise("allocated_bytes.allocated") == rise("allocated_bytes.freed") == 20 * MIB
    assert rise("allocated_bytes.peak") == 20 * MIB
    torch.cuda.reset_peak_host_memory_stats()
    torch.cuda.reset_accumulated_host_memory_stats()
    assert torch.cuda.host_memory_stats() == before


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("is_dropped_inside", [False, True])
def test_a_graph_keeps_the_source_of_its_copy(pool, is_older, is_dropped_inside):
    before = pool.stats().allocated_bytes
    graph, target = torch.cuda.CUDAGraph(), on_device(16 * MIB)
    sources = [pinned(16 * MIB, 1)] if is_older else []
    with torch.cuda.graph(graph):
        sources = sources or [pinned(16 * MIB, 1)]
        target.copy_(sources[0], non_blocking=True)
        if is_dropped_inside:
            sources.clear()
        pinned(16 * MIB, 2)
    sources.clear()
    empty_host_cache()
    others = [pinned(16 * MIB, 3) for _ in range(3)]
    graph.replay()
    assert (target == 1).all()
    del graph, others
    await_allocated_bytes(pool, before)


def test_a_graph_reads_and_writes_live_tensors_at_each_replay():
    source, result, graph = pinned(KIB), pinned(KIB), torch.cuda.CUDAGraph()
    on_device(KIB).add(1)
    with torch.cuda.graph(graph):
        result.copy_(source.cuda(non_blocking=True) + 1, non_blocking=True)
    for value in range(3):
        source.fill_(value)
        graph.replay()
        torch.cuda.synchronize()
        assert (result == value + 1).all()


def test_a_block_that_is_freed_in_a_capture_awaits_its_streams_earlier_copy(pool):
    before, side, graph = pool.stats().allocated_bytes, torch.cuda.Stream(), torch.cuda.CUDAGraph()
    source, target, counter = pinned(MIB, 1), on_device(MIB), on_device(1).add_(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(500_000_000)
        target.copy_(source, non_blocking=True)
        graph.capture_begin()
        del source
        pinned(MIB, 2)
        counter.add_(1)
        graph.capture_end()
    pinned(MIB, 3)
    side.synchronize()
    assert (target == 1).all()
    del graph
    empty_host_cache()
    await_allocated_bytes(pool, before)


def test_another_thread_pins_frees_and_empties_during_a_capture():
    side, target, counter = torch.cuda.Stream(), on_device(KIB), on_device(1).add_(1)
    in_flight, graph = [pinned(KIB)], torch.cuda.CUDAGraph()
    with torch.cuda.stream(side):
        target.copy_(in_flight[0], non_blocking=True)

    def pin():
        in_flight.clear()
        for size in (KIB, 4 * MIB, 20 * MIB, 30 * MIB):
            torch.ones(size, dtype=torch.uint8).pin_memory()
        torch._C._host_emptyCache()

    with torch.cuda.graph(graph), ThreadPoolExecutor(1) as thread:
        counter.add_(1)
        thread.submit(pin).result()
        counter.add_(1)
    graph.replay()
    assert counter.item() == 3


def test_graphs_are_captured_beside_a_thread_that_pins():
    counter, is_over = on_device(1).add_(1), threading.Event()

    def pin():
        step = 0
        while not is_over.is_set():
            step += 1
            torch.empty(MIB + step * 777_777 % (40 * MIB), dtype=torch.uint8, pin_memory=True)

    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as stack:
        pinning = thread.submit(pin)
        stack.callback(is_over.set)
        for _ in range(100):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                counter.add_(1)
                time.sleep(0.002)
            graph.replay()
    pinning.result()
    assert counter.item() == 101


def test_installing_does_not_start_cuda():
    program = """
import ctypes, torch, streampool.torch
streampool.torch.install()
torch._C._host_emptyCache()
driver, not_initialized = ctypes.CDLL("libcuda.so.1"), 3
assert driver.cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p())) == not_initialized
assert torch.ones(8).pin_memory().is_pinned()
assert streampool.Device("cuda").default_pool("host").stats().allocations == 1
kept = torch.ones(2**20).pin_memory()
kept.cuda(non_blocking=True)
"""
    assert "streampool" not in python("-c", program).stderr
