"""The part of the C API that the package uses. A test holds it to the headers."""

import ctypes
import enum
import operator
import os
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from typing import Any, ClassVar, TypeVar

from streampool._errors import Error, ErrorCode, OutOfMemory
from streampool._files import library_path

OUT_OF_MEMORY = 6


class MemoryInfo(ctypes.Structure):
    _fields_ = [(name, c_size_t) for name in ("struct_size", "free_bytes", "total_bytes")]


class PointerInfo(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t), ("base", c_void_p), ("size", c_size_t), ("kind", c_int)]


class PoolStats(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("requested_bytes", c_size_t),
        ("allocated_bytes", c_size_t),
        ("pending_bytes", c_size_t),
        ("cached_bytes", c_size_t),
        ("reserved_bytes", c_size_t),
        ("allocations", c_uint64),
        ("hits", c_uint64),
        ("waits", c_uint64),
        ("stitches", c_uint64),
        ("driver_calls", c_uint64),
        ("peak_allocated_bytes", c_size_t),
        ("peak_reserved_bytes", c_size_t),
    ]


OutOfMemoryHandler = ctypes.CFUNCTYPE(c_bool, c_size_t, c_void_p)

_P = c_void_p
_TEXT = POINTER(c_char_p)
_SHARED_HANDLES = ("device", "queue", "event", "budget", "pool")

# Names lack their "streampool_". All return a status, but for those in RESULTS.
PARAMETERS: dict[str, list[Any]] = {
    "version": [],
    "last_error": [],
    "free_text": [c_char_p],
    **{f"{prefix}_release": [_P] for prefix in (*_SHARED_HANDLES, "capture", "snapshot")},
    **{f"{prefix}_equal": [_P, _P, POINTER(c_bool)] for prefix in _SHARED_HANDLES},
    "backend_info": [c_int, POINTER(c_int), _TEXT],
    "device_create": [c_int, c_int, POINTER(_P)],
    "device_backend": [_P, POINTER(c_int)],
    "device_ordinal": [_P, POINTER(c_int)],
    "device_name": [_P, _TEXT],
    "device_native": [_P, POINTER(_P)],
    "device_memory_info": [_P, POINTER(MemoryInfo)],
    "device_synchronize": [_P],
    "device_supports": [_P, c_int, POINTER(c_bool)],
    "device_default_pool": [_P, c_int, POINTER(_P)],
    "device_enable_peer_access": [_P, _P],
    "queue_create": [_P, POINTER(_P)],
    "queue_wrap": [_P, _P, POINTER(_P)],
    "queue_wrap_for_framework": [_P, _P, c_char_p, POINTER(_P)],
    "queue_device": [_P, POINTER(_P)],
    "queue_native": [_P, POINTER(_P)],
    "queue_copy": [_P, _P, _P, c_size_t],
    "queue_memset": [_P, _P, c_uint8, c_size_t],
    "queue_record": [_P, POINTER(_P)],
    "queue_wait": [_P, _P],
    "queue_synchronize": [_P],
    "event_wrap": [_P, _P, POINTER(_P)],
    "event_native": [_P, POINTER(_P)],
    "event_is_finished": [_P, POINTER(c_bool)],
    "event_synchronize": [_P],
    "capture_create": [_P, POINTER(_P)],
    "budget_create": [c_size_t, POINTER(_P)],
    "budget_limit": [_P, POINTER(c_size_t)],
    "budget_set_limit": [_P, c_size_t],
    "budget_reserved_bytes": [_P, POINTER(c_size_t)],
    "all_pools": [POINTER(_P), c_size_t, POINTER(c_size_t)],
    "pool_create": [_P, c_int, c_char_p, POINTER(_P)],
    "pool_create_with_budget": [_P, c_int, _P, c_char_p, POINTER(_P)],
    "pool_device": [_P, POINTER(_P)],
    "pool_kind": [_P, POINTER(c_int)],
    "pool_allocate": [_P, c_size_t, _P, c_size_t, POINTER(_P)],
    "pool_allocate_sync": [_P, c_size_t, c_size_t, POINTER(_P)],
    "pool_deallocate": [_P, _P, _P],
    "pool_deallocate_sync": [_P, _P],
    "pool_record_use": [_P, _P, _P],
    "pool_set_tag": [_P, _P, c_char_p],
    "pool_trim": [_P, POINTER(c_size_t)],
    "pool_trim_to": [_P, c_size_t, POINTER(c_size_t)],
    "pool_limit": [_P, POINTER(c_size_t)],
    "pool_set_limit": [_P, c_size_t],
    "pool_release_threshold": [_P, POINTER(c_size_t)],
    "pool_set_release_threshold": [_P, c_size_t],
    "pool_max_pending": [_P, POINTER(c_size_t), POINTER(c_bool)],
    "pool_set_max_pending": [_P, c_size_t, c_bool],
    "pool_set_out_of_memory_handler": [_P, OutOfMemoryHandler, _P],
    "pool_stats": [_P, POINTER(PoolStats)],
    "pool_reset_peaks": [_P],
    "pool_snapshot": [_P, c_int, POINTER(_P)],
    "snapshot_to_json": [_P, _TEXT],
    "snapshots_to_prometheus": [POINTER(_P), c_size_t, _TEXT],
    "snapshot_to_leak_list": [_P, _TEXT],
    "record_use": [_P, _P],
    "deallocate_sync": [_P],
    "pointer_info": [_P, POINTER(PointerInfo), POINTER(_P), POINTER(_P)],
    # These three return a cudaError_t.
    "cuda_mem_pool": [POINTER(_P), _P],
    "cuda_malloc_from_pool_async": [POINTER(_P), c_size_t, _P, _P],
    "cuda_free_async": [_P, _P],
}
RESULTS: dict[str, Any] = {"last_error": c_char_p, "free_text": None}

_library = ctypes.CDLL(str(library_path()))


def _declare(name: str) -> Callable[..., Any]:
    function = _library["streampool_" + name]
    function.argtypes = PARAMETERS[name]
    function.restype = RESULTS.get(name, c_int)
    return function


functions = {name: _declare(name) for name in PARAMETERS}

_RANGES = {
    c_int: range(-(2**31), 2**31),
    c_size_t: range(2**64),
    c_uint8: range(2**8),
    c_void_p: range(2**64),
}


def last_error() -> str:
    return str(functions["last_error"]().decode(errors="replace"))


def _checked(value: Any, kind: Any) -> Any:
    """ctypes itself would wrap a number around, and cut a text at its first NUL."""
    if kind is c_char_p:
        text = os.fsencode(value)
        if b"\0" in text:
            raise Error(ErrorCode.invalid_argument, f"{value!r} has a NUL character")
        return text
    if kind not in _RANGES:
        return value
    number = operator.index(value)
    if number not in _RANGES[kind]:
        first, last = _RANGES[kind][0], _RANGES[kind][-1]
        raise Error(ErrorCode.invalid_argument, f"{number} is not from {first} to {last}")
    return number


def call(name: str, *arguments: Any) -> None:
    status = functions[name](*map(_checked, arguments, PARAMETERS[name]))
    if status == OUT_OF_MEMORY:
        raise OutOfMemory(last_error())
    if status != 0:
        raise Error(ErrorCode(status), last_error())


def _call_for(name: str, arguments: tuple[Any, ...]) -> Any:
    """The result that comes through the last argument."""
    result = PARAMETERS[name][-1]._type_()
    if isinstance(result, ctypes.Structure):
        result.struct_size = ctypes.sizeof(result)
    call(name, *arguments, result)
    return result


def number(name: str, *arguments: Any) -> int:
    return int(_call_for(name, arguments).value or 0)


def text(name: str, *arguments: Any) -> str:
    result = _call_for(name, arguments)
    try:
        return str(result.value.decode(errors="replace"))
    finally:
        functions["free_text"](result)


def fields(name: str, *arguments: Any) -> dict[str, int]:
    result = _call_for(name, arguments)
    return {field: getattr(result, field) for field, _ in result._fields_[1:]}


def value_of(kind: type[enum.Enum], member: enum.Enum | str) -> int:
    """Of a member, or of its name."""
    found = kind.__members__.get(member) if isinstance(member, str) else member
    if not isinstance(found, kind):
        message = f"{member!r} is no {kind.__name__}: choose from {', '.join(kind.__members__)}"
        raise Error(ErrorCode.invalid_argument, message)
    return int(found.value)


_H = TypeVar("_H", bound="Handle")


class Handle:
    """Owns one of the C API's handles."""

    _prefix: ClassVar[str]
    _handle = 0

    def _call(self, method: str, *arguments: Any) -> None:
        """Calls streampool_PREFIX_METHOD on this handle."""
        call(f"{self._prefix}_{method}", self._handle, *arguments)

    def _number(self, method: str, *arguments: Any) -> int:
        return number(f"{self._prefix}_{method}", self._handle, *arguments)

    @classmethod
    def _adopt(cls: type[_H], handle: int) -> _H:
        owner = cls.__new__(cls)
        owner._handle = handle
        return owner

    @classmethod
    def _handle_of(cls, value: object) -> int:
        """C cannot tell one kind of handle from another."""
        if not isinstance(value, cls):
            raise TypeError(f"expected a {cls.__name__}, not {type(value).__name__}")
        return value._handle

    # The defaults outlast the module's globals at exit.
    def __del__(self, functions: dict[str, Any] = functions) -> None:
        if self._handle:
            functions[self._prefix + "_release"](self._handle)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or sent to another process")


class SharedHandle(Handle):
    """One of which several may stand for the same object."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SharedHandle) or other._prefix != self._prefix:
            return NotImplemented
        return bool(self._number("equal", other._handle))

    def __hash__(self) -> int:
        return hash(self._prefix)
