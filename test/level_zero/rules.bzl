"""Runs test programs on the Level Zero test driver."""

# So that the loader lets in-order lists through.
IN_ORDER_LISTS = {"ZE_ENABLE_PARAMETER_VALIDATION": "0"}

def level_zero_test(
        name,
        program,
        filter = "*",
        profile = "new",
        allow_violations = False,
        env = {},
        data = [],
        size = "small",
        **kwargs):
    """Runs a GoogleTest program through the real loader, its validation layer and the test driver.

    It fails if no case passes, or if one skips with "no <backend> device:".

    Args:
      name: The target's name.
      program: A test or binary, which is not compiled again.
      filter: The cases to run, as for --gtest_filter.
      profile: The driver to pose as; see README.md.
      allow_violations: Whether the cases break the driver's rules on purpose. If not, a violation
        fails the test even where the program ignores the error.
      env: Further environment variables.
      data: Further files.
      size: As for sh_test.
      **kwargs: Passed to sh_test.
    """
    driver = "//test/level_zero:libze_test_driver.so"
    native.sh_test(
        name = name,
        size = size,
        srcs = ["//test/level_zero:run_on_driver.sh"],
        args = ["$(rootpath %s)" % target for target in [driver, program]],
        data = [driver, program] + data,
        env = dict(
            env,
            ZE_TEST_ALLOW_VIOLATIONS = "1" if allow_violations else "0",
            ZE_TEST_DRIVER_PROFILE = profile,
            ZE_TEST_FILTER = filter,
        ),
        **kwargs
    )
