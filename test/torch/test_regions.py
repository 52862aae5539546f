"""Regions, and their pauses."""

import itertools

import pytest
from support import GIB, MIB, fresh_torch_pool, on_gpu

import streampool

torch, pytestmark = on_gpu("torch")
regions, _ = on_gpu("streampool.torch") if torch else (None, None)
numbers = itertools.count()


@pytest.fixture(autouse=True)
def pool():
    yield fresh_torch_pool(torch)
    torch.cuda.set_per_process_memory_fraction(1.0)
    regions.resume()


@pytest.fixture
def name():
    return f"region {next(numbers)}"


def counting(size):
    return torch.arange(size // 4, dtype=torch.int32, device="cuda")


def is_counting(tensor):
    return torch.equal(tensor, counting(tensor.nbytes))


def pool_of(tensor):
    return streampool.pointer_info(tensor.data_ptr()).pool


def free_bytes():
    return torch.cuda.mem_get_info()[0]


def capture(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = work()
    return graph, output


def test_a_region_gives_its_memory_back_and_keeps_its_tensors(name):
    with regions.region(name):
        inside = counting(GIB)
    outside = counting(MIB)
    address, free, reserved = inside.data_ptr(), free_bytes(), torch.cuda.memory_reserved()
    regions.pause(name)
    regions.pause(name)
    assert free_bytes() - free >= 0.99 * GIB
    assert torch.cuda.memory_reserved() == reserved - GIB
    assert is_counting(outside)
    torch.full((2 * GIB,), 7, dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()
    regions.resume(name)
    regions.resume(name)
    assert inside.data_ptr() == address
    assert is_counting(inside)
    assert regions.region_pool(name).release_host_copy() == GIB


def test_a_region_that_keeps_nothing_comes_back_as_zeros(name):
    with regions.region(name, keep=False):
        inside = counting(8 * MIB)
    with regions.region(name):
        later = counting(1024)
    regions.pause(name)
    regions.resume(name)
    assert not inside.any()
    assert not later.any()
    assert regions.region_pool(name).host_copy_bytes() == 0
    with pytest.raises(ValueError, match="made with keep=False"), regions.region(name, keep=True):
        pass


def test_the_innermost_region_has_a_tensor_and_its_gradient(name, pool):
    with regions.region(name + " outer"):
        with regions.region(name):
            weight = torch.ones(1000, device="cuda", requires_grad=True)
            (weight * weight).sum().backward()
        outer = counting(1024)
    assert pool_of(weight) == pool_of(weight.grad) == regions.region_pool(name)
    assert pool_of(outer) == regions.region_pool(name + " outer")
    assert pool_of(counting(1024)) == pool


def test_a_graph_pauses_with_its_region(name):
    with regions.region(name):
        source = counting(64 * MIB)
        graph, output = capture(lambda: (source * 2) + 1)
    assert pool_of(output) == regions.region_pool(name)
    owners = {segment["segment_pool_id"] for segment in torch.cuda.memory_snapshot()}
    assert graph.pool() in owners
    reserved = torch.cuda.memory_reserved()
    regions.pause(name)
    assert reserved - torch.cuda.memory_reserved() >= 192 * MIB
    regions.resume(name)
    graph.replay()
    assert torch.equal(output, (counting(64 * MIB) * 2) + 1)
    graph = output = source = None
    torch.cuda.empty_cache()
    assert regions.region_pool(name).stats().reserved_bytes == 0


def test_other_regions_multiply_and_draw_while_the_first_is_paused(name):
    def work():
        layer = torch.nn.Linear(512, 512, device="cuda", dtype=torch.bfloat16)
        ones = torch.ones(64, 512, device="cuda", dtype=torch.bfloat16)
        with torch.no_grad():
            layer(ones)
            return layer, ones, *capture(lambda: layer(torch.rand_like(ones)) @ layer.weight)

    with regions.region(name):
        first = work()
    del first
    torch.cuda.empty_cache()
    # Nothing that PyTorch shares has been left there.
    assert regions.region_pool(name).stats().allocated_bytes == 0
    regions.pause(name)
    with regions.region(name + " second"):
        _layer, _ones, graph, output = work()
    graph.replay()
    assert output.isfinite().all()


def test_a_paused_region_takes_frees_and_refuses_tensors(name):
    with regions.region(name):
        kept, freed = counting(MIB), counting(256 * MIB)
    regions.pause(name)
    del freed
    with pytest.raises(RuntimeError, match="the pool is paused"), regions.region(name):
        counting(MIB)
    assert torch.cuda.memory_stats()["allocated_bytes.all.current"] >= MIB
    torch.cuda.empty_cache()
    regions.resume(name)
    assert regions.region_pool(name).stats().reserved_bytes < 16 * MIB
    assert is_counting(kept)


def test_with_no_name_everything_pauses(name):
    plain = counting(32 * MIB)
    graph, output = capture(lambda: plain + 1)
    private = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(private):
        pooled = counting(32 * MIB)
    with regions.region(name, keep=False):
        dropped = counting(32 * MIB)
    unmapped = streampool.Pool(streampool.Device("cuda"), "mapping=off")
    regions.pause()
    assert torch.cuda.memory_reserved() == 0
    assert not unmapped.is_paused()
    with pytest.raises(RuntimeError, match="the pool is paused"):
        counting(MIB)
    regions.resume()
    graph.replay()
    assert is_counting(output - 1)
    assert is_counting(pooled)
    assert not dropped.any()


def test_a_resume_that_lacks_room_changes_nothing(name):
    with regions.region(name):
        first = counting(256 * MIB)
    with regions.region(name + " second"):
        second = counting(256 * MIB)
    regions.pause(name)
    regions.pause(name + " second")
    limit = torch.cuda.memory_reserved() + 600 * MIB
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    rival = counting(200 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match=r"lacks \d+ bytes"):
        regions.resume()
    assert regions.region_pool(name).is_paused()
    del rival
    regions.resume()
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert is_counting(first)
    assert is_counting(second)


def test_a_pause_that_one_pool_refuses_leaves_all_running(name, pool):
    with regions.region(name + " dropped", keep=False):
        spared = counting(MIB)
    with regions.region(name):
        exported = counting(MIB)
    streampool.export_block(exported.data_ptr())
    with pytest.raises(streampool.Error, match="exported"):
        regions.pause()
    assert not pool.is_paused()
    assert is_counting(spared)


def test_a_pause_in_a_capture_is_refused_and_the_capture_goes_on(name):
    with regions.region(name):
        source = counting(MIB)

    def work():
        with pytest.raises(streampool.Error, match="a graph is being captured"):
            regions.pause(name)
        return source + 1

    graph, output = capture(work)
    graph.replay()
    assert is_counting(output - 1)


def test_an_unknown_name_is_refused(name):
    with pytest.raises(ValueError, match=f"there is no region '{name}'"):
        regions.pause(name)
