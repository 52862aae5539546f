"""Compiles the allocator against the installed PyTorch, once."""

import fcntl
import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

import torch

from streampool import include_dir, library_path

_HERE = Path(__file__).parent
_TORCH = Path(torch.__file__).parent


def _cache_dir() -> Path:
    if chosen := os.environ.get("STREAMPOOL_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streampool"


def _package_dirs(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(place) for place in (spec and spec.submodule_search_locations) or []]


def _cuda_include_dirs() -> list[Path]:
    """NVIDIA's wheels match PyTorch, but lack the crt folder that a toolkit and Triton have."""
    major = str(torch.version.cuda).partition(".")[0]
    wheels = _package_dirs("nvidia")
    candidates = [
        *(wheel / part / "include" for wheel in wheels for part in (f"cu{major}", "cuda_runtime")),
        Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "include",
        *(triton / "backends/nvidia/include" for triton in _package_dirs("triton")),
    ]
    for header in ("cuda_runtime_api.h", "crt/host_defines.h"):
        if not any((folder / header).is_file() for folder in [*candidates, Path("/usr/include")]):
            raise RuntimeError(
                f"streampool needs CUDA's {header} to compile its PyTorch allocator. Set CUDA_HOME "
                f"to a CUDA {major} toolkit, or install PyTorch with its dependencies through pip."
            )
    return [folder for folder in candidates if folder.is_dir()]


def _compile(output: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise RuntimeError(
            "streampool compiles its PyTorch allocator on first use, and finds no "
            f"{compiler[0]!r}. Install g++ 12 or newer, or set CXX to a C++20 compiler."
        )
    command = [*compiler, "-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-pthread"]
    command += ["-fvisibility=hidden", "-I", str(include_dir())]
    for folder in [_TORCH / "include", *_cuda_include_dirs()]:
        command += ["-isystem", str(folder)]
    # No run path: by the time that it is loaded, all four libraries are.
    command += [str(_HERE / "allocator.cpp"), "-o", str(output), str(library_path())]
    command += ["-L", str(_TORCH / "lib"), "-lc10", "-lc10_cuda", "-ltorch_cpu"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise RuntimeError(
            f"streampool's allocator does not compile against PyTorch {torch.__version__}. Set CXX "
            "to g++ 12 or newer, and use a released PyTorch. The command was:\n"
            f"{shlex.join(command)}\n{result.stderr[:4000]}"
        )


def _fingerprint() -> str:
    digest = hashlib.sha256(f"{torch.version.git_version} {platform.libc_ver()}".encode())
    for source in sorted([*_HERE.glob("*.[ch]pp"), *include_dir().glob("streampool/*.h*")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def allocator_library() -> Path:
    """Several processes may ask at once, as ranks do: one compiles, and the others wait."""
    name = f"torch-{torch.__version__}-{platform.machine()}-{_fingerprint()}"
    library = _cache_dir() / f"{name}.so"
    if library.exists():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                unfinished = library.with_suffix(".part")
                _compile(unfinished)
                unfinished.replace(library)
    except OSError as error:
        raise RuntimeError(
            f"streampool cannot keep its PyTorch allocator in {library.parent}: {error.strerror}. "
            "Set STREAMPOOL_CACHE_DIR to a folder that you can write."
        ) from error
    return library
