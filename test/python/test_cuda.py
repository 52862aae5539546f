"""Ordering on CUDA, with the driver alone: it runs on the stand-in too."""

import ctypes
import time

import numpy as np
import pytest
from support import MIB, cuda, needs_gpu, stalled

import streampool
from streampool import Buffer, Capture, Device, Event, MemoryKind, Pool, Queue
from streampool._native import AnyStreamBlock

pytestmark = needs_gpu


@pytest.fixture
def device():
    device = Device("cuda")
    cuda("cuCtxSetCurrent", device.native())
    yield device
    cuda("cuCtxSynchronize")


@pytest.fixture
def stream(device):
    """A non-blocking stream of which the library knows nothing."""
    handle = ctypes.c_void_p()
    cuda("cuStreamCreate", ctypes.byref(handle), 1)
    return handle.value


@pytest.mark.parametrize("given", ["own", None, 1, 2])
def test_the_consumers_stream_sees_the_queues_work(device, stream, given):
    given = stream if given == "own" else given
    queue, consumer = Queue(device), Queue.wrap(device, given or 0)
    buffer = Buffer(MIB, queue, pool=Pool(device, "zero_init=true"))
    result = Buffer(MIB, queue, pool=device.default_pool("host"))
    seen = np.from_dlpack(result)
    queue.synchronize()
    assert buffer.__dlpack_device__() == (2, 0)
    with stalled(queue.native()):
        queue.memset(buffer.data(), 7, MIB)
        buffer.__dlpack__(stream=given)
        consumer.copy(result.data(), buffer.data(), MIB)
        time.sleep(0.05)  # For a stream that does not wait to show it.
    consumer.synchronize()
    assert (seen == 7).all()


def test_a_consumer_may_decline_to_wait(device):
    queue = Queue(device)
    buffer = Buffer(MIB, queue)
    with stalled(queue.native()):
        buffer.__dlpack__(stream=-1)
        Queue.wrap(device, 0).synchronize()


def test_an_exported_block_awaits_even_a_destroyed_stream(device, stream):
    pool, queue = Pool(device), Queue(device)
    buffer = Buffer(4 * MIB, queue, pool=pool)
    address, capsule = buffer.data(), buffer.__dlpack__(stream=stream)
    with stalled(stream):
        cuda("cuStreamDestroy", stream)
        del buffer, capsule
        assert pool.allocate(4 * MIB, queue) != address
    cuda("cuCtxSynchronize")
    assert pool.allocate(4 * MIB, queue) == address


@pytest.mark.parametrize(("kind", "place"), [("host", (1, 0)), ("shared", (13, 0))])
def test_numpy_takes_pinned_and_managed_buffers(device, kind, place):
    queue = Queue(device)
    buffer = Buffer(MIB, queue, pool=device.default_pool(kind))
    queue.memset(buffer.data(), 5, MIB)
    assert buffer.__dlpack_device__() == place
    assert (np.from_dlpack(buffer) == 5).all()


def test_a_buffer_refuses_the_per_thread_stream(device):
    with pytest.raises(streampool.Error, match="per-thread"):
        Buffer(8, Queue.wrap(device, 2))


@pytest.mark.parametrize("kind", [MemoryKind.device, MemoryKind.host])
def test_a_free_with_no_stream_awaits_every_stream(device, stream, kind):
    device.synchronize()
    device.default_pool(kind).trim()
    block = AnyStreamBlock(4 * MIB, 0, kind)
    address = block.ptr
    with stalled(stream):
        del block
        other = AnyStreamBlock(4 * MIB, 0, kind)
        assert other.ptr != address
    cuda("cuCtxSynchronize")
    assert AnyStreamBlock(4 * MIB, 0, kind).ptr == address


def test_events_pass_to_and_from_the_driver(device, stream):
    queue, native = Queue(device), ctypes.c_void_p()
    cuda("cuEventCreate", ctypes.byref(native), 2)
    with stalled(queue.native()):
        own = queue.record()
        cuda("cuStreamWaitEvent", stream, own.native(), 0)
        cuda("cuEventRecord", native, stream)
        wrapped = Event.wrap(device, native.value)
        time.sleep(0.05)  # For a stream that does not wait to show it.
        assert not wrapped.is_finished()
    wrapped.synchronize()
    assert own.is_finished()
    assert wrapped.native() == native.value


def test_a_block_of_an_announced_capture_is_the_graphs(device):
    pool, queue, graph = Pool(device), Queue(device), ctypes.c_void_p()
    with Capture(device):
        cuda("cuStreamBeginCapture", queue.native(), 0)
        block = pool.allocate(4 * MIB, queue)
        queue.memset(block, 0, MIB)
        pool.deallocate(block, queue)
        cuda("cuStreamEndCapture", queue.native(), ctypes.byref(graph))
    assert "graph memory" in {one.tag for one in pool.snapshot().blocks}
    assert pool.allocate(4 * MIB, queue) != block
    cuda("cuGraphDestroy", graph)


def test_such_a_free_leaves_an_unannounced_capture_valid(device, stream):
    pool, graph = Pool(device), ctypes.c_void_p()
    block = AnyStreamBlock(MIB, 0, MemoryKind.device)
    address, capsule = block.ptr, Buffer(MIB, Queue(device), pool=pool).__dlpack__()
    cuda("cuStreamBeginCapture", stream, 0)
    del block, capsule
    cuda("cuStreamEndCapture", stream, ctypes.byref(graph))
    assert pool.stats().allocated_bytes == 0
    assert streampool.pointer_info(address) is None


def test_a_frameworks_block_awaits_every_stream_and_a_synchronize_tells_the_pool(device, stream):
    pool, queue = Pool(device), Queue.wrap_for_framework(device, 0, "test")
    with stalled(stream):
        block = pool.allocate(4 * MIB, queue)
        pool.deallocate(block, queue)
        queue.synchronize()
        assert pool.trim() == 0
    device.synchronize()
    assert pool.stats().pending_bytes == 0
    assert pool.trim() == 4 * MIB
