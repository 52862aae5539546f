"""Compiles CUDA sources with the nvcc that fetch.sh unpacks."""

def _compile(ctx):
    libraries = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    context = libraries.compilation_context
    output = ctx.actions.declare_file(ctx.label.name + ".o")
    args = ctx.actions.args()

    # PTX alone is quick to make, and the driver compiles it for any GPU.
    args.add_all(["-std=c++20", "-arch=compute_75", "-DNDEBUG", "-I."])
    args.add_all(["-Werror=all-warnings", "-Xcompiler=-fPIC,-Wall,-Wextra,-Werror"])
    args.add_all(context.defines, format_each = "-D%s")

    # Our own headers are not the system's: their warnings count.
    args.add("-Isrc/include")
    args.add_all(
        [folder for folder in context.system_includes.to_list() if "toolchain/cccl" in folder],
        before_each = "-isystem",
    )
    args.add_all(ctx.attr.copts + ["-c", ctx.file.src, "-o", output])
    ctx.actions.run(
        executable = "toolchain/cccl/fetched/toolkit/bin/nvcc",
        arguments = [args],
        inputs = depset([ctx.file.src] + ctx.files._toolkit, transitive = [context.headers]),
        outputs = [output],
        mnemonic = "CudaCompile",
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([output]))

cuda_object = rule(
    doc = "An object file, for the `srcs` of a program with the same `deps`.",
    implementation = _compile,
    attrs = {
        "src": attr.label(allow_single_file = [".cu"], mandatory = True),
        "copts": attr.string_list(doc = "Further flags for nvcc."),
        "deps": attr.label_list(providers = [CcInfo]),
        "_toolkit": attr.label(default = "//toolchain/cccl:toolkit"),
    },
)
