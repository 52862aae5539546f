"""Named pools of tensors and graphs, which can be paused and resumed, or brought home."""

import contextlib
import ctypes
import dataclasses
import threading
import warnings
from collections.abc import Callable, Iterator

import torch

from streampool import (
    Backend,
    Device,
    Error,
    ErrorCode,
    MemoryKind,
    OutOfMemory,
    PauseMode,
    Pool,
    all_pools,
)
from streampool.torch import _build


@dataclasses.dataclass(frozen=True)
class _Region:
    mem_pool: "torch.cuda.MemPool"
    pool: Pool
    mode: PauseMode


class _Thread(threading.local):
    is_in_region = False


_lock = threading.RLock()
_thread = _Thread()
# By device and name.
_regions: dict[tuple[int, str], _Region] = {}
# By device: an empty graph, for which the random generator keeps its state.
_generator_holders: dict[int, "torch.cuda.CUDAGraph"] = {}


def _current_device() -> int:
    if torch.cuda.get_allocator_backend() != "streampool":
        raise RuntimeError(
            "PyTorch does not use streampool yet. Call streampool.torch.install() straight after "
            "importing torch, or run the script with `python -m streampool run`."
        )
    return int(torch.cuda.current_device())


def _default_pool(device: int) -> Pool:
    return Device(Backend.cuda, device).default_pool()


def _make(device: int, mode: PauseMode) -> _Region:
    mem_pool = torch.cuda.MemPool()
    make_region = ctypes.CDLL(str(_build.allocator_library())).streampool_torch_make_region
    make_region.restype = ctypes.c_uint64
    number = make_region(device, *map(ctypes.c_uint64, mem_pool.id))
    for pool in reversed(all_pools()):
        if pool.snapshot("counts").pool == number:
            return _Region(mem_pool, pool, mode)
    raise RuntimeError(f"streampool could not make a region on device {device}")


def _find(device: int, name: str) -> _Region:
    with _lock:
        if (device, name) not in _regions:
            known = sorted(known for index, known in _regions if index == device)
            raise ValueError(f"there is no region {name!r} on device {device}, which has {known}")
        return _regions[device, name]


def _make_shared_state(device: int) -> None:
    """PyTorch makes these at their first use, and then uses them from every region."""
    if _default_pool(device).is_paused() or torch.cuda.is_current_stream_capturing():
        return
    with _lock, torch.inference_mode(False):
        if torch.cuda.graph.default_capture_stream is None:
            torch.cuda.graph.default_capture_stream = torch.cuda.Stream()
        for stream in (torch.cuda.current_stream(), torch.cuda.graph.default_capture_stream):
            if stream.device_index != device:
                continue
            # The first makes cuBLAS's workspace, and the second cuBLASLt's.
            with torch.cuda.stream(stream):
                square = torch.empty(16, 16, dtype=torch.float32, device=device)
                torch.mm(square, square)
                torch.addmm(square[0], square, square)
        if device not in _generator_holders:
            holder = _generator_holders[device] = torch.cuda.CUDAGraph()
            # Releases in which each graph has its own state warn that the call is needless.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                holder.register_generator_state(torch.cuda.default_generators[device])


@contextlib.contextmanager
def region(name: str, keep: bool | None = None) -> Iterator[None]:
    """The tensors and graphs that this thread makes here, on the current device, pause together.

    A pause saves their contents, unless the region was first entered with `keep=False`. They then
    come back as zeros.
    """
    if not isinstance(name, str):
        raise TypeError(f"a region's name is a str, not {name!r}")
    device = _current_device()
    mode = PauseMode.keep if keep or keep is None else PauseMode.drop
    with _lock:
        if (device, name) not in _regions:
            _regions[device, name] = _make(device, mode)
        entered = _regions[device, name]
    if keep is not None and mode is not entered.mode:
        raise ValueError(f"the region {name!r} was made with keep={not keep}")
    was_in_region = _thread.is_in_region
    if not was_in_region:
        _make_shared_state(device)
    _thread.is_in_region = True
    try:
        # Autograd's own threads would put the gradients outside.
        with (
            torch.cuda.use_mem_pool(entered.mem_pool, device),
            torch.autograd.set_multithreading_enabled(False),
        ):
            yield
    finally:
        _thread.is_in_region = was_in_region


def region_pool(name: str) -> Pool:
    """The pool of that region of the current device."""
    return _find(_current_device(), name).pool


def _choose(name: str | None) -> list[tuple[Pool, PauseMode]]:
    """Those that drop their contents come last, since that cannot be undone."""
    device = _current_device()
    if name is not None:
        found = _find(device, name)
        return [(found.pool, found.mode)]
    with _lock:
        dropped = [one.pool for one in _regions.values() if one.mode is PauseMode.drop]
    chosen = [
        (pool, PauseMode.drop if pool in dropped else PauseMode.keep)
        for pool in all_pools()
        if pool.kind() is MemoryKind.device
        and (pool.device().backend(), pool.device().ordinal()) == (Backend.cuda, device)
    ]
    return sorted(chosen, key=lambda one: one[1] is PauseMode.drop)


@contextlib.contextmanager
def _all_or_none() -> Iterator[Callable[..., object]]:
    """Gives a function that notes how to undo a step."""
    try:
        with contextlib.ExitStack() as steps:
            yield steps.callback
            steps.pop_all()
    except OutOfMemory as error:
        raise torch.OutOfMemoryError(f"CUDA out of memory. streampool reports {error}") from None


def pause(name: str | None = None) -> None:
    """Gives back that region's memory, or with no name all of streampool's on the current device.

    It first waits for the device. Nothing may use the tensors or graphs until `resume`.
    """
    chosen = _choose(name)
    device = _current_device()
    with _lock:
        required = [_default_pool(device), *(one.pool for one in _regions.values())]
    with _all_or_none() as undo:
        for pool, mode in chosen:
            if pool.is_paused():
                continue
            try:
                pool.pause(mode)
            except Error as error:
                if error.code is not ErrorCode.unsupported or pool in required:
                    raise
            undo(pool.resume)


def resume(name: str | None = None) -> None:
    """Puts back that region's memory, or with no name all that is paused on the current device.

    Raises torch.OutOfMemoryError if there is no room, and can then be called again.
    """
    paused = [(pool, mode) for pool, mode in _choose(name) if pool.is_paused()]
    with _all_or_none() as undo:
        for index, (pool, mode) in enumerate(paused):
            try:
                pool.resume()
            except OutOfMemory as error:
                if rest := sum(later.paused_bytes() for later, _ in paused[index + 1 :]):
                    raise OutOfMemory(f"{error}. Other pools need {rest} bytes more") from None
                raise
            undo(pool.pause, mode)


def bring_home() -> int:
    """Moves the tensors that have overflowed to the current device, as far as it has room.

    It first waits for the device, and returns how many bytes have moved.
    """
    return sum(pool.bring_home() for pool, _ in _choose(None) if not pool.is_paused())
