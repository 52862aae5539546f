"""Out-of-memory handlers that are written in Python."""

import ctypes
import sys
import threading
from collections.abc import Callable

from streampool import _c
from streampool._errors import OutOfMemory

# By the pool's number, since a pool may have any number of Python objects, or none.
by_pool: dict[int, Callable[[int], bool]] = {}


class _Allocation(threading.local):
    errors: list[BaseException] | None = None
    """Takes the handler's exception while this thread is in `allocate`."""


_allocation = _Allocation()


def _call_handler(size: int, pool: int | None) -> bool:
    try:
        handler = by_pool.get(pool or 0)
        return handler is not None and bool(handler(size))
    except BaseException as error:
        if _allocation.errors is None:
            sys.excepthook(type(error), error, error.__traceback__)
        else:
            _allocation.errors.append(error)
        return False


# One for all pools, and never freed: a call that has begun may outlast the handler's removal.
callback = _c.OutOfMemoryHandler(_call_handler)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))


def allocate(name: str, *arguments: int) -> int:
    """As `_c.number`, but raises what a handler raised, which cannot pass through C."""
    errors: list[BaseException] = []
    outer, _allocation.errors = _allocation.errors, errors
    try:
        return _c.number(name, *arguments)
    except OutOfMemory:
        if not errors:
            raise
    finally:
        _allocation.errors = outer
    raise errors.pop()
