"""Builds and runs SYCL programs with the DPC++ that `./dev sycl` installs.

The targets are tagged "manual", so that `//...` does not need it, and "sycl".
"""

_TAGS = ["manual", "sycl"]

# The system's libraries in place of conda's, since GoogleTest and the library are built with those.
_ICPX = '"$(<toolchain/dpcpp/prefix)/bin/icpx" -fsycl --sysroot=/ --gcc-toolchain=/usr ' + \
        '--target=x86_64-linux-gnu "$@"'

def _run_icpx(ctx, arguments, inputs, output):
    ctx.actions.run_shell(
        command = _ICPX,
        arguments = arguments + ["-o", output.path],
        inputs = inputs + [ctx.file._prefix],
        outputs = [output],
        mnemonic = "SyclBuild",
        use_default_shell_env = True,
    )

def _program(ctx):
    objects = []
    for source in ctx.files.srcs:
        objects.append(ctx.actions.declare_file("%s_objects/%s.o" % (ctx.label.name, source.basename)))

        # C++17 is DPC++'s default.
        flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-I.", "-Isrc/include"] + ctx.attr.copts
        _run_icpx(ctx, flags + ["-c", source.path], [source] + ctx.files.hdrs + ctx.files._headers, objects[-1])
    program = ctx.actions.declare_file(ctx.label.name)
    parts = objects + [ctx.file._library]
    _run_icpx(ctx, [part.path for part in parts] + ctx.attr.linkopts, parts, program)
    return DefaultInfo(executable = program, runfiles = ctx.runfiles([ctx.file._library]))

_sycl_program = rule(
    implementation = _program,
    executable = True,
    attrs = {
        "srcs": attr.label_list(allow_files = [".cpp"]),
        "hdrs": attr.label_list(allow_files = [".hpp"]),
        "copts": attr.string_list(default = ["-O1"]),
        "linkopts": attr.string_list(),
        "_headers": attr.label(default = "//src:public_headers"),
        "_library": attr.label(default = "//src:libstreampool.so.1", allow_single_file = True),
        "_prefix": attr.label(default = "//toolchain/dpcpp:prefix", allow_single_file = True),
    },
)

def sycl_program(name, **kwargs):
    """A program that links the shared library."""
    _sycl_program(name = name, tags = _TAGS, **kwargs)

def sycl_run(name, program, is_test = False):
    """Runs a `sycl_program` on the CPU, as a test or for `bazel run`."""
    (native.sh_test if is_test else native.sh_binary)(
        name = name,
        srcs = ["//toolchain/dpcpp:run.sh"],
        args = ["$(rootpath %s)" % program],
        data = [program, "//toolchain/dpcpp:prefix"],
        tags = _TAGS,
    )
