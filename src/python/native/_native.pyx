"""The C API as Python's classes, and the adapters' calls for each block.

Python raises KeyboardInterrupt only between its own instructions. So a block is taken and given to
its owner here, with none of those between, and is freed by a destructor that runs none.

The calls for each block have `binding` off: Python's own kind of function is quicker to call.
"""

cimport c_api as c
cimport cython
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear, PyErr_SetInterrupt
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_CallFunctionObjArgs
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport strlen
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Sequence

from streampool._enums import Backend, MemoryKind, PauseMode, SnapshotDetail
from streampool._errors import Error, ErrorCode, OutOfMemory
from streampool._info import BackendInfo, LegacyIpcHandle, MemoryInfo, PointerInfo
from streampool._statistics import OverflowStats, PoolStats, read_snapshot

default_alignment = c.DEFAULT_ALIGNMENT
no_limit = c.NO_LIMIT
version = c.version()

include "arguments.pxi"
include "calls.pxi"
include "devices.pxi"
include "snapshots.pxi"
include "pools.pxi"
include "buffers.pxi"
include "sharing.pxi"
include "whole_device.pxi"
include "raw_streams.pxi"
include "cupy_pointers.pxi"
include "cupy_blocks.pxi"
