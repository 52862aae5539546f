#!/usr/bin/env python3
"""Runs clang-tidy on files, but for those that it has found clean as they are now.

A result's key holds the tool, its configuration, the command, and the contents of every file that
the command reads. The includes are followed anew each time, so a header that hides another counts.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

JOBS = len(os.sched_getaffinity(0))
# On jemalloc it takes a fifth less time.
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": "thp:always,dirty_decay_ms:-1"}
# Linux shares the processors out by session first, so `nice` alone would yield to nothing.
YIELDING = [
    "setsid",
    "--wait",
    "sh",
    "-c",
    'echo 12 2>&- >/proc/self/autogroup; exec nice "$@"',
    "-",
]


def read_digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


digest_at_start = functools.cache(read_digest)


def describe_tool(tidy):
    """With the files' times, since a rebuilt package keeps its version."""
    program = Path(shutil.which(tidy)).resolve()
    libraries = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", program], text=True))
    files = [program, *map(Path, libraries)]
    version = subprocess.check_output([tidy, "--version"], text=True)
    return [version, [(str(file), file.stat().st_size, file.stat().st_mtime) for file in files]]


def without_precompiled_header(arguments):
    """Its text takes the place of the compiled file, which is made anew for each run."""
    if "-include-pch" not in arguments:
        return arguments
    at = arguments.index("-include-pch")
    return [*arguments[:at], "-include", "toolchain/precompiled.hpp", *arguments[at + 2 :]]


def scan_includes(tidy, commands):
    """Maps each source to the files that it reads. One that does not preprocess is left out."""
    # As clang-tidy sees them: with clang's own headers, and with its macro.
    clang = Path(shutil.which(tidy)).parent.resolve() / tidy.replace("-tidy", "")
    compiler = [str(clang), "-D__clang_analyzer__"]
    entries = [
        {"directory": str(Path.cwd()), "file": file, "arguments": compiler + arguments[1:]}
        for file, arguments in commands.items()
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        json.dump(entries, database)
        database.flush()
        scanner = [tidy.replace("tidy", "scan-deps"), "--format=experimental-full", "-j", str(JOBS)]
        scan = subprocess.run(
            [*scanner, f"--compilation-database={database.name}"], capture_output=True, check=False
        )
    if not scan.stdout:
        sys.stderr.buffer.write(scan.stderr)
        return {}
    return {
        os.path.relpath(command["input-file"]): set(map(in_checkout, command["file-deps"]))
        for unit in json.loads(scan.stdout)["translation-units"]
        for command in unit["commands"]
    }


@functools.cache
def in_checkout(name):
    """Relative if it lies there, so that all checkouts have the same keys."""
    path = Path(name)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def find_inputs(includes):
    """Adds the scripts that choose the flags, and each configuration that bears on a file."""
    folders = {folder for path in includes if not path.is_absolute() for folder in path.parents}
    configurations = {folder / ".clang-tidy" for folder in folders}
    return sorted(includes | configurations | {Path("toolchain/tidy.sh"), in_checkout(__file__)})


class Results:
    """The clean ones, each an empty file that is named by its key."""

    def __init__(self, folder, tidy, commands):
        self._folder = folder
        self._inputs = {}
        self._marks = {}
        if folder is None:
            return
        tool = describe_tool(tidy)
        for file, includes in scan_includes(tidy, commands).items():
            # The scanner takes ".." out of paths, which goes wrong after a link.
            if not all(map(digest_at_start, includes)):
                continue
            self._inputs[file] = find_inputs(includes)
            contents = [(str(path), digest_at_start(path)) for path in self._inputs[file]]
            key = json.dumps([tool, commands[file], contents])
            self._marks[file] = folder / hashlib.sha256(key.encode()).hexdigest()

    def is_clean(self, file):
        return file in self._marks and self._marks[file].exists()

    def note_clean(self, file):
        # After an edit in the meantime, the key may not stand for what was checked.
        if file in self._marks and all(
            read_digest(path) == digest_at_start(path) for path in self._inputs[file]
        ):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._marks[file].touch()


def check(file, options, results):
    command = [options.tidy, "--quiet", "-p", options.database, file]
    if file.startswith("test/"):
        # The path analyzer takes minutes to follow the branches in GoogleTest's macros.
        command.append("--checks=-clang-analyzer-*")
    if options.yield_while and Path(options.yield_while).exists():
        command = YIELDING + command
    run = subprocess.run(
        command,
        env=os.environ | JEMALLOC,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    output = re.sub(r"(?m)^\d+ warnings? generated\.\n", "", run.stdout)
    print(output, end="", flush=True)
    if run.returncode == 0 and not output:
        results.note_clean(file)
    return run.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tidy", required=True, help="the program, such as clang-tidy-22")
    parser.add_argument("--database", required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", help="the folder for the results")
    parser.add_argument("--yield-while", help="take only idle time while this file exists")
    parser.add_argument("files", nargs="*")
    options = parser.parse_args()

    entries = json.loads(Path(options.database, "compile_commands.json").read_text())
    built = {entry["file"]: without_precompiled_header(entry["arguments"]) for entry in entries}
    for file in options.files:
        if file not in built and file.endswith((".c", ".cpp")):
            print(f"dev: clang-tidy skips {file}, which Bazel does not build", file=sys.stderr)
    commands = {file: built[file] for file in options.files if file in built}

    results = Results(Path(options.cache) if options.cache else None, options.tidy, commands)
    files = [file for file in commands if not results.is_clean(file)]
    known = len(commands) - len(files)
    print(f"dev: clang-tidy checks {len(files)} files; {known} are known clean", file=sys.stderr)
    with ThreadPoolExecutor(JOBS) as workers:
        outcomes = list(workers.map(lambda file: check(file, options, results), files))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
