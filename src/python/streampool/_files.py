"""The native files that the package carries."""

from pathlib import Path

_PACKAGE = Path(__file__).absolute().parent


def library_path() -> Path:
    """The shared library that this package loads. Link to it to share the package's pools."""
    return _PACKAGE / "lib" / "libstreampool.so.1"


def include_dir() -> Path:
    """The folder to put on the include path for <streampool/...>."""
    return _PACKAGE / "include"


def command_path() -> Path:
    return _PACKAGE / "bin" / "streampool"
