"""The C++ rules, with the project's warnings and code generation flags."""

_COPTS = [
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wformat=2",
    "-Wimplicit-fallthrough",
    "-Wnon-virtual-dtor",
    "-Woverloaded-virtual",
    # Designated initializers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
    # GCC 12 reports overlapping copies in correct std::string code (GCC bug 105329).
    "-Wno-restrict",
    # Calls inside the shared library are direct, and may be inlined.
    "-fPIC",
    "-fno-semantic-interposition",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
]

def streampool_library(name, copts = [], **kwargs):
    # With hidden visibility, a shared object for each library would export nothing.
    native.cc_library(name = name, copts = _COPTS + copts, linkstatic = True, **kwargs)

def streampool_binary(name, copts = [], **kwargs):
    native.cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def streampool_test(name, copts = [], deps = [], jemalloc = True, optimize = False, size = "small", **kwargs):
    """A GoogleTest program.

    Args:
      name: The target's name.
      copts: Flags beyond the project's own.
      deps: Libraries beyond GoogleTest, GoogleMock and their main().
      jemalloc: Whether jemalloc is the program's malloc.
      optimize: Whether its own sources are optimized, which takes far longer than most tests run.
      size: As for cc_test.
      **kwargs: Passed to cc_test.
    """
    malloc = ["//toolchain:jemalloc"] if jemalloc else []
    native.cc_test(
        name = name,
        copts = _COPTS + ([] if optimize else ["-O0", "-U_FORTIFY_SOURCE"]) + copts,
        deps = deps + [dep for dep in malloc + ["//toolchain:gtest_main"] if dep not in deps],
        size = size,
        **kwargs
    )
