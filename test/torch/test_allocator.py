"""PyTorch's own features, on streampool."""

import ctypes
import importlib
import pickle
import time

import pytest
from support import GIB, MIB, cuda, fresh_torch_pool, on_gpu, stalled

import streampool

torch, pytestmark = on_gpu("torch")


@pytest.fixture(autouse=True)
def pool():
    pool = fresh_torch_pool(torch)
    yield pool
    pool.set_max_pending(None)
    torch.cuda.set_per_process_memory_fraction(1.0)


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def test_statistics_have_exact_peaks(pool):
    assert torch.cuda.get_allocator_backend() == "streampool"
    before = torch.cuda.memory_allocated()
    reserved = torch.cuda.memory_reserved()
    streams = [torch.cuda.Stream() for _ in range(3)]
    kept = []
    for stream in streams:
        with torch.cuda.stream(stream):
            kept += [block(64 * MIB), block(1)]
    assert pool.stats().allocated_bytes >= 192 * MIB
    kept.clear()
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() == before + 3 * (64 * MIB + 512)
    assert torch.accelerator.max_memory_allocated() == torch.cuda.max_memory_allocated()
    assert torch.cuda.max_memory_reserved() == pool.stats().peak_reserved_bytes
    assert "Allocated memory" in torch.cuda.memory_summary()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == reserved


def test_out_of_memory_carries_the_report():
    failures = torch.cuda.memory_stats()["num_ooms"]
    with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory.*streampool reports"):
        block(2**40)
    assert torch.cuda.memory_stats()["num_ooms"] == failures + 1
    assert block(MIB).fill_(1).sum() == MIB


def test_the_memory_fraction_is_the_pools_limit():
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(2 * GIB / total)
    assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(2 * GIB / total)
    block(GIB)
    block(3 * GIB // 2)
    with pytest.raises(torch.OutOfMemoryError):
        block(2 * GIB + MIB)
    assert torch.cuda.max_memory_reserved() <= 2 * GIB


def test_record_stream_protects_a_block():
    side = torch.cuda.Stream()
    source, copy = block(16 * MIB).fill_(1), block(16 * MIB)
    side.wait_stream(torch.cuda.current_stream())
    with stalled(side.cuda_stream):
        with torch.cuda.stream(side):
            copy.copy_(source)
        source.record_stream(side)
        del source
        others = [block(16 * MIB).fill_(2) for _ in range(4)]
    side.synchronize()
    assert len(others) == 4
    assert (copy == 1).all()


def test_max_pending_keeps_a_host_far_ahead_from_inflating_the_peak(pool):
    pool.set_max_pending(64 * MIB)
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    before = torch.cuda.memory_reserved()
    seen = torch.zeros(200, 2, dtype=torch.uint8, device="cuda")
    for step in range(200):
        data = block(256 * MIB).fill_(step)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            torch.cuda._sleep(10_000_000)
            seen[step, 0].copy_(data[0])
            seen[step, 1].copy_(data[-1])
        data.record_stream(side)
        del data
        main.wait_stream(side)
    assert seen.tolist() == [[step, step] for step in range(200)]
    assert torch.cuda.max_memory_reserved() - before <= GIB


def test_a_tensor_may_outlive_its_external_stream():
    handle = ctypes.c_void_p()
    cuda("cuStreamCreate", ctypes.byref(handle), 1)
    copy = block(16 * MIB)
    torch.cuda.synchronize()
    with stalled(handle.value):
        with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
            addresses = {block(8 * MIB).data_ptr() for _ in range(3)}
            assert len(addresses) == 1
            source = block(16 * MIB).fill_(1)
            copy.copy_(source)
        cuda("cuStreamDestroy", handle.value)
        address = source.data_ptr()
        del source
        assert block(16 * MIB).data_ptr() != address
    torch.cuda.synchronize()
    assert (copy == 1).all()


def test_snapshots_have_blocks_stacks_and_history(tmp_path):
    torch.cuda.memory._record_memory_history(stacks="python")
    try:
        kept = block(5 * MIB)
        block(3 * MIB)
        torch.cuda.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    finally:
        torch.cuda.memory._record_memory_history(None)
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    segments = snapshot["segments"]
    assert sum(segment["total_size"] for segment in segments) == torch.cuda.memory_reserved()
    blocks = {one["address"]: one for segment in segments for one in segment["blocks"]}
    assert blocks[kept.data_ptr()]["state"] == "active_allocated"
    assert blocks[kept.data_ptr()]["frames"][0]["name"] == "block"
    assert [(entry["action"], entry["size"]) for entry in snapshot["device_traces"][0]] == [
        ("alloc", 5 * MIB),
        ("alloc", 3 * MIB),
        ("free_requested", 3 * MIB),
        ("free_completed", 3 * MIB),
    ]
    streampool.convert_torch_snapshot(tmp_path / "snapshot.pickle", tmp_path / "trace.csv")
    assert str(3 * MIB) in (tmp_path / "trace.csv").read_text()


def test_the_profiler_sees_allocations():
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        kept = block(4 * MIB)
    assert max(event.device_memory_usage for event in profile.events()) == kept.numel()


def test_cudnn_benchmarks():
    convolution, images = torch.nn.Conv2d(16, 32, 3).double(), torch.randn(8, 16, 64, 64).double()
    expected = convolution(images)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        torch.testing.assert_close(convolution.cuda()(images.cuda()).cpu(), expected)


def test_a_graph_keeps_its_memory_until_it_is_dropped():
    values, side = torch.ones(16 * MIB, device="cuda"), torch.cuda.Stream()
    (values + values).mul(2)
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        main, total = torch.cuda.current_stream(), values + values
        for _ in range(20):
            side.wait_stream(main)
            with torch.cuda.stream(side):
                step = total + values
            total.record_stream(side)
            main.wait_stream(side)
            step.record_stream(main)
            total = step + values
        del step
    assert torch.cuda.memory_reserved() - before <= 4 * 64 * MIB + 8 * MIB
    others = [torch.zeros_like(values) for _ in range(4)]
    values.fill_(2)
    graph.replay()
    assert (total == 84).all()
    assert not any(other.any() for other in others)
    del graph, total, others
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before + 8 * MIB


def test_a_dropped_graphs_output_is_not_reused_under_a_reader():
    graph, copy, reader = torch.cuda.CUDAGraph(), block(64 * MIB), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        output = block(64 * MIB).fill_(1)
    graph.replay()
    torch.cuda.synchronize()
    with stalled(reader.cuda_stream):
        with torch.cuda.stream(reader):
            copy.copy_(output)
        del graph, output
        time.sleep(0.1)
        block(64 * MIB).fill_(2)
        torch.cuda.current_stream().synchronize()
    reader.synchronize()
    assert (copy == 1).all()


def test_graphs_share_a_pool_on_request():
    first, second = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(first):
        address = block(64 * MIB).fill_(1).data_ptr()
    with torch.cuda.graph(second, pool=first.pool()):
        output = block(64 * MIB).fill_(2)
    assert output.data_ptr() == address
    del first
    second.replay()
    assert (output == 2).all()


def test_a_graphed_training_step_matches_the_plain_one():
    def train(is_graphed):
        torch.manual_seed(0)
        layers = [torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 8)]
        model = torch.nn.Sequential(*layers).cuda()
        data = torch.randn(64, 256, device="cuda")
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        step = torch.cuda.make_graphed_callables(model, (data,)) if is_graphed else model
        for _ in range(5):
            optimizer.zero_grad()
            step(data).square().mean().backward()
            optimizer.step()
        return layers[0].weight

    torch.testing.assert_close(train(True), train(False))


def test_reduce_overhead_compilation_branches_between_graphs():
    def model(values, is_left):
        hidden = values.sin() + 1
        torch._dynamo.graph_break()
        return hidden.cos() * 2 if is_left else hidden.tanh() - hidden

    compiled = torch.compile(model, mode="reduce-overhead")
    for is_left in [True] * 4 + [False] * 4 + [True, False]:
        torch.compiler.cudagraph_mark_step_begin()
        values = torch.randn(MIB, device="cuda")
        torch.testing.assert_close(compiled(values, is_left), model(values, is_left))
    trees = importlib.import_module("torch._inductor.cudagraph_trees")
    manager = trees.get_container(0).tree_manager
    assert manager.debug_checkpointing_counter > 0


def test_a_mem_pool_may_have_an_allocator_of_its_own(pool):
    source = torch.cuda.memory.CUDAPluggableAllocator(
        str(streampool.library_path()), "streampool_cuda_alloc", "streampool_cuda_free"
    )
    private = torch.cuda.MemPool(source.allocator())
    before = torch.cuda.memory_allocated(), pool.stats().allocated_bytes
    with torch.cuda.use_mem_pool(private):
        inside = block(3 * MIB).fill_(1)
    inside.record_stream(torch.cuda.Stream())
    assert torch.cuda.memory_allocated() == before[0] + 3 * MIB
    # PyTorch's allocator has asked for a whole segment.
    assert pool.stats().allocated_bytes == before[1] + private.snapshot()[0]["total_size"]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        inside.record_stream(torch.cuda.current_stream())
        inside.fill_(2)
        del inside
    del graph, private
    torch.cuda.empty_cache()
    assert pool.stats().allocated_bytes == before[1]
