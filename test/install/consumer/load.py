"""Loads the library that is named with ctypes alone, and checks that malloc stays as it was."""

import ctypes
import sys

HOST_BACKEND, CUDA_BACKEND, DEVICE_KIND, UNAVAILABLE = 2, 0, 0, 3
NAMES = ["malloc", "calloc", "realloc", "free", "posix_memalign", "aligned_alloc"]


def addresses(scope):
    return [ctypes.cast(scope[name], ctypes.c_void_p).value for name in NAMES]


def has_cuda_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


process = ctypes.CDLL(None)
before = addresses(process)

# Global, which gives the library its best chance to get in the way.
library = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
device, pool, block = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
size, alignment = ctypes.c_size_t(4096), ctypes.c_size_t(256)
assert library.streampool_device_create(HOST_BACKEND, 0, ctypes.byref(device)) == 0
assert library.streampool_device_default_pool(device, DEVICE_KIND, ctypes.byref(pool)) == 0
assert library.streampool_pool_allocate_sync(pool, size, alignment, ctypes.byref(block)) == 0
ctypes.memset(block, 1, size.value)
assert library.streampool_pool_deallocate_sync(pool, block) == 0
if not has_cuda_driver():
    assert library.streampool_device_create(CUDA_BACKEND, 0, ctypes.byref(device)) == UNAVAILABLE

assert addresses(process) == before
assert addresses(library) == before
assert not hasattr(process, "mallocx")
