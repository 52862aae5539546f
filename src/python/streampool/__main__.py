"""The command line: `run` and `convert` are here, and the rest is the native command's."""

import argparse
import subprocess
import sys
import warnings

from streampool import _run
from streampool._files import command_path
from streampool._torch_snapshot import convert_torch_snapshot

_BAD_INPUT = 2

_MORE_HELP = """\
With Python:
  run                         Run a script with PyTorch, CuPy, Numba and RMM on streampool
  convert                     Turn a PyTorch memory snapshot into a trace"""


def _convert(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="streampool convert", description="Turn a PyTorch memory snapshot into a trace."
    )
    parser.add_argument("snapshot", help="a file from torch.cuda.memory._dump_snapshot")
    parser.add_argument("-o", "--output", required=True, metavar="TRACE.csv")
    parser.add_argument("--device", type=int, metavar="N", help="if several have a history")
    options = parser.parse_args(arguments)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        convert_torch_snapshot(options.snapshot, options.output, device=options.device)
    for note in notes:
        print(f"streampool: warning: {note.message}", file=sys.stderr)


def main() -> int:
    try:
        match sys.argv[1:]:
            case ["run", *arguments]:
                _run.main(arguments)
            case ["convert", *arguments]:
                _convert(arguments)
            case [] | ["-h" | "--help"]:
                subprocess.run([command_path(), "--help"], check=True)
                print(_MORE_HELP)
                return 0 if sys.argv[1:] else _BAD_INPUT
            case arguments:
                _run.become([str(command_path()), *arguments])
    except (OSError, ValueError) as error:
        print(f"streampool: {error}", file=sys.stderr)
        return _BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main())
