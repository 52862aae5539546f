load("//toolchain/python:pytest.bzl", "pytest_test")

pytest_test(
    name = "torch_test",
    size = "large",
    srcs = glob(["test_*.py"]),
    data = glob(["programs/*.py"]),
)
