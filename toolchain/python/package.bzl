"""Lays the Python package out as its wheel holds it."""

_COPY = """
set -eu
while (($# > 0)); do
  mkdir -p "$(dirname "$2")"
  cp "$1" "$2"
  shift 2
done
"""

def _python_package_impl(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    places = {
        ctx.file.command: "streampool/bin/streampool",
        ctx.file.library: "streampool/lib/libstreampool.so.1",
    }
    for extension in ctx.files.extensions:
        places[extension] = "streampool/" + extension.basename
    for header in ctx.files.headers:
        places[header] = "streampool/include/" + header.short_path.rpartition("/include/")[2]
    for source in ctx.files.srcs:
        places[source] = source.short_path.rpartition(ctx.label.package + "/")[2]
    arguments = []
    for file, place in places.items():
        arguments += [file.path, folder.path + "/" + place]
    ctx.actions.run_shell(
        inputs = places.keys(),
        outputs = [folder],
        arguments = arguments,
        command = _COPY,
        mnemonic = "PythonPackage",
        # Copying is quicker than any cache.
        execution_requirements = {"no-cache": "1"},
    )
    return [DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))]

python_package = rule(
    implementation = _python_package_impl,
    doc = "A folder for PYTHONPATH, named after the target.",
    attrs = {
        "command": attr.label(allow_single_file = True),
        "extensions": attr.label_list(allow_files = True),
        "headers": attr.label(),
        "library": attr.label(allow_single_file = True),
        "srcs": attr.label_list(allow_files = True),
    },
)
