"""What `streampool run` does inside the script's processes."""

import contextlib
import importlib
import os
import sys
import warnings

from streampool._enums import SnapshotDetail
from streampool._errors import Error
from streampool._native import Queue, all_pools

_FAILURE = 3


def can_serve(library: str) -> bool:
    """Starts neither a context nor the driver, so that the script may still fork."""
    module = sys.modules[library]
    if library == "torch":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of a missing driver, which the script may not need.
            return module.version.cuda is not None and module.cuda.device_count() > 0
    if library == "cupy":
        return not module.cuda.runtime.is_hip
    if library == "rmm":
        # An older one's callbacks get no stream that we could name. It may be another `rmm`, too.
        streams = sys.modules.get("rmm.pylibrmm.stream")
        return hasattr(getattr(streams, "Stream", None), "__cuda_stream__")
    return "numba.cuda.simulator_init" not in sys.modules


def install(library: str, adapter: str) -> None:
    if not can_serve(library):
        return
    try:
        importlib.import_module(adapter).install()
    except RuntimeError as error:
        print(f"streampool: cannot serve {library}: {error}", file=sys.stderr)
        # A script that tolerates a failed import would otherwise go on with half a library.
        raise SystemExit(_FAILURE) from error


def enable_call_sites(packages: str) -> None:
    try:
        importlib.import_module("streampool.call_sites").enable(filter(None, packages.split(",")))
    except RuntimeError as error:  # The script has started another Python.
        print(f"streampool: {error}", file=sys.stderr)


def flush_recordings() -> None:
    """For a process that will skip exit handlers. Any synchronize writes its device's rows."""
    for pool in all_pools():
        with contextlib.suppress(Error):
            Queue(pool.device()).synchronize()


def _size(size: int) -> str:
    return f"{size / 2**30:.2f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"


def print_summary(even_if_idle: bool) -> None:
    rank = f"rank {os.environ['RANK']}, " if "RANK" in os.environ else ""
    pools = [(pool.snapshot(SnapshotDetail.counts), pool.overflow_stats()) for pool in all_pools()]
    lines = [
        f"{pool.backend.name}:{pool.device} {pool.kind.name} pool: "
        f"peak {_size(pool.stats.peak_allocated_bytes)} allocated, "
        f"{_size(pool.stats.peak_reserved_bytes)} reserved"
        + (f", {_size(overflow.peak_reserved_bytes)} overflow" if overflow.allocations else "")
        + f"; {pool.stats.allocations} allocations, {pool.stats.driver_calls} driver calls"
        for pool, overflow in pools
        if pool.stats.allocations > 0
    ]
    if not lines and even_if_idle:
        lines = ["this process used no pool"]
    # In one write, since other ranks share the stream.
    sys.stderr.write("".join(f"streampool ({rank}pid {os.getpid()}): {line}\n" for line in lines))
    sys.stderr.flush()
