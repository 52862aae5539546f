"""Builds the examples as a user would, and runs them as tests."""

_DRIVER = "//test/examples:stand_in"

def program_test(name, program, on_stand_in = False):
    """Runs a program that checks its own results. Exit status 77 means that it skipped.

    Args:
      name: The target's name.
      program: The program.
      on_stand_in: Whether it gets the stand-in for a CUDA driver.
    """
    files = [program] + ([_DRIVER] if on_stand_in else [])
    native.sh_test(
        name = name,
        size = "small",
        srcs = ["//test/examples:run.sh"],
        args = ["$(rootpath %s)" % file for file in files],
        data = files,
    )

# buildifier: disable=unnamed-macro
def example(source):
    """From NAME.c or NAME.cpp, the program NAME and the tests NAME_test and NAME_on_stand_in.

    Args:
      source: The file.
    """
    name, _, suffix = source.rpartition(".")
    native.cc_binary(
        name = name,
        srcs = [source],
        copts = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-O0", "-U_FORTIFY_SOURCE"] +
                (["-std=c99", "-Wpedantic"] if suffix == "c" else []),
        deps = ["//:streampool"],
    )
    program_test(name + "_test", name)
    program_test(name + "_on_stand_in", name, on_stand_in = True)
