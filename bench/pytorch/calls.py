"""Times single calls of PyTorch's allocators, in nanoseconds.

python bench/pytorch/calls.py
python -m streampool run bench/pytorch/calls.py
"""

import statistics
import time
from collections.abc import Callable

import torch


def report(name: str, call: Callable[[], object], count: int = 10_000) -> None:
    def once() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter_ns()
        for _ in range(count):
            call()
        return (time.perf_counter_ns() - start) / count

    print(f"{name}: {statistics.median(once() for _ in range(15)):.0f}")


def pinned(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def main() -> None:
    device = torch.device("cuda")
    target = torch.zeros(4096, dtype=torch.uint8, device=device)
    allocate = torch._C._cuda_cudaCachingAllocator_raw_alloc
    free = torch._C._cuda_cudaCachingAllocator_raw_delete
    report("raw block of no bytes", lambda: free(allocate(0, 0)))
    report("raw block", lambda: free(allocate(4096, 0)))
    report("tensor", lambda: torch.empty(1000, device=device))
    report("pinned tensor of 4 KiB", lambda: pinned(4096))
    report("pinned tensor of 16 MiB", lambda: pinned(16 << 20))
    report("upload of a new pinned tensor", lambda: target.copy_(pinned(4096), True), 2000)
    kept = [torch.empty(1 + 97 * index, device=device) for index in range(10_000)]
    del kept[::2]
    report("memory_allocated among 5,000 tensors", torch.cuda.memory_allocated, 200)


if __name__ == "__main__":
    main()
