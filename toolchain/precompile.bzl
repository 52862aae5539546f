"""Precompiled headers for g++, which Bazel's own rules lack."""

def _precompiled_header(ctx):
    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    output = ctx.actions.declare_file(ctx.file.header.basename + ".gch")
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
        source_file = ctx.file.header.path,
        output_file = output.path,
        use_pic = True,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        inputs = depset([ctx.file.header], transitive = [toolchain.all_files]),
        outputs = [output],
        mnemonic = "CppPrecompile",
        use_default_shell_env = True,
    )

    # g++ takes the compiled file from the first folder if it suits the flags, and else the text.
    return [CcInfo(compilation_context = cc_common.create_compilation_context(
        headers = depset([output, ctx.file.header]),
        quote_includes = depset([output.dirname, ctx.file.header.dirname]),
    ))]

precompiled_header = rule(
    implementation = _precompiled_header,
    doc = "A dependency that lets `-include` with the header's base name find it compiled.",
    attrs = {
        "copts": attr.string_list(),
        "header": attr.label(allow_single_file = True, mandatory = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
