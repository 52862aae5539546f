"""What a project that depends on streampool must fetch. In a checkout, ./dev does that."""

def _cuda_headers(ctx):
    result = ctx.execute([ctx.path(ctx.attr._script), "13.0", "include"])
    if result.return_code != 0:
        fail("could not fetch cuda.h with python3 and pip:\n" + result.stderr)
    ctx.file("BUILD", """
cc_library(
    name = "headers",
    hdrs = glob(["include/*.h"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
""")

cuda_headers = repository_rule(
    implementation = _cuda_headers,
    attrs = {"_script": attr.label(default = "//toolchain:fetch_cuda_headers.sh")},
)

# buildifier: disable=unnamed-macro
def streampool_dependencies():
    """For a WORKSPACE file. A module needs no such call."""
    cuda_headers(name = "streampool_cuda_headers")
