import gc

import numpy as np
import pytest
from support import MIB, interrupt_often, on_gpu, python, stalled, write

import streampool

cuda, pytestmark = on_gpu("numba.cuda")

SIZE = 8 * MIB


@pytest.fixture(autouse=True)
def pool():
    import streampool.numba

    streampool.numba.install()
    pool = streampool.Device("cuda").default_pool()
    gc.collect()
    cuda.synchronize()
    pool.trim()
    yield pool
    pool.set_limit(streampool.no_limit)


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


def test_a_kernel_runs_on_pooled_and_mapped_arrays(pool):
    @cuda.jit
    def double(source, result):
        index = cuda.grid(1)
        result[index] = 2 * source[index]

    before = pool.stats().allocated_bytes
    source, result = cuda.to_device(np.arange(MIB))[MIB // 2 :], cuda.mapped_array(MIB // 2, "i8")
    assert pool.stats().allocated_bytes == before + SIZE
    double[MIB // 512, 256](source, result)
    cuda.synchronize()
    assert (result == 2 * np.arange(MIB // 2, MIB)).all()
    del source
    gc.collect()
    assert pool.stats().allocated_bytes == before


def test_a_free_awaits_work_on_any_stream(pool):
    queue = streampool.Queue(pool.device())
    array = cuda.device_array(SIZE, "uint8")
    address = address_of(array)
    with stalled(queue.native()):
        del array
        later = cuda.device_array(SIZE, "uint8")
        assert address_of(later) != address
    cuda.synchronize()
    assert address_of(cuda.device_array(SIZE, "uint8")) == address


@pytest.mark.parametrize("make", ["pinned_array", "mapped_array"])
def test_a_pinned_array_awaits_a_pending_copy(pool, make):
    pinned = pool.device().default_pool("host")
    stream, array = cuda.stream(), cuda.device_array(SIZE, "uint8")
    before = pinned.stats().allocated_bytes
    source = getattr(cuda, make)(SIZE, "uint8")
    source[:] = 1
    assert pinned.stats().allocated_bytes == before + SIZE
    with stalled(int(stream.handle)):
        array.copy_to_device(np.asarray(source), stream)
        del source
        gc.collect()
        assert pinned.stats().allocated_bytes == before
        later = [cuda.pinned_array(SIZE, "uint8") for _ in range(3)]
        for one in later:
            one[:] = 2
    stream.synchronize()
    assert (array.copy_to_host() == 1).all()


@pytest.mark.parametrize("make", ["device_array", "mapped_array"])
@pytest.mark.parametrize("size", [1000, 5 * SIZE])
def test_an_arrays_size_is_its_own_and_not_the_segments(make, size):
    driver = cuda.cudadrv.driver
    arrays = [getattr(cuda, make)(size, "uint8") for _ in range(3)]
    for array in arrays:
        start = driver.device_pointer(array)
        assert driver.device_extents(array) == (start, start + size)
        driver.device_memset(array, 1, size)
    driver.device_memset(arrays[0], 0, driver.device_memory_size(arrays[0]))
    seen = np.empty((3, size), "uint8")
    for row, array in zip(seen, arrays, strict=True):
        driver.device_to_host(row, array, size)
    assert not seen[0].any()
    assert seen[1:].all()


def test_the_size_of_numbas_own_memory_comes_from_the_driver():
    assert cuda.cudadrv.driver.device_memory_size(cuda.managed_array(SIZE, "uint8")) == SIZE


def test_defer_cleanup_keeps_freed_memory_where_it_is():
    array = cuda.device_array(SIZE, "uint8")
    address = address_of(array)
    with cuda.defer_cleanup():
        del array
        later = cuda.device_array(SIZE, "uint8")
        assert address_of(later) != address
    assert address_of(cuda.device_array(SIZE, "uint8")) == address


def test_what_was_freed_before_defer_cleanup_serves_inside_it(pool):
    pool.set_limit(pool.stats().reserved_bytes + 10 * SIZE)
    cuda.device_array(6 * SIZE, "uint8")
    with cuda.defer_cleanup():
        assert cuda.device_array(6 * SIZE, "uint8").size == 6 * SIZE


def test_memory_info_and_out_of_memory_follow_the_limit(pool):
    pool.set_limit(64 * MIB)
    array = cuda.device_array(SIZE, "uint8")
    info = cuda.current_context().get_memory_info()
    assert info == (64 * MIB - pool.stats().allocated_bytes, 64 * MIB)
    with pytest.raises(cuda.cudadrv.driver.CudaAPIError, match="what would help") as raised:
        cuda.device_array(8 * array.size, "uint8")
    assert isinstance(raised.value, MemoryError)


def test_close_gives_memory_back_and_leaves_the_pool_usable(pool):
    cuda.device_array(64 * SIZE, "uint8")
    cuda.close()
    assert pool.stats().reserved_bytes < 64 * SIZE
    assert cuda.to_device(np.arange(3)).copy_to_host().tolist() == [0, 1, 2]


def test_an_ipc_handle_of_mapped_memory_says_what_to_do():
    with pytest.raises(streampool.Error, match="mapping=off"):
        cuda.device_array(8).get_ipc_handle()


def test_another_process_opens_a_handle_with_an_offset(tmp_path):
    source = """
        import multiprocessing, numpy
        from numba import cuda
        def read(handle):
            with handle as array:
                print(array.copy_to_host().tolist())
        if __name__ == "__main__":
            first, second = (cuda.to_device(numpy.arange(n, n + 4)) for n in (0, 10))
            handle = second[1:].get_ipc_handle()
            child = multiprocessing.get_context("spawn").Process(target=read, args=[handle])
            child.start()
            child.join()
    """
    script = write(tmp_path / "share.py", source)
    result = python("-m", "streampool", "run", "--conf", "mapping=off", script)
    assert result.stdout == "[11, 12, 13]\n", result.stderr
    assert "cuda:0 device pool" in result.stderr


def test_installing_too_late_says_what_to_do():
    code = "from numba import cuda; cuda.device_array(1); import streampool.numba as n; n.install()"
    assert "streampool run" in python("-c", code, expect=1).stderr


@pytest.mark.parametrize("kind", ["device", "host"])
def test_interrupts_lose_nothing(pool, kind):
    pool, context = pool.device().default_pool(kind), cuda.current_context()
    before = pool.stats()
    interrupt_often(lambda: (context.memalloc if kind == "device" else context.memhostalloc)(4096))
    assert pool.stats().allocations > before.allocations
    assert pool.stats().allocated_bytes == before.allocated_bytes


def test_memory_that_is_freed_by_hand_goes_at_once(pool):
    memory = cuda.current_context().memalloc(SIZE)
    before = pool.stats().allocated_bytes
    memory.free()
    assert pool.stats().allocated_bytes == before - SIZE
    del memory
    assert pool.stats().allocated_bytes == before - SIZE


def test_freed_memory_does_not_pile_up_behind_a_busy_device(pool):
    gc.collect()
    cuda.synchronize()
    pool.trim()
    size = pool.device().memory_info().total_bytes // 64
    stream = cuda.stream()
    for _ in range(48):
        array = cuda.device_array(size, "uint8")
        for _ in range(50):
            array.gpu_data.memset(1, stream=stream)
        del array
        assert pool.stats().reserved_bytes <= 32 * size
    cuda.synchronize()
    pool.trim()
