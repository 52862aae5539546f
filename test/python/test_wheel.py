"""The wheel, as a user gets it."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import streampool

SITE = Path(streampool.__file__).parent.parent


def run(*command, cwd=None):
    """With none of the test's own variables."""
    environment = {"PATH": "/usr/bin:/bin"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return Path(
        run("toolchain/python/pack_wheel.sh", SITE, tmp_path_factory.mktemp("dist")).strip()
    )


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    # pip installs the wheel by running itself with that environment's Python.
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "--no-index",
        wheel,
    )
    return folder


def test_it_is_for_every_python_and_names_its_platform(wheel):
    pattern = rf"streampool-{streampool.__version__}-cp310-abi3-manylinux_2_\d+_\w+\.whl"
    assert re.fullmatch(pattern, wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(f"streampool-{streampool.__version__}.dist-info/METADATA").decode()
        names = set(archive.namelist())
        notices = archive.read("streampool/notices/copyright").decode()
    assert all(f"==== {name} " in notices for name in ("fmtlib", "libcsv", "jemalloc", "Cython"))
    assert "Requires-Python: >=3.10" in metadata
    assert "Requires-Dist" not in metadata
    assert {str(path.relative_to(SITE)) for path in SITE.rglob("*") if path.is_file()} <= names
    assert {
        "streampool/py.typed",
        "streampool/_native.pyi",
        "streampool/include/streampool/streampool.h",
    } <= names


def test_its_command_replays_a_trace(venv):
    trace = shutil.copy("bench/traces/gpt2_train.csv", venv)
    for command in ([venv / "bin/streampool"], [venv / "bin/python", "-m", "streampool"]):
        result = json.loads(run(*command, "replay", trace, "--backend", "sim", "--json", cwd=venv))
        assert 0 < result["peak_live_bytes"] <= result["peak_reserved_bytes"]


def test_it_needs_only_the_systems_runtimes(venv):
    (package,) = venv.glob("lib/*/site-packages/streampool")
    for file in [package / "bin/streampool", *package.glob("lib/*.so*"), *package.glob("*.so")]:
        for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", file)):
            is_runtime = re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so", name)
            assert is_runtime or Path(path).resolve().is_relative_to(venv.resolve()), name


def test_its_command_finds_its_own_jemalloc(venv):
    assert "private arena of jemalloc" in run(venv / "bin/streampool", "info")


def test_it_uses_a_host_pool_under_its_runner(venv):
    code = """
import ctypes, streampool
queue = streampool.Queue(streampool.Device("host"))
buffer = streampool.Buffer(3, queue)
queue.memset(buffer.data(), 65, 3)
queue.synchronize()
print(ctypes.string_at(buffer.data(), 3).decode(), streampool.library_path())
"""
    text, library = run(venv / "bin/streampool", "run", "-c", code, cwd=venv).split()
    assert text == "AAA"
    assert Path(library).is_relative_to(venv)


def test_a_build_from_source_names_a_missing_tool(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    environment = {"PATH": "/usr/bin:/bin", "BAZEL": "no-bazel"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "needs Bazel 4.2 or newer" in result.stderr
    assert "apt-get install bazel-bootstrap g++" in result.stderr
