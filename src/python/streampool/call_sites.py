"""Gives each block the Python line that made it, for out-of-memory messages and recordings."""

import atexit
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable
from typing import NamedTuple

from streampool import _frames
from streampool._library_code import ARRAY_LIBRARIES, OWN, PLUMBING, RULES

__all__ = ["CallSite", "call_site_of", "enable"]

_is_enabled = False


class CallSite(NamedTuple):
    place: str
    """Such as "/srv/job/train.py:42 in step"."""
    source: str
    """That line's code, or "" if its file cannot be read."""


def _folders_of(package: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    # A mere folder of that name has no origin, and may be the program's.
    if spec is None or spec.origin is None:
        return []
    return [f"{folder}/" for folder in spec.submodule_search_locations or []]


def _rules(packages: Iterable[str]) -> list[tuple[str, int]]:
    # These may be built from source, outside any site-packages.
    libraries = [
        folder for name in (*ARRAY_LIBRARIES, "streampool") for folder in _folders_of(name)
    ]
    return [
        *((f"-packages/{name.replace('.', '/')}/", OWN) for name in packages),
        *((folder, PLUMBING) for folder in libraries),
        *RULES,
        (sysconfig.get_path("stdlib") + "/", PLUMBING),
        # A package's command only calls its main function.
        (sysconfig.get_path("scripts") + "/", PLUMBING),
    ]


def _configure(rules: list[tuple[str, int]]) -> bool:
    encoded = [(fragment.encode(errors="replace"), rank) for fragment, rank in rules]
    return _frames.configure(sys.version_info.minor, encoded)


def _reads_frames_rightly() -> bool:
    # Objects have another layout in these two kinds of build.
    is_unusual = hasattr(sys, "getobjects") or sysconfig.get_config_var("Py_GIL_DISABLED")
    if is_unusual or not _configure([]):
        return False
    found, line = _frames.here(), sys._getframe().f_lineno
    return found is not None and found[0].endswith(f":{line} in _reads_frames_rightly")


def enable(packages: Iterable[str] = ()) -> None:
    """Blocks of the pools that are made from now on carry their lines.

    So call it before any library first uses a GPU. The lines of the installed `packages` count as
    the program's own. Raises RuntimeError on a Python whose frames it cannot read.
    """
    global _is_enabled
    names = [packages] if isinstance(packages, str) else list(packages)
    for name in names:
        if not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(f"{name!r} is not the name of a package, as `import` takes it")
    if not (_is_enabled or _reads_frames_rightly()) or not _configure(_rules(names)):
        raise RuntimeError(
            "call sites need CPython 3.10 to 3.15 with its GIL, and this is "
            f"{sys.version.split()[0]}"
        )
    if not _is_enabled:
        _is_enabled = True
        _frames.start()
        # Python goes on to free the frames of threads that still run.
        atexit.register(_frames.stop)
    _watch_backward()


def _watch_backward() -> None:
    """Once PyTorch is imported: the blocks of a backward pass get the line that started it."""
    autograd = sys.modules.get("torch.autograd")
    run = getattr(autograd, "_engine_run_backward", None)
    if _is_enabled and run is not None and not isinstance(run, _frames.Backward):
        vars(autograd)["_engine_run_backward"] = _frames.Backward(run)


def call_site_of(address: int) -> CallSite | None:
    """That of the live block that holds `address`, if it has one."""
    found = _frames.site_of(address)
    return None if found is None else CallSite(*found)
