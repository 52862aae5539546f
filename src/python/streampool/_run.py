"""`streampool run`: becomes a plain Python, whose environment makes it run _startup/ first.

So the script's arguments, __main__, signals and exit code are Python's own, and every Python that
it starts is set up in the same way.
"""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from streampool import call_sites
from streampool._files import command_path
from streampool._output_file import names_descriptor

_STARTUP = Path(__file__).absolute().parent / "_startup"


def become(command: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command[0], command)


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Our options, and Python's arguments: all from the script, -m or -c on."""
    parser = argparse.ArgumentParser(
        prog="streampool run",
        usage="%(prog)s [OPTION...] (SCRIPT | -m MODULE | -c CODE) [ARG...]",
        description="Run a script with whichever of PyTorch, CuPy, Numba and RMM it imports on "
        "streampool, in every Python process that it starts.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--conf", action="append", default=[], metavar="KNOBS", help="added to STREAMPOOL_CONF"
    )
    parser.add_argument("--record", metavar="TRACE.csv", help="write a trace for each process")
    parser.add_argument(
        "--call-sites",
        nargs="?",
        const="",
        metavar="=PACKAGES",
        help="give each block the line that made it, for out-of-memory messages and traces; "
        "the installed packages that are named count as the program's own",
    )
    parser.add_argument("--quiet", action="store_true", help="print no summary at exit")
    # Not argparse's REMAINDER, which takes "--" out of the script's arguments.
    ours = 0
    while ours < len(arguments) and arguments[ours].startswith(("--", "-h")):
        ours += 2 if arguments[ours] in ("--conf", "--record") else 1
        if arguments[ours - 1 : ours] == ["--"]:
            break
    options = parser.parse_args([word for word in arguments[:ours] if word != "--"])
    program = arguments[ours:]
    if not program:
        parser.error("name a script, or a module with -m")
    if program[0].startswith("-") and program[0][:2] not in ("-", "-m", "-c"):
        parser.error(f"Python's own options come first: python {program[0]} -m streampool run")
    return options, program


def _interpreter_options() -> list[str]:
    """Those before `-m streampool`, such as the -u that torchrun gives."""
    match sys.orig_argv[1 : -len(sys.argv) + 1]:
        case [*options, "-m", "streampool"] | [*options, "-mstreampool"]:
            pass
        case [*options, joined, "streampool"] if joined.startswith("-") and joined.endswith("m"):
            options.append(joined.removesuffix("m"))
        case _:
            return []
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ValueError("run cannot work under Python's -E, -I or -S, which skip its set-up")
    return options


def _trace_path(text: str) -> str:
    path = Path(text).absolute()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot record to {text!r}: name a file in a folder that exists")
    if '"' in str(path):
        raise ValueError(f"cannot record to {str(path)!r}: the path has a double quote")
    return str(path)


def _ask_for_traces(path: str) -> None:
    os.environ["STREAMPOOL_RUN_RECORD"] = path
    os.environ.pop("STREAMPOOL_RUN_ONE_TRACE", None)
    # These have no names beside them, and a descriptor's number means nothing in another process.
    if names_descriptor(Path(path)) or Path(path).is_char_device():
        os.environ["STREAMPOOL_RUN_ONE_TRACE"] = "1"
        if path != os.devnull:
            print(
                f"streampool: {path} takes one trace, "
                "so pinned memory and further processes are not recorded",
                file=sys.stderr,
                flush=True,
            )


def _ask_for_call_sites(packages: str) -> None:
    try:
        call_sites.enable(filter(None, packages.split(",")))  # Only to refuse at once.
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    os.environ["STREAMPOOL_RUN_CALL_SITES"] = packages


def _join(variable: str, separator: str, parts: list[str]) -> None:
    if any(parts):
        os.environ[variable] = separator.join(filter(None, parts))


def main(arguments: list[str]) -> NoReturn:
    options, program = _parse(arguments)
    python = [sys.executable, *_interpreter_options()]
    _join("STREAMPOOL_CONF", ",", [os.environ.get("STREAMPOOL_CONF", ""), *options.conf])
    # A bad knob would otherwise show only at the first allocation.
    check = subprocess.run(
        [command_path(), "config", "--backend", "sim"], stdout=subprocess.DEVNULL, check=False
    )
    if check.returncode != 0:
        sys.exit(check.returncode)
    if options.record is not None:
        _ask_for_traces(_trace_path(options.record))
    if options.call_sites is not None:
        _ask_for_call_sites(options.call_sites)
    if options.quiet:
        os.environ["STREAMPOOL_RUN_QUIET"] = "1"
    os.environ.pop("STREAMPOOL_RUN_RANK", None)
    _join("PYTHONPATH", os.pathsep, [str(_STARTUP), os.environ.get("PYTHONPATH", "")])
    become(python + program)
