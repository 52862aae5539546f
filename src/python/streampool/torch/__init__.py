"""Puts PyTorch's CUDA tensors in each device's default pool, and pinned ones in the host's."""

import ctypes
import threading

import torch

from streampool import call_sites
from streampool.torch import _build, _fsdp, _settings
from streampool.torch._regions import bring_home, pause, region, region_pool, resume

__all__ = ["bring_home", "install", "pause", "region", "region_pool", "resume"]

_OLDEST = (2, 11)
_NEWEST = (2, 16)
_FIRST_WITH_FSDP_HOOK = (2, 16)
_TOO_LATE = (
    "streampool.torch.install() comes too late: PyTorch has initialized CUDA with its own "
    "allocator. Call it straight after importing torch, or run the script with "
    "`python -m streampool run`."
)

_lock = threading.Lock()


def _release() -> tuple[int, int]:
    major, minor = str(torch.__version__).split(".")[:2]
    return int(major), int(minor)


def _check_pytorch() -> None:
    if torch.version.cuda is None:
        raise RuntimeError(
            f"PyTorch {torch.__version__} is not built for CUDA. Install a CUDA build of it, or "
            "leave out streampool.torch.install()."
        )
    if not _OLDEST <= _release() <= _NEWEST:
        oldest, newest = (".".join(map(str, version)) for version in (_OLDEST, _NEWEST))
        remedy = "PyTorch" if _release() < _OLDEST else "streampool"
        raise RuntimeError(
            f"streampool knows the allocators of PyTorch {oldest} to {newest}, and this is "
            f"{torch.__version__}. Upgrade {remedy}, or install one of those releases."
        )


def install() -> None:
    """Replaces PyTorch's CUDA and pinned allocators. Call it before PyTorch first uses a GPU.

    The first call for each release of PyTorch compiles the allocator. Further calls in a process do
    nothing. Raises RuntimeError, which says what to do, if it cannot.
    """
    with _lock:
        _check_pytorch()
        if torch.cuda.get_allocator_backend() == "streampool":
            return
        if torch.cuda.is_initialized():
            raise RuntimeError(_TOO_LATE)
        library = ctypes.CDLL(str(_build.allocator_library()))
        library.streampool_torch_is_too_late.restype = ctypes.c_bool
        if library.streampool_torch_is_too_late():
            raise RuntimeError(_TOO_LATE)
        maps = _settings.is_mapped()
        _settings.show(maps)
        library.streampool_torch_install(ctypes.c_bool(maps))
        call_sites._watch_backward()
        if _release() >= _FIRST_WITH_FSDP_HOOK:
            _fsdp.hook()
