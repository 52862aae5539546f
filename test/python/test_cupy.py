import ctypes
import gc
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import GIB, MIB, cuda, interrupt_often, on_gpu, stalled

import streampool

cupy, pytestmark = on_gpu("cupy")

SIZE = 8 * MIB


@pytest.fixture(autouse=True)
def pool():
    import streampool.cupy

    streampool.cupy.install()
    pool = streampool.Device("cuda").default_pool()
    gc.collect()
    cupy.cuda.Device().synchronize()
    pool.trim()
    allocated = pool.stats().allocated_bytes
    yield pool
    pool.set_limit(streampool.no_limit)
    gc.collect()
    # The driver tells of a graph's end from a thread of its own.
    for _ in range(500):
        pool.trim()
        if pool.stats().allocated_bytes == allocated:
            break
        time.sleep(0.01)
    assert pool.stats().allocated_bytes == allocated


def block(size=SIZE):
    return cupy.empty(size, "uint8")


def is_handed_out(address):
    """To any of a few allocations on another stream."""
    with cupy.cuda.Stream(non_blocking=True):
        blocks = [block() for _ in range(4)]
        return any(abs(one.data.ptr - address) < SIZE for one in blocks)


def test_arrays_come_from_the_default_pool(pool):
    before = pool.stats().allocated_bytes
    array = cupy.arange(MIB, dtype="int64")
    assert pool.stats().allocated_bytes == before + SIZE
    assert int(cupy.sort(-array).sum()) == -MIB * (MIB - 1) // 2
    assert cupy.empty(0).sum() == 0
    assert cupy.get_default_memory_pool().used_bytes() == SIZE


def test_a_pointer_is_as_cupys_constructors_make_it():
    pointer = cupy.cuda.alloc(1000)
    memory, info = pointer.mem, streampool.pointer_info(pointer.ptr)
    assert (memory.ptr, memory.size, memory.device_id) == (info.base, 1024, 0)
    assert (pointer.device_id, (pointer + 8).ptr, (pointer + 8).mem) == (0, info.base + 8, memory)
    del pointer
    assert streampool.pointer_info(info.base) == info
    del memory
    assert streampool.pointer_info(info.base) is None


def test_blocks_have_cupys_alignment_beside_others(pool):
    queue = streampool.Queue.wrap(pool.device(), 0)
    odd = [streampool.Buffer(MIB + 256, queue), streampool.Buffer(64 * 1024 + 256, queue)]
    arrays = [block(size) for size in (1, 700, 5000, 64 * 1024 + 1, MIB + 1) for _ in range(3)]
    assert {array.data.ptr % 512 for array in arrays} == {0}
    del odd


def test_a_stream_reuses_its_block_at_once_and_others_wait():
    with cupy.cuda.Stream(non_blocking=True) as stream, stalled(stream.ptr):
        address = block().data.ptr
        assert block().data.ptr == address
        assert not is_handed_out(address)


@pytest.mark.parametrize("way", ["stream", "limit", "trim"])
def test_an_array_awaits_a_reader_of_which_nobody_was_told(pool, way):
    home, reader, third = (cupy.cuda.Stream(non_blocking=True) for _ in range(3))
    copy = cupy.zeros(SIZE, "uint8")
    with home:
        source = block()
        source.data.memset_async(1, SIZE, home)
    cupy.cuda.Device().synchronize()
    pool.trim()
    if way == "limit":
        pool.set_limit(pool.stats().reserved_bytes)
    cuda("cuLaunchHostFunc", reader.ptr, ctypes.CDLL(None).usleep, 50_000)
    copy.data.copy_from_device_async(source.data, SIZE, reader)
    del source
    home.synchronize()
    if way == "trim":
        pool.trim()
    with third:
        block().data.memset_async(2, SIZE, third)
    cupy.cuda.Device().synchronize()
    assert (copy.get() == 1).all()


def test_no_stream_is_made_to_wait_for_another(pool):
    sender, other = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with stalled(sender.ptr):
        with sender:
            block(2 * GIB)
        with other:
            block(2 * GIB).data.memset_async(1, SIZE, other)
        other.synchronize()
    assert pool.stats().waits == 0


@pytest.mark.filterwarnings("ignore:ExternalStream")
def test_a_stream_that_is_wrapped_anew_for_each_use_reuses_its_block():
    owner, addresses = cupy.cuda.Stream(non_blocking=True), set()
    with stalled(owner.ptr):
        for _ in range(5):
            with cupy.cuda.ExternalStream(owner.ptr):
                array = block()
            addresses.add(array.data.ptr)
            del array
    assert len(addresses) == 1


def test_another_thread_frees_on_the_allocating_stream():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        arrays = [block()]
    address = arrays[0].data.ptr
    with stalled(stream.ptr), ThreadPoolExecutor(1) as other:
        other.submit(arrays.clear).result()
        assert not is_handed_out(address)


def test_a_new_thread_allocates_on_the_default_stream():
    with ThreadPoolExecutor(1) as other:
        assert other.submit(lambda: block().size).result() == SIZE


@pytest.mark.filterwarnings("ignore:ExternalStream")
@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("stream_goes_first", [False, True])
def test_a_stream_may_be_destroyed_with_work_pending(is_external, stream_goes_first):
    owner = cupy.cuda.Stream(non_blocking=True)
    stream = cupy.cuda.ExternalStream(owner.ptr) if is_external else None
    with stream or owner:
        array = block()
    address = array.data.ptr
    with stalled(owner.ptr):
        if stream_goes_first:
            del owner
        del array
        owner = None
        assert not is_handed_out(address)


def test_a_per_thread_streams_block_may_be_freed_elsewhere():
    arrays, ready, freed = [], threading.Event(), threading.Event()

    def work():
        with cupy.cuda.Stream.ptds:
            arrays.append(block())
        cuda("cuCtxSetCurrent", streampool.Device("cuda").native())
        with stalled(2):
            ready.set()
            freed.wait()

    with ThreadPoolExecutor(1) as other:
        done = other.submit(work)
        try:
            assert ready.wait(5), done.exception(0)
            address = arrays.pop().data.ptr
            assert not is_handed_out(address)
        finally:
            freed.set()
        done.result()


def test_a_pinned_block_awaits_a_pending_copy():
    stream, array = cupy.cuda.Stream(non_blocking=True), block()
    spare = [cupy.cuda.alloc_pinned_memory(SIZE) for _ in range(2)]
    source = np.frombuffer(cupy.cuda.alloc_pinned_memory(SIZE), "uint8")
    source[:] = 1
    del spare
    with stalled(stream.ptr):
        array.set(source, stream)
        del source
        later = [np.frombuffer(cupy.cuda.alloc_pinned_memory(SIZE), "uint8") for _ in range(3)]
        for one in later:
            one[:] = 2
    stream.synchronize()
    assert (array.get() == 1).all()
    assert streampool.Device("cuda").default_pool("host").stats().allocated_bytes >= 3 * SIZE


def test_without_pinned_memory_a_copy_blocks_instead():
    pinned = streampool.Device("cuda").default_pool("host")
    pinned.trim()
    pinned.set_limit(0)
    try:
        with pytest.warns(Warning, match="synchronous transfer"):
            assert (cupy.array(np.ones(64 * MIB, "uint8")).get() == 1).all()
    finally:
        pinned.set_limit(streampool.no_limit)


def test_out_of_memory_is_cupys_error_with_our_report(pool, capfd):
    pool.set_limit(64 * MIB)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match="what would help") as raised:
        block(128 * MIB)
    assert isinstance(raised.value, streampool.OutOfMemory)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert capfd.readouterr().err == ""


def test_garbage_is_collected_before_out_of_memory(pool):
    pool.set_limit(pool.stats().reserved_bytes + 192 * MIB)
    gc.disable()
    try:
        for _ in range(3):
            cycle = [block(128 * MIB)]
            cycle.append(cycle)
            del cycle
    finally:
        gc.enable()


def test_an_array_on_a_second_gpu_is_reached_from_the_first():
    if cupy.cuda.runtime.getDeviceCount() < 2 or not cupy.cuda.runtime.deviceCanAccessPeer(0, 1):
        pytest.skip("needs two GPUs that can be peers")
    with cupy.cuda.Device(1):
        remote = cupy.ones(MIB)
        cupy.cuda.runtime.deviceEnablePeerAccess(0)
        cupy.cuda.Device().synchronize()
    assert cupy.asarray(remote).sum() == MIB
    with pytest.warns(Warning, match="Peer access"):
        assert (remote + 1).sum() == 2 * MIB


def test_frees_of_other_streams_leave_a_capture_valid():
    with cupy.cuda.Stream():
        orphan = block()
    doomed = [orphan, block(), cupy.cuda.alloc_pinned_memory(MIB)]
    del orphan
    counter = cupy.zeros(4)
    counter += 1
    with cupy.cuda.Stream() as stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        doomed.clear()
        counter += 1
        stream.end_capture().launch()
        assert counter.tolist() == [2] * 4


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_capture_allocates_and_frees(non_blocking):
    source = cupy.ones(MIB)
    (source + 1) * 2 + 3
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        try:
            result = (source + 1) * 2 + 3
        finally:
            graph = stream.end_capture()
        others = [cupy.full(MIB, 9.0) for _ in range(4)]
        source += 1
        graph.launch()
        assert (result.get() == 9).all()
        source += 1
        graph.launch()
        assert (result.get() == 11).all()
        assert all((other.get() == 9).all() for other in others)
    # The result outlives its stream and its graph.
    del stream, graph
    assert (result.get() == 11).all()


def test_cupy_takes_a_buffer():
    queue = streampool.Queue(streampool.Device("cuda"))
    buffer = streampool.Buffer((2, MIB), queue, dtype=cupy.int16)
    with cupy.cuda.Stream(non_blocking=True):
        with stalled(queue.native()):
            queue.memset(buffer.data(), 1, buffer.size())
            array = cupy.from_dlpack(buffer)
        del buffer
        assert (array.shape, array.dtype) == ((2, MIB), "int16")
        assert (array.get() == 257).all()


def test_threads_on_short_lived_streams_keep_their_values():
    def work(seed):
        random, kept = np.random.default_rng(seed), []
        for step in range(60):
            with cupy.cuda.Stream(non_blocking=bool(step % 2)):
                host = np.full(int(random.integers(1, 2 * MIB)), seed + step, "float32")
                array = (cupy.asarray(host) + 1) * 2
                kept.append((array == 2 * (seed + step + 1)).all())
        cupy.cuda.Device().synchronize()
        return [bool(one) for one in kept]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(0, 400, 100))) == [[True] * 60] * 4


@pytest.mark.parametrize("kind", ["device", "host"])
def test_interrupts_lose_nothing(pool, kind):
    pool = pool.device().default_pool(kind)
    cupy.cuda.alloc_pinned_memory(1)  # CuPy lets go of earlier uploads' sources here.
    before = pool.stats()
    interrupt_often(lambda: (block if kind == "device" else cupy.cuda.alloc_pinned_memory)(4096))
    assert pool.stats().allocations > before.allocations
    assert pool.stats().allocated_bytes == before.allocated_bytes


def test_another_contexts_arrays_come_from_cupys_own_pool(pool):
    ours = block()
    context = cupy.cuda.driver.ctxCreate(0)
    try:
        theirs = cupy.cuda.alloc(3 * SIZE)
        assert streampool.pointer_info(theirs.ptr) is None
        del theirs
        cupy.get_default_memory_pool().free_all_blocks()
    finally:
        cupy.cuda.driver.ctxDestroy(context)
    assert streampool.pointer_info(block().data.ptr).pool == pool
    del ours
