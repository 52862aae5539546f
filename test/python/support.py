"""What the Python tests share."""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading

import pytest

import streampool

KIB, MIB, GIB = 2**10, 2**20, 2**30

needs_gpu = pytest.mark.skipif(
    streampool.backend_info("cuda").device_count == 0, reason="no CUDA device"
)


def on_gpu(name):
    """A library, or None, and a mark that skips: `torch, pytestmark = on_gpu("torch")`."""
    if needs_gpu.args[0]:
        return None, needs_gpu
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        return None, pytest.mark.skip(reason=f"{name} is not installed")
    return importlib.import_module(name), needs_gpu


def fresh_torch_pool(torch):
    """Installs the adapter, clears its cache and statistics, and gives the default pool."""
    importlib.import_module("streampool.torch").install()
    # Kernels are loaded at their first launch, which waits for stalled streams.
    torch.empty(MIB, dtype=torch.uint8, device="cuda").fill_(1).clone().sum().item()
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.reset_accumulated_memory_stats()
    return streampool.Device("cuda").default_pool()


def python(*arguments, expect=0, cwd=None, **environment):
    """Runs a new Python to its end, with further variables, and checks its exit code."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == expect, result.stdout + result.stderr
    return result


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path


def cuda(name, *arguments):
    """Calls the driver's function of CUDA 12.1. Plain numbers go as 64 bits."""
    address = ctypes.c_void_p()
    look_up = ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2
    assert look_up(name.encode(), ctypes.byref(address), 12010, ctypes.c_uint64(0), None) == 0
    wide = (ctypes.c_uint64(one) if isinstance(one, int) else one for one in arguments)
    assert ctypes.CFUNCTYPE(ctypes.c_int)(address.value)(*wide) == 0, name


@contextlib.contextmanager
def stalled(stream):
    """Work that a CUDA stream gets inside the block cannot start before the block ends."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    semaphore = ctypes.c_void_p(libc.malloc(64))  # Never freed: the stream may come to it late.
    libc.sem_init(semaphore, 0, 0)
    cuda("cuLaunchHostFunc", stream, libc.sem_wait, semaphore)
    # A call that waits for the stream then fails the test, where it would hang it.
    rescue = threading.Timer(10, libc.sem_post, [semaphore])
    rescue.start()
    try:
        yield
        assert rescue.is_alive(), "something waited for the stalled stream"
    finally:
        rescue.cancel()
        libc.sem_post(semaphore)


def allocate_natively(size):
    """From the simulated device's default pool, as another library would. It gives the status."""
    library = ctypes.CDLL(str(streampool.library_path()))
    device, pool, block = (ctypes.c_void_p() for _ in range(3))
    assert library.streampool_device_create(3, 0, ctypes.byref(device)) == 0
    assert library.streampool_device_default_pool(device, 0, ctypes.byref(pool)) == 0
    size, alignment = ctypes.c_size_t(size), ctypes.c_size_t(256)
    return library.streampool_pool_allocate_sync(pool, size, alignment, ctypes.byref(block))


@contextlib.contextmanager
def interrupt_after(seconds, handler=signal.default_int_handler):
    """As Ctrl-C, but from the kernel's timer, which needs no other thread."""
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def interrupt_often(step, times=500):
    """Interrupts a loop of `step` at random moments. Each interrupt must end it."""
    sent, moments = [], random.Random(1)

    def interrupt(*_):
        sent.append(True)
        raise KeyboardInterrupt

    step()
    gc.collect()  # Other tests' garbage may have finalizers.
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for _ in range(times):
            sent.clear()
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-4, 5e-4))
                while not sent:
                    step()
                pytest.fail("an interrupt was swallowed")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    gc.collect()
