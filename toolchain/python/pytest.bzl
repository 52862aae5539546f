"""Runs pytest on the Python package."""

_STAND_IN = "//test/cuda_stand_in/driver:libcuda.so.1"

def pytest_test(name, srcs, data = [], on_stand_in = False, size = "medium"):
    """Its files can import streampool, NumPy, and `support` from test/python.

    Args:
      name: The target's name.
      srcs: The test files.
      data: What else they read.
      on_stand_in: Whether the CUDA driver is the stand-in.
      size: As for sh_test.
    """
    native.sh_test(
        name = name,
        size = size,
        srcs = ["//toolchain/python:run_pytest.sh"],
        args = ["$(rootpath %s)" % _STAND_IN if on_stand_in else "-"] +
               ["$(rootpath %s)" % src for src in srcs],
        data = srcs + data + ([_STAND_IN] if on_stand_in else []) + [
            "//src/python:site",
            "//test/python:support.py",
            "//toolchain/python:tools",
        ],
    )
