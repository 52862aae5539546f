"""Trains GPT-2 with one large batch, which needs 1.25 times the pool's limit and overflows.

The results and the times are compared with those of the same run with no limit.

python bench/pytorch/spike.py [--need 1.25]
"""

import argparse
import gc
import os
import statistics
import time
from dataclasses import dataclass

import torch
from workloads import Gpt2

import streampool.torch

GIB = 2**30
USUAL_STEPS = 12


@dataclass
class Run:
    """Times are in milliseconds."""

    before: float
    spike: float
    next_step: float
    after: float
    second_spike: float
    results: torch.Tensor


def time_step(job: Gpt2, batch: int) -> float:
    job.batch = batch
    torch.cuda.synchronize()
    start = time.perf_counter()
    job.step()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def train() -> Run:
    gc.collect()
    torch.cuda.empty_cache()
    job = Gpt2()
    before = [time_step(job, Gpt2.batch) for _ in range(USUAL_STEPS)]
    spike = time_step(job, 2 * Gpt2.batch)
    after = [time_step(job, Gpt2.batch) for _ in range(USUAL_STEPS)]
    second_spike = time_step(job, 2 * Gpt2.batch)
    results = [
        tensor.detach().flatten().cpu() for tensor in (*job.results, *job.model.parameters())
    ]
    return Run(
        before=statistics.median(before),
        spike=spike,
        next_step=after[0],
        after=statistics.median(after),
        second_spike=second_spike,
        results=torch.cat(results),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--need", type=float, default=1.25, help="the spike over the limit")
    need = parser.parse_args().need
    os.environ["STREAMPOOL_CONF"] = "overflow=32G"
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    streampool.torch.install()

    with_room = train()
    peak = torch.cuda.max_memory_allocated()
    pool = streampool.Device("cuda").default_pool()
    limit = int(peak / need)
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    at_limit = train()

    overflow = pool.overflow_stats()
    print(
        f"the spike needs {peak / GIB:.2f} GiB and the limit is {limit / GIB:.2f} GiB; "
        f"{overflow.allocations} blocks overflowed, "
        f"into {overflow.peak_reserved_bytes / GIB:.2f} GiB"
    )
    for name, run in ("no limit", with_room), ("overflow", at_limit):
        print(
            f"{name}: usual step before {run.before:.1f} ms, spike {run.spike:.1f}, next step "
            f"{run.next_step:.1f}, usual step after {run.after:.1f}, "
            f"second spike {run.second_spike:.1f}"
        )
    if not torch.equal(with_room.results, at_limit.results):
        raise SystemExit("the results differ")
    print("the losses and the weights are identical")


if __name__ == "__main__":
    main()
