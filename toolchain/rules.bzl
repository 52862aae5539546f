"""The C++ rules, with the project's warnings and code generation flags."""

_WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wformat=2",
    "-Wimplicit-fallthrough",
    # Designated initializers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
    # GCC 12 reports overlapping copies in correct std::string code (GCC bug 105329).
    "-Wno-restrict",
]

_CXX_WARNINGS = ["-Wnon-virtual-dtor", "-Woverloaded-virtual"]

# Calls inside the shared library are direct, and may be inlined.
_CODE = ["-fPIC", "-fno-semantic-interposition", "-fvisibility=hidden"]

# The standard is here too, since .bazelrc does not reach a project that depends on this one.
_CXX_CODE = ["-std=c++20", "-fvisibility-inlines-hidden"]

_UNOPTIMIZED = ["-O0", "-U_FORTIFY_SOURCE"]

# The precompiled header serves only sources that are compiled as it was.
TEST_COPTS = _CODE + _CXX_CODE + _UNOPTIMIZED + ["-DSTREAMPOOL_PRECOMPILE_GTEST"]

def in_own_workspace():
    """False when another project builds this one as a dependency."""
    return native.repository_name() == "@"

def _with_flags(optimize, srcs = [], copts = [], deps = [], **kwargs):
    # gcc refuses the C++ flags for a C file.
    cxx = type(srcs) != "list" or not any([src.endswith(".c") for src in srcs])
    flags = _CODE + (_CXX_CODE if cxx else []) + ([] if optimize else _UNOPTIMIZED)

    # Another project's compiler may warn of more, which must not stop its build.
    if in_own_workspace():
        flags += _WARNINGS + (_CXX_WARNINGS if cxx else [])
    if cxx and srcs and not optimize:
        flags += ["-DSTREAMPOOL_PRECOMPILE_GTEST", "-include", "precompiled.hpp"]
        deps = deps + ["//toolchain:precompiled"]
    return dict(kwargs, srcs = srcs, copts = flags + copts, deps = deps)

def streampool_library(name, optimize = None, **kwargs):
    """A library, which is optimized unless it is test-only or `optimize` says otherwise."""
    optimize = not kwargs.get("testonly") if optimize == None else optimize

    # With hidden visibility, a shared object for each library would export nothing.
    native.cc_library(name = name, linkstatic = True, **_with_flags(optimize, **kwargs))

def streampool_binary(name, deps = [], **kwargs):
    """A program or a shared object, which is optimized unless it is a GoogleTest program."""
    optimize = "//toolchain:gtest_main" not in deps
    native.cc_binary(name = name, **_with_flags(optimize, deps = deps, **kwargs))

def streampool_test(name, deps = [], jemalloc = True, optimize = False, size = "small", **kwargs):
    """A GoogleTest program.

    Args:
      name: The target's name.
      deps: Libraries beyond GoogleTest, GoogleMock and their main().
      jemalloc: Whether jemalloc is the program's malloc.
      optimize: Whether its own sources are optimized, which takes far longer than most tests run.
      size: As for cc_test.
      **kwargs: Passed to cc_test.
    """
    malloc = ["//toolchain:jemalloc"] if jemalloc else []
    deps = deps + [dep for dep in malloc + ["//toolchain:gtest_main"] if dep not in deps]
    native.cc_test(name = name, size = size, **_with_flags(optimize, deps = deps, **kwargs))
