"""Runs test programs on Intel's own driver, which writes commands to a file and runs none."""

def intel_driver_test(name, program, filter, product, env = {}):
    """Runs a GoogleTest program through the real loader, its validation layer and Intel's driver.

    It fails if a case skips or none runs. Where the driver was not fetched, it counts as skipped.

    Args:
      name: The target's name.
      program: A test or binary, which is not compiled again.
      filter: The cases to run, as for --gtest_filter.
      product: The GPU for the driver to pose as, such as "dg2".
      env: Further environment variables.
    """
    native.sh_test(
        name = name,
        size = "small",
        srcs = ["//test/level_zero/intel_driver:run.sh"],
        args = ["$(rootpath %s)" % program],
        data = [program, "//toolchain/intel_driver:libraries"],
        env = dict(env, ProductFamilyOverride = product, ZE_TEST_FILTER = filter),
    )
