"""Ctrl-C leaks no block, is never swallowed, and ends a wait. Waits run on the stand-in too."""

import _thread
import collections
import functools
import operator
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import MIB, cuda, interrupt_after, interrupt_often, needs_gpu, python, stalled

import streampool
from streampool import Buffer, Device, ImportedBlock, MemoryKind, Pool, Queue
from streampool._native import AnyStreamBlock


@pytest.mark.parametrize(
    "make",
    [
        lambda queue, pool: Buffer(4096, queue, pool=pool),
        lambda queue, pool: Buffer.for_host([8, 8], queue, pool=pool),
        lambda queue, pool: Buffer(4096, queue, pool=pool).__dlpack__(copy=True),
        lambda queue, pool: np.from_dlpack(Buffer(4096, queue, pool=pool)),
    ],
)
def test_a_loop_of_buffers_loses_neither_a_block_nor_an_interrupt(make):
    queue = Queue(Device("host"))
    pool = Pool(queue.device())
    interrupt_often(lambda: make(queue, pool))
    assert pool.stats().allocations > 0
    assert pool.stats().allocated_bytes == 0


def test_a_loop_of_handles_keeps_no_pool():
    device, before = Device("sim"), streampool.all_pools()
    interrupt_often(lambda: (Pool(device).snapshot(), Queue(device), streampool.all_pools()))
    assert streampool.all_pools() == before


def test_an_address_is_not_lost_to_a_signal_that_comes_during_its_allocation():
    pool = Pool(Device("sim"), "limit=8M")
    # The handler runs no Python code, so the signal is still pending when it returns.
    steps = [
        functools.partial(pool.deallocate_sync, pool.allocate_sync(8 * MIB)),
        _thread.interrupt_main,
    ]
    calls = map(operator.methodcaller("__call__"), steps)
    pool.set_out_of_memory_handler(functools.partial(collections.deque, calls))
    with pytest.raises(KeyboardInterrupt):
        pool.allocate_sync(8 * MIB)
    pool.set_out_of_memory_handler(None)
    assert (pool.stats().allocations, pool.stats().allocated_bytes) == (2, 0)


@pytest.fixture
def queue():
    device = Device("cuda")
    cuda("cuCtxSetCurrent", device.native())
    yield Queue(device)
    device.synchronize()


@needs_gpu
@pytest.mark.parametrize("kind", [MemoryKind.device, MemoryKind.host])
def test_a_loop_of_the_adapters_blocks_loses_nothing(queue, kind):
    pool = queue.device().default_pool(kind)
    before = pool.stats().allocated_bytes
    interrupt_often(lambda: AnyStreamBlock(512, 0, kind), times=100)
    assert pool.stats().allocated_bytes == before


@needs_gpu
@pytest.mark.parametrize(
    "wait",
    [
        Queue.synchronize,
        lambda queue: queue.record().synchronize(),
        lambda queue: queue.device().synchronize(),
    ],
)
def test_it_ends_a_synchronize_which_can_be_called_again(queue, wait):
    with stalled(queue.native()):
        end = queue.record()
        with pytest.raises(KeyboardInterrupt), interrupt_after(0.1):
            wait(queue)
        assert not end.is_finished()
    wait(queue)
    assert end.is_finished()


@needs_gpu
@pytest.mark.parametrize("knobs", ["", "pooling=false", "debug=true", "max_pending=0"])
def test_it_ends_a_wait_for_memory_without_running_out(queue, knobs):
    pool, asked = Pool(queue.device(), f"limit=12M,max_wait=60s,{knobs}"), []
    pool.set_out_of_memory_handler(asked.append)
    block = pool.allocate(8 * MIB, queue)
    with stalled(queue.native()):
        pool.deallocate(block, queue)
        with pytest.raises(KeyboardInterrupt), interrupt_after(0.1):
            pool.allocate_sync(8 * MIB)
    pool.set_out_of_memory_handler(None)
    assert (asked, pool.stats().allocated_bytes) == ([], 0)
    pool.deallocate_sync(pool.allocate_sync(8 * MIB))


@needs_gpu
def test_a_wait_goes_on_after_a_signal_whose_handler_uses_the_pool(queue):
    pool = Pool(queue.device(), "limit=16M,max_wait=60s")
    pending, spare = pool.allocate(8 * MIB, queue), pool.allocate_sync(8 * MIB)
    with stalled(queue.native()):
        pool.deallocate(pending, queue)
        with interrupt_after(0.1, lambda *_: pool.deallocate_sync(spare)):
            assert pool.allocate_sync(8 * MIB) == spare
    pool.deallocate_sync(spare)


@needs_gpu
def test_other_threads_run_while_an_allocation_waits(queue):
    pool = Pool(queue.device(), "limit=16M,max_wait=60s")
    pending, spare = pool.allocate(8 * MIB, queue), pool.allocate_sync(8 * MIB)
    with stalled(queue.native()):
        pool.deallocate(pending, queue)
        threading.Timer(0.1, pool.deallocate_sync, [spare]).start()
        assert pool.allocate_sync(8 * MIB) == spare
    pool.deallocate_sync(spare)


@needs_gpu
def test_an_import_stays_open_if_its_closing_is_interrupted(queue, monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_SHARES", "1")
    buffer = Buffer(MIB, queue, pool=Pool(queue.device()))
    imported = ImportedBlock(streampool.export_block(buffer.data()))
    imported.record_use(queue)
    with stalled(queue.native()):
        queue.memset(imported.data(), 1, MIB)
        with pytest.raises(KeyboardInterrupt), interrupt_after(0.1):
            imported.reset()
        assert streampool.pointer_info(imported.data()) is not None
    imported.reset()


def test_it_ends_the_wait_for_a_stopped_exporter():
    code = """if 1:
        import sys, streampool
        pool = streampool.Pool(streampool.Device("host"), "mapping=on")
        print(streampool.export_block(pool.allocate_sync(4096)).hex(), flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as exporter:
        exported = bytes.fromhex(exporter.stdout.readline())
        exporter.send_signal(signal.SIGSTOP)
        os.waitpid(exporter.pid, os.WUNTRACED)
        try:
            with pytest.raises(KeyboardInterrupt) as raised, interrupt_after(0.1):
                ImportedBlock(exported)
            assert raised.value.__context__ is None  # It has not timed out first.
        finally:
            exporter.send_signal(signal.SIGCONT)
        assert ImportedBlock(exported).size() == 4096


def test_an_interrupt_in_a_handler_reaches_a_program_whose_library_allocated():
    code = """if 1:
        import streampool, support
        def handler(size):
            raise KeyboardInterrupt
        streampool.Device("sim").default_pool().set_out_of_memory_handler(handler)
        try:
            support.allocate_natively(2**40)
        except KeyboardInterrupt:
            print("interrupted")
    """
    result = python("-c", code)
    assert (result.stdout, result.stderr) == ("interrupted\n", "")
