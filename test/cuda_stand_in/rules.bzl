"""Runs a test program's CUDA cases against the stand-in driver."""

_DRIVER = "//test/cuda_stand_in/driver:libcuda.so.1"

def cuda_stand_in_test(
        name,
        program,
        cases = ["*/cuda", "*/cuda_*"],
        leave_out = [],
        leave_out_by_version = {},
        may_skip = [],
        versions = ["12.1", "13.0"],
        size = "medium"):
    """One test for each version that the stand-in poses as, such as NAME_12_1.

    Args:
      name: The name of the suite of these tests.
      program: A streampool_test, which is not compiled again.
      cases: GoogleTest patterns for the cases to run.
      leave_out: Patterns for those of them not to run.
      leave_out_by_version: More such patterns, for one version only.
      may_skip: Patterns for those that may skip. Any other skip fails the test.
      versions: The versions to pose as.
      size: As for sh_test.
    """
    tests = {name + "_" + version.replace(".", "_"): version for version in versions}
    for test, version in tests.items():
        left_out = leave_out + leave_out_by_version.get(version, [])
        native.sh_test(
            name = test,
            size = size,
            srcs = ["//test/cuda_stand_in:run.sh"],
            args = [
                "$(rootpath %s)" % _DRIVER,
                version,
                "$(rootpath %s)" % program,
                "'%s-%s'" % (":".join(cases), ":".join(left_out)),
                "'%s'" % ":".join(["-"] + may_skip),
            ],
            data = [_DRIVER, program],
        )
    native.test_suite(name = name, tests = tests.keys())
