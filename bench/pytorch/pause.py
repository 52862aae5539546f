"""Times pauses and resumes of 8 GiB of tensors, in milliseconds.

python bench/pytorch/pause.py streampool
python bench/pytorch/pause.py torch_memory_saver
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch

NAME = "weights"


def milliseconds_of(call: Callable[[str], None]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    call(NAME)
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    if sys.argv[1:] == ["streampool"]:
        import streampool.torch as library

        library.install()
        region = library.region(NAME)
    elif sys.argv[1:] == ["torch_memory_saver"]:
        from torch_memory_saver import torch_memory_saver as library

        library.hook_mode = "torch"
        torch.cuda.init()
        library.retain_cpu_backup = True  # Its quicker setting, and what streampool does.
        region = library.region(NAME, enable_cpu_backup=True)
    else:
        raise SystemExit(__doc__)

    with region:
        tensors = [
            torch.full((8 << 20,), index, dtype=torch.int32, device="cuda") for index in range(256)
        ]
    rounds = [(milliseconds_of(library.pause), milliseconds_of(library.resume)) for _ in range(6)]
    if not all((tensor == index).all() for index, tensor in enumerate(tensors)):
        raise SystemExit("a tensor is damaged")
    pauses, resumes = zip(*rounds, strict=True)
    print(
        f"{sys.argv[1]}: first pause {pauses[0]:.0f}, later pause "
        f"{statistics.median(pauses[1:]):.0f}, resume {statistics.median(resumes):.0f}"
    )


if __name__ == "__main__":
    main()
