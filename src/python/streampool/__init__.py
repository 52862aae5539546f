"""A stream-ordered caching pool allocator."""

import ctypes as _ctypes

from streampool._files import include_dir, library_path

__all__ = ["include_dir", "library_path"]

_ctypes.CDLL(str(library_path()))
