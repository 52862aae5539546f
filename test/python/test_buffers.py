import ctypes

import numpy as np
import pytest
from support import MIB, python

import streampool
from streampool import Buffer, Device, Pool, Queue


@pytest.fixture
def queue():
    return Queue(Device("host"))


@pytest.fixture
def pool(queue):
    return Pool(queue.device())


class LegacyProducer:
    def __init__(self, buffer):
        self.__dlpack_device__ = buffer.__dlpack_device__
        self.__dlpack__ = lambda **_: buffer.__dlpack__()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "complex128"])
@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4), (3, 0, 2)])
def test_numpy_sees_the_shape_and_type(queue, shape, dtype):
    buffer = Buffer(shape, queue, dtype=dtype)
    array, model = np.from_dlpack(buffer), np.empty(shape, dtype)
    assert (array.shape, array.dtype, array.nbytes) == (shape, model.dtype, buffer.size())
    assert array.size == 0 or (array.strides, array.ctypes.data) == (model.strides, buffer.data())
    assert array.flags.writeable


def test_numpys_own_types_name_a_dtype(queue):
    assert Buffer(2, queue, dtype=np.float32).dtype == "float32"
    assert Buffer([2], queue, dtype=np.dtype("i2")).size() == 4


@pytest.mark.parametrize("wrap", [lambda buffer: buffer, LegacyProducer])
def test_an_array_sees_the_queues_work_and_outlives_everything(wrap):
    queue = Queue(Device("host"))
    pool = Pool(queue.device())
    buffer = Buffer(64 * MIB, queue, pool=pool)
    queue.memset(buffer.data(), 9, buffer.size())
    array = np.from_dlpack(wrap(buffer))
    assert array[-1] == 9
    del buffer, queue
    assert pool.stats().allocated_bytes == 64 * MIB
    del array
    assert pool.stats().allocated_bytes == 0


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, "dltensor"), ((0, 8), "dltensor"), ((1, 3), "dltensor_versioned")],
)
def test_a_capsule_that_nobody_takes_frees_the_block(queue, pool, max_version, name):
    buffer = Buffer(MIB, queue, pool=pool)
    capsule = buffer.__dlpack__(max_version=max_version)
    assert f'"{name}"' in repr(capsule)
    buffer.reset()
    assert pool.stats().allocated_bytes == MIB
    del capsule
    assert pool.stats().allocated_bytes == 0
    with pytest.raises(streampool.Error, match="reset"):
        buffer.data()


def test_a_copy_has_the_bytes_and_its_own_block(queue):
    buffer = Buffer(100, queue)
    queue.memset(buffer.data(), 3, 100)
    array = np.from_dlpack(buffer, copy=True)
    assert array.ctypes.data != buffer.data()
    assert array.tolist() == [3] * 100


def test_a_buffer_for_the_host_takes_no_block_with_pending_work():
    queue = Queue(Device("sim"))
    pool = Pool(queue.device(), "max_wait=0", kind="host")
    busy = pool.allocate(4 * MIB, queue)
    queue.memset(busy, 0, 4 * MIB)
    pool.deallocate(busy, queue)
    assert Buffer(4 * MIB, queue, pool=pool).data() == busy
    assert Buffer.for_host(4 * MIB, queue, pool=pool).data() != busy
    assert pool.stats().allocated_bytes == 0


def test_the_host_writes_to_its_buffer_at_once(queue, pool):
    buffer = Buffer.for_host((2, 3), queue, dtype="int16", pool=pool, alignment=4096)
    ctypes.memset(buffer.data(), 1, buffer.size())
    assert buffer.data() % 4096 == 0
    assert np.from_dlpack(buffer).tolist() == [[257] * 3] * 2


def test_a_buffer_for_the_host_needs_a_pool_that_serves_its_queue(queue, pool):
    with pytest.raises(streampool.Error, match="another device"):
        Buffer.for_host(8, Queue(Device("sim")), pool=pool)
    with pytest.raises(TypeError):
        Buffer.for_host(8, queue, pool=None)
    assert pool.stats().allocations == 0


TAKE = """
import ctypes, streampool
queue = streampool.Queue(streampool.Device("host"))
pool = streampool.Pool(queue.device())
capsule = streampool.Buffer(4096, queue, pool=pool).__dlpack__(max_version=(1, 0))
api, libc = ctypes.pythonapi, ctypes.CDLL(None)
api.PyCapsule_GetPointer.restype = ctypes.c_void_p
tensor = ctypes.c_void_p(api.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor_versioned"))
used = b"used_dltensor_versioned"
api.PyCapsule_SetName(ctypes.py_object(capsule), used)
deleter = ctypes.c_void_p.from_address(tensor.value + 16)
del capsule
assert pool.stats().allocated_bytes == 4096
"""


def test_a_thread_that_python_does_not_know_frees_without_the_gil():
    # PyDLL keeps the GIL through the join.
    python(
        "-c",
        TAKE + "thread = ctypes.c_void_p()\n"
        "libc.pthread_create(ctypes.byref(thread), None, deleter, tensor)\n"
        "ctypes.PyDLL(None).pthread_join(thread, None)\n"
        "assert pool.stats().allocated_bytes == 0",
    )


def test_a_consumer_may_free_after_the_interpreter_has_gone():
    assert python("-c", TAKE + "libc['__cxa_atexit'](deleter, tensor, None)").stderr == ""


def test_objects_that_are_left_at_exit_or_in_a_fork_go_quietly():
    script = """
import numpy, os, streampool, sys
queue = streampool.Queue(streampool.Device("host"))
buffer = streampool.Buffer(8, queue)
cycle = [numpy.from_dlpack(buffer), buffer.__dlpack__(), buffer, queue]
cycle.append(cycle)
if os.fork():
    assert os.wait()[1] == 0
"""
    assert python("-W", "ignore", "-c", script).stderr == ""


def test_a_forked_child_frees_what_it_inherits_and_allocates_only_from_its_own():
    script = """
import os, pytest, streampool, threading
from streampool import Buffer, Device, Pool, Queue
queue = Queue(Device("host"))
pool = Pool(queue.device())
buffer, block = Buffer(8, queue, pool=pool), pool.allocate(8, queue)
def keep_busy(pool=pool, queue=queue):
    while True:
        pool.deallocate(pool.allocate(1 << 20, queue), queue)
threading.Thread(target=keep_busy, daemon=True).start()
if os.fork():
    assert os.wait()[1] == 0
else:
    buffer.reset()
    pool.deallocate(block, queue)
    with pytest.raises(streampool.Error, match="forked child"):
        pool.allocate(8, queue)
    del pool, queue
    own = Buffer(8, Queue(Device("host")))
    assert [pool.stats().requested_bytes for pool in streampool.all_pools()] == [8]
"""
    assert python("-W", "ignore", "-c", script).stderr == ""


def test_what_dlpack_cannot_do_is_a_buffer_error(queue):
    with pytest.raises(BufferError, match="sim"):
        np.from_dlpack(Buffer(8, Queue(Device("sim"))))
    with pytest.raises(BufferError, match="no stream"):
        Buffer(8, queue).__dlpack__(stream=1)
    with pytest.raises(BufferError, match=r"not \(2, 0\)"):
        Buffer(8, queue).__dlpack__(dl_device=(2, 0))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((-2, -2), "uint8"),
        ((0, 2**64), "uint8"),
        ((1,) * 65, "uint8"),
        (1, ">f4"),
        (1, ctypes.c_int),
    ],
)
def test_a_bad_shape_or_type_is_refused(queue, shape, dtype):
    with pytest.raises(streampool.Error, match=r"shape|dtype"):
        Buffer(shape, queue, dtype=dtype)
