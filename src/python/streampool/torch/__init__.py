"""Puts PyTorch's CUDA tensors in each device's default pool."""

import ctypes
import threading

import torch

from streampool.torch import _build

__all__ = ["install"]

_OLDEST = (2, 11)
_NEWEST = (2, 16)
_TOO_LATE = (
    "streampool.torch.install() comes too late: PyTorch has initialized CUDA with its own "
    "allocator. Call it straight after importing torch, or run the script with "
    "`python -m streampool run`."
)

_lock = threading.Lock()


def _check_pytorch() -> None:
    if torch.version.cuda is None:
        raise RuntimeError(
            f"PyTorch {torch.__version__} is not built for CUDA. Install a CUDA build of it, or "
            "leave out streampool.torch.install()."
        )
    major, minor = (int(part) for part in str(torch.__version__).split(".")[:2])
    if not _OLDEST <= (major, minor) <= _NEWEST:
        oldest, newest = (".".join(map(str, version)) for version in (_OLDEST, _NEWEST))
        remedy = "PyTorch" if (major, minor) < _OLDEST else "streampool"
        raise RuntimeError(
            f"streampool knows the allocators of PyTorch {oldest} to {newest}, and this is "
            f"{torch.__version__}. Upgrade {remedy}, or install one of those releases."
        )


def install() -> None:
    """Replaces PyTorch's CUDA allocator. Call it before PyTorch's first use of the GPU.

    The first call for each release of PyTorch compiles the allocator. Further calls in a process do
    nothing. Raises RuntimeError, which says what to do, if it cannot.
    """
    with _lock:
        _check_pytorch()
        if torch.cuda.get_allocator_backend() == "streampool":
            return
        if torch.cuda.is_initialized():
            raise RuntimeError(_TOO_LATE)
        swap = ctypes.CDLL(str(_build.allocator_library())).streampool_torch_install
        swap.restype = ctypes.c_bool
        if not swap():
            raise RuntimeError(_TOO_LATE)
