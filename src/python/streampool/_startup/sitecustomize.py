"""Runs first in each Python under `streampool run`, which puts this folder on PYTHONPATH.

That includes unrelated tools and older Pythons, so it imports streampool only once it is needed.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_CALL_SITES = os.environ.get("STREAMPOOL_RUN_CALL_SITES")
_ADAPTERS = {
    "torch": "streampool.torch",
    "cupy": "streampool.cupy",
    "numba.cuda": "streampool.numba",
    "rmm": "streampool.rmm",
}


def _session() -> Any:
    """The part that needs the package, which another environment's Python may not have."""
    import importlib.util

    if "streampool" not in sys.modules:
        path = os.path.join(os.path.dirname(_FOLDER), "__init__.py")
        spec: Any = importlib.util.spec_from_file_location("streampool", path)
        sys.modules["streampool"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["streampool"])
        _after_importing_streampool()
    return importlib.import_module("streampool._session")


def _after_importing_streampool() -> None:
    """No pool has been made yet."""
    if _CALL_SITES is not None:
        _session().enable_call_sites(_CALL_SITES)


class _ImportWatcher:
    """Installs each library's adapter as soon as that library has been imported."""

    def __init__(self) -> None:
        self._imported: set[str] = set()
        self._waiting = dict(_ADAPTERS)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ("streampool", *self._waiting, *self._waiting.values()):
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec: Any = finder.find_spec(name, path, target)
            if spec is not None:
                # A mere folder of that name has no origin.
                if spec.origin is not None and not isinstance(spec.loader, _WatchedLoader):
                    spec.loader = _WatchedLoader(spec.loader, self)
                return spec  # type: ignore[no-any-return]
        return None

    def note_import(self, name: str) -> None:
        self._imported.add(name)
        if name == "streampool":
            _after_importing_streampool()
        for library, adapter in list(self._waiting.items()):
            # The script may be importing the adapter, and the library through that.
            is_half_imported = adapter in sys.modules and adapter not in self._imported
            if name in (library, adapter) and library in self._imported and not is_half_imported:
                del self._waiting[library]
                _session().install(library, adapter)


class _WatchedLoader:
    def __init__(self, loader: Any, watcher: _ImportWatcher) -> None:
        self._loader = loader
        self._watcher = watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._watcher.note_import(module.__name__)


class _Process:
    """This process's trace files and summary."""

    def __init__(self) -> None:
        # A launcher may have a RANK of its own, for its node.
        rank = os.environ.get("RANK", "") + "/" + os.environ.get("LOCAL_RANK", "")
        parent_rank = os.environ.get("STREAMPOOL_RUN_RANK")
        os.environ["STREAMPOOL_RUN_RANK"] = rank
        self._is_first = parent_rank is None
        self._is_quiet = "STREAMPOOL_RUN_QUIET" in os.environ
        self._name_traces(is_worker=parent_rank == rank)
        atexit.register(self._summarize)
        os.register_at_fork(after_in_child=self._after_fork)

    def _name_traces(self, is_worker: bool) -> None:
        path = os.environ.get("STREAMPOOL_RUN_RECORD")
        if path is None:
            return
        stem, extension = os.path.splitext(path)
        if os.environ.get("RANK", "").isdecimal():
            stem += ".rank" + os.environ["RANK"]
        if is_worker and "%p" not in stem:
            stem += ".%p"
        knobs = f'record="{stem}{extension}",host.record="{stem}.host{extension}"'
        if "STREAMPOOL_RUN_ONE_TRACE" in os.environ:
            knobs = (f'record="{path}"' if self._is_first else "record=none") + ",host.record=none"
        # Of equal settings the last wins, so these replace the parent's.
        inherited = os.environ.get("STREAMPOOL_CONF")
        os.environ["STREAMPOOL_CONF"] = f"{inherited},{knobs}" if inherited else knobs

    def _after_fork(self) -> None:
        self._is_first = False
        self._name_traces(is_worker=True)
        # These workers end with os._exit, and start by clearing their finalizers.
        util = sys.modules.get("multiprocessing.util")
        if util is not None:
            util.register_after_fork(
                self, lambda _: util.Finalize(None, self._end_worker, (), {}, 0)
            )

    def _end_worker(self) -> None:
        self._summarize()
        if "STREAMPOOL_RUN_RECORD" in os.environ and "streampool" in sys.modules:
            _session().flush_recordings()

    def _summarize(self) -> None:
        if not self._is_quiet and (self._is_first or "streampool" in sys.modules):
            self._is_quiet = True
            _session().print_summary(even_if_idle=self._is_first)


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.hexversion >= 0x030A0000:
    sys.meta_path.insert(0, _ImportWatcher())
    _Process()
_run_the_hidden_sitecustomize()
