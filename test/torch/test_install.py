"""What install() says when it cannot. These need neither a GPU nor the real PyTorch."""

import os

import pytest
from support import python, write


def refusal(tmp_path, version="2.11.0", cuda="13.0", initialized=False, **environment):
    write(
        tmp_path / "torch" / "__init__.py",
        f"""
        from types import SimpleNamespace
        __version__ = {version!r}
        version = SimpleNamespace(cuda={cuda!r}, git_version="0")
        cuda = SimpleNamespace(
            get_allocator_backend=lambda: "native", is_initialized=lambda: {initialized}
        )
        """,
    )
    for header in ("cuda_runtime_api.h", "crt/host_defines.h"):
        write(tmp_path / "cuda" / "include" / header, "")
    environment = {
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}",
        "STREAMPOOL_CACHE_DIR": str(tmp_path / "cache"),
        "CUDA_HOME": str(tmp_path / "cuda"),
        **environment,
    }
    result = python("-c", "import streampool.torch as t; t.install()", expect=1, **environment)
    return result.stderr.rpartition("RuntimeError: ")[2]


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"initialized": True}, "Call it straight after importing torch"),
        ({"version": "2.9.1+cu130"}, "Upgrade PyTorch"),
        ({"version": "3.0.0a0+git1"}, "Upgrade streampool"),
        ({"cuda": None}, "Install a CUDA build"),
        ({"CXX": "no-such-compiler"}, "Install g++"),
        ({"CXX": "false"}, "does not compile against PyTorch 2.11.0"),
        ({"STREAMPOOL_CACHE_DIR": "/dev/null/cache"}, "Set STREAMPOOL_CACHE_DIR"),
    ],
)
def test_it_says_what_to_do(tmp_path, setting, advice):
    assert advice in refusal(tmp_path, **setting)
    assert not list(tmp_path.glob("cache/*.so"))
