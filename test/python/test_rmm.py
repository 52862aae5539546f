import pytest
from support import GIB, MIB, interrupt_often, on_gpu, python, stalled

rmm, pytestmark = on_gpu("rmm")


@pytest.fixture(autouse=True)
def pool():
    import streampool.rmm

    streampool.rmm.install()
    pool = streampool.Device("cuda").default_pool()
    before = pool.stats().allocated_bytes
    yield pool
    pool.set_limit(streampool.no_limit)
    assert pool.stats().allocated_bytes == before


def new_stream():
    from rmm.pylibrmm.stream import CudaStreamFlags, Stream

    return Stream(flags=CudaStreamFlags.NON_BLOCKING)


def test_buffers_come_from_the_default_pool(pool):
    before = pool.stats().allocated_bytes
    buffer = rmm.DeviceBuffer.to_device(b"x" * MIB)
    assert pool.stats().allocated_bytes == before + MIB
    assert buffer.copy().tobytes() == b"x" * MIB
    assert rmm.DeviceBuffer(size=0).size == 0


def test_a_stream_reuses_its_block_at_once_and_others_wait():
    first, second = new_stream(), new_stream()
    with stalled(first.__cuda_stream__()[1]):
        address = rmm.DeviceBuffer(size=8 * MIB, stream=first).ptr
        assert rmm.DeviceBuffer(size=8 * MIB, stream=first).ptr == address
        assert abs(rmm.DeviceBuffer(size=8 * MIB, stream=second).ptr - address) >= 8 * MIB


def test_running_out_is_rmms_error_with_the_pools_report(pool):
    pool.set_limit(GIB)
    with pytest.raises(MemoryError, match="what would help"):
        rmm.DeviceBuffer(size=2 * GIB)
    sizes = []
    spilling = rmm.mr.FailureCallbackResourceAdaptor(
        rmm.mr.get_current_device_resource(), lambda size: bool(sizes.append(size))
    )
    with pytest.raises(MemoryError):
        spilling.allocate(2 * GIB)
    assert sizes == [2 * GIB]


def test_the_runner_installs_it_and_the_script_may_fork_and_exit_with_buffers():
    code = """if 1:
        import os, rmm
        if os.fork() == 0:
            os._exit(rmm.DeviceBuffer.to_device(b"a").tobytes() != b"a")
        assert os.wait()[1] == 0
        kept = rmm.DeviceBuffer(size=40 * 2**20)
    """
    result = python("-m", "streampool", "run", "-c", code)
    assert result.stderr.count("\n") == 1, result.stderr
    assert "cuda:0 device pool: peak 40.0 MiB allocated" in result.stderr


def test_interrupts_lose_nothing(pool):
    before = pool.stats()
    interrupt_often(lambda: rmm.DeviceBuffer(size=4096))
    assert pool.stats().allocations > before.allocations
    assert pool.stats().allocated_bytes == before.allocated_bytes
