"""The forms in which the library is handed out, beyond what cc_binary makes."""

# Weak copies of templates leave their groups, or a program's own copy would discard ours, which is
# local by then. objcopy makes a unique symbol local only once it is weak.
_SEAL = """
set -euo pipefail
archive=$1 version_script=$2 ld=$3 nm=$4 objcopy=$5 ar=$6
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
object=$work/streampool.o
"$ld" --relocatable --force-group-allocation --whole-archive "${@:7}" -o "$object"
sed -nE 's/^ +([[:alpha:]_].*);$/\\1/p' "$version_script" >"$work/public"
"$nm" "$object" | sed -nE 's/^[0-9a-f]+ u //p' | cat - <(echo) >"$work/unique"
"$objcopy" --weaken-symbols="$work/unique" "$object"
"$objcopy" --localize-hidden --wildcard --keep-global-symbols="$work/public" "$object"
"$ar" rcsD "$archive" "$object"
"""

def _sealed_archive(ctx):
    toolchain = ctx.attr._cc_toolchain[cc_common.CcToolchainInfo]
    parts = [
        library.pic_static_library or library.static_library
        for linker_input in ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
    ]
    archive = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.run_shell(
        inputs = depset(parts + [ctx.file.version_script], transitive = [toolchain.all_files]),
        outputs = [archive],
        arguments = [
            archive.path,
            ctx.file.version_script.path,
            toolchain.ld_executable,
            toolchain.nm_executable,
            toolchain.objcopy_executable,
            toolchain.ar_executable,
        ] + [part.path for part in parts],
        command = _SEAL,
        mnemonic = "SealArchive",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([archive]), runfiles = ctx.runfiles([archive]))]

sealed_archive = rule(
    implementation = _sealed_archive,
    doc = "A library and all its dependencies as one object, with only the script's names global.",
    attrs = {
        "library": attr.label(providers = [CcInfo], mandatory = True),
        "version_script": attr.label(allow_single_file = True, mandatory = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
)

def _symlink(ctx):
    link = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = link, target_file = ctx.file.target)
    return [DefaultInfo(files = depset([link]))]

symlink = rule(
    implementation = _symlink,
    doc = "A file under a second name. The loader would take a copy for another library.",
    attrs = {"target": attr.label(allow_single_file = True, mandatory = True)},
)
