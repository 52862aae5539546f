"""Compiles a Cython module for the stable ABI of Python 3.10 and later."""

load("//toolchain:rules.bzl", "streampool_binary")

_CYTHON = " ".join([
    "tools=$$(dirname $(location //toolchain/python:fetched/versions));",
    "PYTHONPATH=$$tools/cython $$(realpath $$tools/versions | xargs dirname)/python -B -m cython",
    "-3 --warning-errors -X auto_pickle=False,embedsignature.format=clinic",
])

def cython_extension(name, src, includes = [], deps = []):
    """Makes NAME.so, the module streampool.NAME, which finds the library in lib/ beside it.

    Args:
      name: The module's last name.
      src: Its .pyx file.
      includes: The .pxi and .pxd files that it reads.
      deps: Libraries beyond Python and the C API.
    """
    native.genrule(
        name = name + "_c",
        srcs = [src] + includes,
        outs = [name + ".c"],
        cmd = "%s --module-name streampool.%s $(location %s) -o $@" % (_CYTHON, name, src),
        tools = [
            "//toolchain/python:cython",
            "//toolchain/python:fetched/versions",
        ],
    )
    streampool_binary(
        name = name + ".so",
        srcs = [name + ".c"],
        copts = [
            "-include",
            "toolchain/python/limited_api.h",
            "-fno-strict-aliasing",
            # Or a traceback takes one included file's line for the same line of another.
            "-DCYTHON_CLINE_IN_TRACEBACK=1",
            "-fmacro-prefix-map=$(GENDIR)/%s/=" % native.package_name(),
            # Of the warnings, only those that show a wrong declaration apply to generated code.
            "-Wno-all",
            "-Wno-extra",
            "-Wno-error",
            "-Werror=implicit-function-declaration",
            "-Werror=incompatible-pointer-types",
            "-Werror=int-conversion",
        ],
        linkopts = [
            "-Wl,-rpath,$$ORIGIN/lib",
            "-Wl,--strip-all",
        ],
        linkshared = True,
        deps = deps + [
            "//:streampool",
            "//toolchain/python:headers",
        ],
    )
