import collections
import ctypes
import functools
import gc

import pytest
from support import MIB, interrupt_often, on_gpu, stalled

import streampool

_, pytestmark = on_gpu("cuda.core")


@pytest.fixture
def device():
    import cuda.core

    device = cuda.core.Device()
    device.set_current()
    return device


def resource_of(pool=None):
    from streampool.cuda_core import MemoryResource

    return MemoryResource(pool)


def test_a_device_allocates_from_the_default_pool(device):
    pool = streampool.Device("cuda").default_pool()
    before, own = pool.stats().allocated_bytes, device.memory_resource
    device.memory_resource = resource_of()
    try:
        buffer = device.allocate(MIB, stream=device.default_stream)
    finally:
        device.memory_resource = own
    assert pool.stats().allocated_bytes == before + MIB
    assert (buffer.size, buffer.device_id, buffer.is_host_accessible) == (MIB, 0, False)
    del buffer
    gc.collect()
    assert pool.stats().allocated_bytes == before


@pytest.mark.parametrize(("kind", "device_id"), [("host", -1), ("shared", 0)])
def test_bytes_pass_between_kinds(device, kind, device_id):
    stream = device.create_stream()
    resource = resource_of(streampool.Pool(streampool.Device("cuda"), kind=kind))
    assert (resource.device_id, resource.is_managed) == (device_id, kind == "shared")
    on_host = resource.allocate(64, stream=stream)
    on_device = resource_of().allocate(64, stream=stream)
    on_device.fill(7, stream=stream)
    on_device.copy_to(on_host, stream=stream)
    stream.sync()
    assert on_host.is_host_accessible
    assert ctypes.string_at(int(on_host.handle), 64) == b"\7" * 64
    on_host.close()
    assert resource.pool.stats().allocated_bytes == 0


def test_a_stream_reuses_its_block_at_once_and_others_wait(device):
    first, second = device.create_stream(), device.create_stream()
    resource = resource_of(streampool.Pool(streampool.Device("cuda")))

    def address_on(stream):
        return int(resource.allocate(8 * MIB, stream=stream).handle)

    with stalled(int(first.handle)):
        address = address_on(first)
        assert address_on(first) == address
        assert address_on(second) != address


def test_a_graph_builders_buffer_serves_each_launch(device):
    stream = device.create_stream()
    pinned = resource_of(streampool.Device("cuda").default_pool("host"))
    result = pinned.allocate(64, stream=stream)
    builder = device.create_graph_builder().begin_building()
    temporary = resource_of().allocate(64, stream=builder)
    temporary.fill(9, stream=builder)
    temporary.copy_to(result, stream=builder)
    temporary.close(builder)
    graph = builder.end_building().complete()
    for _ in range(2):
        ctypes.memset(int(result.handle), 0, 64)
        graph.launch(stream)
        stream.sync()
        assert ctypes.string_at(int(result.handle), 64) == b"\x09" * 64


def test_bad_requests_are_refused(device):
    resource = resource_of(streampool.Pool(streampool.Device("cuda"), "limit=2M"))
    with pytest.raises(streampool.OutOfMemory, match="limit"):
        resource.allocate(4 * MIB, stream=device.default_stream)
    with pytest.raises(streampool.Error, match="-1 is not from 0"):
        resource.allocate(-1, stream=device.default_stream)
    with pytest.raises(streampool.Error):
        resource_of(streampool.Pool(streampool.Device("host")))
    assert resource.allocate(0, stream=device.default_stream).size == 0


def test_interrupts_lose_nothing(device):
    resource, stream = (
        resource_of(streampool.Pool(streampool.Device("cuda"))),
        device.create_stream(),
    )
    allocate = functools.partial(resource.allocate, stream=stream)
    # Each buffer goes before Python can raise: cuda.core cannot free one while a stack unwinds.
    interrupt_often(lambda: collections.deque(map(allocate, [4096]), maxlen=0))
    assert resource.pool.stats().allocated_bytes == 0
