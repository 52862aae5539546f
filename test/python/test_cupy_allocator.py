"""The extension's part of the CuPy adapter, under a model of CuPy: it runs on the stand-in too."""

import ctypes
import gc
import types

import pytest
from support import MIB, cuda, interrupt_often, needs_gpu, stalled

from streampool import Device, Queue, _peers
from streampool._native import CupyAllocator, CupyDevice, CupyLane

pytestmark = needs_gpu


class Stream:
    def __init__(self):
        handle = ctypes.c_void_p()
        cuda("cuStreamCreate", ctypes.byref(handle), 1)
        self.ptr = handle.value


class Model:
    """Both `cupy.cuda` and the policy. A pointer is the block itself."""

    PinnedMemoryPointer = None

    def __init__(self):
        self.context = Device("cuda").native()
        cuda("cuCtxSetCurrent", self.context)
        self.device, self.stream = CupyDevice(0, _peers.watch_of(0)), Stream()
        self.runtime = types.SimpleNamespace(
            getDevice=lambda: 0, setDevice=lambda _: cuda("cuCtxSetCurrent", self.context)
        )
        self.memory_hook = types.SimpleNamespace(_has_memory_hooks=bool)
        self.UnownedMemory = lambda ptr, size, block, device: block
        self.MemoryPointer = lambda block, offset: block
        self.malloc = CupyAllocator(self, self).malloc

    def get_current_stream(self, ordinal):
        return self.stream

    def device_of(self, ordinal):
        return self.device

    def lane_of(self, stream, device):
        if not hasattr(stream, "lane"):
            queue = Queue.wrap_for_framework(device.pool.device(), stream.ptr, "model")
            stream.lane = CupyLane(device, queue, stream)
        return stream.lane


@pytest.fixture
def model():
    gc.collect()
    model = Model()
    before = model.device.pool.stats().allocated_bytes
    yield model
    assert (model.device.pool.stats().allocated_bytes, model.device.used_bytes) == (before, 0)
    model.device.pool.device().synchronize()
    model.device.pool.trim()


def test_sizes_are_rounded_and_counted(model):
    blocks = [model.malloc(size) for size in (0, 1, 512, 513)]
    assert [block.size for block in blocks] == [0, 512, 512, 1024]
    assert [block.ptr % 512 for block in blocks] == [0] * 4
    assert model.device.used_bytes == 2048


def test_only_its_own_stream_reuses_a_block_at_once(model):
    first = model.stream
    with stalled(first.ptr):
        address = model.malloc(8 * MIB).ptr
        model.stream = Stream()
        assert model.malloc(8 * MIB).ptr != address
        model.stream = first
        assert model.malloc(8 * MIB).ptr == address


def test_a_new_stream_is_not_taken_for_one_that_has_gone(model):
    with stalled(model.stream.ptr):
        addresses = set()
        for _ in range(4):
            block = model.malloc(8 * MIB)
            addresses.add(block.ptr)
            model.stream = None  # So that the next object may have the same address.
            model.stream = Stream()
            del block
        assert len(addresses) == 4


def test_a_thread_with_no_context_gets_the_primary_one(model):
    cuda("cuCtxSetCurrent", 0)
    assert model.malloc(8).ptr != 0
    current = ctypes.c_void_p()
    cuda("cuCtxGetCurrent", ctypes.byref(current))
    assert current.value == model.context


def test_interrupts_lose_nothing(model):
    interrupt_often(lambda: model.malloc(4096))
    assert model.device.used_bytes == 0
