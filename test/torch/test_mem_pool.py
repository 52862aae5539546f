"""A torch.cuda.MemPool that has no allocator of its own."""

import pytest
from support import GIB, MIB, fresh_torch_pool, on_gpu, python, stalled

import streampool

torch, pytestmark = on_gpu("torch")


@pytest.fixture(autouse=True)
def pool():
    yield fresh_torch_pool(torch)
    torch.cuda.set_per_process_memory_fraction(1.0)


def block(size, private=None):
    if private is None:
        return torch.empty(size, dtype=torch.uint8, device="cuda")
    with torch.cuda.use_mem_pool(private):
        return block(size)


def held_by(private):
    return sum(segment["total_size"] for segment in private.snapshot())


def leave_room(size):
    limit = torch.cuda.memory_reserved() + size
    torch.cuda.set_per_process_memory_fraction((limit + 1) / torch.cuda.mem_get_info()[1])
    return limit


def test_a_mem_pool_keeps_its_memory_apart():
    before = torch.cuda.memory_reserved()
    private = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(private):
        assert private.use_count() == 2
        inside = block(32 * MIB)
    address = inside.data_ptr()
    assert [(one["address"], one["allocated_size"]) for one in private.snapshot()] == [
        (address, 32 * MIB)
    ]
    del inside
    assert block(32 * MIB).data_ptr() != address
    with torch.cuda.use_mem_pool(private):
        assert block(32 * MIB).data_ptr() == address
    del private
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == before


def test_a_mem_pool_reuses_blocks_that_other_streams_have_finished_with():
    private, side = torch.cuda.MemPool(), torch.cuda.Stream()
    addresses = set()
    with torch.cuda.use_mem_pool(private):
        for _ in range(10):
            inside = block(32 * MIB)
            inside.record_stream(side)
            addresses.add(inside.data_ptr())
            del inside
            torch.cuda.synchronize()
    assert len(addresses) == 1


def test_a_freed_tensor_makes_room_for_a_larger_one():
    private = torch.cuda.MemPool()
    leave_room(3 * GIB)
    first, kept = block(2 * GIB, private), block(MIB, private).fill_(3)
    del first
    assert block(2560 * MIB, private).fill_(1)[-1] == 1
    assert (kept == 3).all()


def test_tensors_that_grow_leave_it_near_their_size():
    private = torch.cuda.MemPool()
    tensors = [block(64 * MIB, private) for _ in range(16)]
    for step in range(1, 9):
        for index in range(16):
            tensors[index] = block((64 + step) * MIB, private)
    assert held_by(private) <= 1.1 * 16 * 72 * MIB


def test_empty_cache_takes_its_idle_memory():
    before, private = torch.cuda.memory_reserved(), torch.cuda.MemPool()
    idle, kept = block(GIB, private), block(32 * MIB, private).fill_(1)
    del idle
    assert torch.cuda.memory_reserved() - before == held_by(private) >= GIB + 32 * MIB
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() - before == held_by(private) <= 64 * MIB
    assert (kept == 1).all()


def test_one_limit_bounds_all_pools_and_they_make_room_for_one_another():
    first, second = torch.cuda.MemPool(), torch.cuda.MemPool()
    limit = leave_room(GIB + 64 * MIB)
    for private in (None, first, second, None, second):
        block(GIB, private).fill_(1)
    kept = block(GIB, first)
    for private in (None, first, second):
        with pytest.raises(torch.OutOfMemoryError, match="a limit of"):
            block(kept.numel(), private)
    assert limit - 64 * MIB <= torch.cuda.max_memory_reserved() <= limit


def test_the_peak_is_that_of_all_pools_together():
    before, private = torch.cuda.memory_reserved(), torch.cuda.MemPool()
    both = [block(GIB), block(GIB, private)]
    del both, private
    torch.cuda.empty_cache()
    assert torch.cuda.max_memory_reserved() - before == pytest.approx(2 * GIB, abs=64 * MIB)
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_reserved() == before


def test_it_makes_room_for_another_library_on_a_full_device(pool):
    private = torch.cuda.MemPool()
    size = torch.cuda.mem_get_info()[0] // 5 * 3
    block(size, private)
    pool.deallocate_sync(pool.allocate_sync(size))
    assert held_by(private) < size


@pytest.mark.parametrize("use_on_oom", [False, True])
def test_it_lends_the_rest_of_a_page_only_on_request(use_on_oom):
    private = torch.cuda.MemPool(use_on_oom=use_on_oom)
    kept = block(MIB, private)
    leave_room(0)
    allocated, others = private.snapshot()[0]["allocated_size"], []
    with pytest.raises(torch.OutOfMemoryError):
        others.extend(block(MIB) for _ in range(10_000))
    assert private.snapshot()[0]["allocated_size"] == allocated + use_on_oom * kept.numel()


def test_record_stream_protects_its_tensors():
    private, side = torch.cuda.MemPool(), torch.cuda.Stream()
    source, copy = block(16 * MIB, private).fill_(1), block(16 * MIB)
    side.wait_stream(torch.cuda.current_stream())
    with stalled(side.cuda_stream):
        with torch.cuda.stream(side):
            copy.copy_(source)
        source.record_stream(side)
        del source
        others = [block(16 * MIB, private).fill_(2) for _ in range(4)]
    side.synchronize()
    assert len(others) == 4
    assert (copy == 1).all()


def test_a_tensor_may_outlive_it():
    before, private = torch.cuda.memory_reserved(), torch.cuda.MemPool()
    kept, name = block(32 * MIB, private).fill_(5), private.id
    block(256 * MIB, private)
    del private
    segments = torch.cuda.memory_snapshot()
    assert sum(one["total_size"] for one in segments) == torch.cuda.memory_reserved()
    assert [one["total_size"] for one in segments if one["segment_pool_id"] == name] == [32 * MIB]
    kept.record_stream(torch.cuda.Stream())
    assert (kept == 5).all()
    del kept
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == before


def test_dropped_ones_leave_no_pool_behind():
    count = len(streampool.all_pools())
    for _ in range(100):
        block(MIB, torch.cuda.MemPool())
    torch.cuda.empty_cache()
    assert len(streampool.all_pools()) == count


@pytest.mark.parametrize("is_dropped", [False, True])
def test_graphs_share_its_memory_and_give_it_back(is_dropped):
    first, second, private = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph(), torch.cuda.MemPool()
    name = private.id

    def held():
        return sum(one["total_size"] for one in torch.cuda.memory_snapshot(name))

    with torch.cuda.graph(first, pool=name):
        address = block(64 * MIB).fill_(1).data_ptr()
    if is_dropped:
        del private
    with torch.cuda.graph(second, pool=name):
        output = block(64 * MIB).fill_(2)
    assert output.data_ptr() == address
    torch.cuda.empty_cache()
    first.replay()
    second.replay()
    assert (output == 2).all()
    assert held() >= 64 * MIB
    del first, second, output
    torch.cuda.empty_cache()
    assert held() == 0


def test_a_graph_keeps_the_tensors_of_its_warm_up():
    graph, private = torch.cuda.CUDAGraph(), torch.cuda.MemPool()
    workspace = block(64 * MIB, private)
    with torch.cuda.graph(graph, pool=private.id):
        output = workspace.fill_(3).clone()
    del workspace
    torch.cuda.empty_cache()
    graph.replay()
    assert (output == 3).all()
    del graph, output
    torch.cuda.empty_cache()
    assert held_by(private) == 0


def test_it_may_be_used_inside_other_pools_captures():
    graphs, private, addresses = (
        [torch.cuda.CUDAGraph() for _ in range(2)],
        torch.cuda.MemPool(),
        set(),
    )
    for graph in graphs:
        with torch.cuda.graph(graph):
            scratch = block(64 * MIB, private).fill_(4)
            output = scratch.clone()
        addresses.add(scratch.data_ptr())
        del scratch
    torch.cuda.empty_cache()
    graphs[1].replay()
    assert (output == 4).all()
    assert len(addresses) == 1


def test_a_checkpoint_takes_it_only_without_ordinary_tensors():
    private = torch.cuda.MemPool()
    kept = block(MIB, private)
    with pytest.raises(RuntimeError, match="first checkpoint while it is empty"):
        torch._C._cuda_getCheckpointState(0, private.id)
    del kept
    torch._C._cuda_getCheckpointState(0, private.id)
    kept = block(MIB, private)
    torch._C._cuda_getCheckpointState(0, private.id)
    assert torch._C._cuda_checkPoolLiveAllocations(0, private.id, {kept.data_ptr()})


def test_what_nccl_may_have_registered_stays_in_place():
    program = """
import torch, streampool.torch
streampool.torch.install()
private = torch.cuda.MemPool()
with torch.cuda.use_mem_pool(private):
    kept = torch.empty(2**26, dtype=torch.uint8, device="cuda")
shown = [(one["address"], one["total_size"]) for one in private.snapshot()]
assert shown == [(kept.data_ptr(), 2**26)]
del kept
torch.cuda.empty_cache()
assert [(one["address"], one["total_size"]) for one in private.snapshot()] == shown
del private
assert torch.cuda.memory_reserved() == 0
print("stayed")
"""
    hook = {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": "1", "STREAMPOOL_CONF": "mapping=off"}
    assert "stayed" in python("-c", program, **hook).stdout


def test_it_shares_the_knobs_limit_and_has_a_recording_of_its_own(tmp_path):
    program = """
import pytest, torch, streampool.torch
streampool.torch.install()
outside, private = torch.empty(600 << 20, dtype=torch.uint8, device="cuda"), torch.cuda.MemPool()
with torch.cuda.use_mem_pool(private):
    torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty_like(outside)
"""
    python("-c", program, STREAMPOOL_CONF=f"limit=1G,initial_size=600M,record={tmp_path}/run.csv")
    default, private = tmp_path / "run.csv", set(tmp_path.iterdir())
    private.remove(default)
    assert f",{600 * MIB}," in default.read_text()
    assert [f",{300 * MIB}," in one.read_text() for one in private] == [True]
