"""Runs real models on streampool and on PyTorch's default and expandable allocators.

Each allocator has a process. For `steps` they take turns, a round each, so that all meet the same
machine. For `batch` each looks for the largest batch that fits under one cap.
"""

import argparse
import gc
import hashlib
import importlib
import multiprocessing
import os
import statistics
import sys
import time
from multiprocessing.connection import Connection

MIB = 2**20
WARM_ROUNDS = 3
MODELS = ["gpt2", "fine-tuning", "resnet", "serving", "generation", "indexing"]


class LeftOutError(Exception):
    """A model needs a library or more memory."""


class Worker:
    def __init__(self, allocator: str) -> None:
        name, _, knobs = allocator.partition(":")
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{name == 'expandable'}"
        os.environ["STREAMPOOL_CONF"] = knobs
        self.torch = importlib.import_module("torch")
        if name == "call-sites":
            importlib.import_module("streampool.call_sites").enable()
        if name in ("streampool", "call-sites"):
            importlib.import_module("streampool.torch").install()
        self.torch.use_deterministic_algorithms(True)
        self.torch.utils.deterministic.fill_uninitialized_memory = False
        self.workloads = importlib.import_module("workloads").WORKLOADS
        self.workload = None

    def tidy(self) -> None:
        gc.collect()
        self.torch.cuda.synchronize()
        self.torch.cuda.empty_cache()

    def load(self, name: str) -> None:
        self.workload = None
        self.torch._C._cuda_clearCublasWorkspaces()
        self.tidy()
        self.torch.cuda.reset_peak_memory_stats()
        self.workload = self.workloads[name]()

    def run_round(self) -> float:
        """Seconds a step."""
        started = time.perf_counter()
        for _ in range(self.workload.steps_a_round):
            self.workload.step()
        self.torch.cuda.synchronize()
        return (time.perf_counter() - started) / self.workload.steps_a_round

    def outcome(self) -> tuple[str, int, int]:
        cuda = self.torch.cuda
        results = repr([result.item() for result in self.workload.results])
        digest = hashlib.sha256(results.encode()).hexdigest()[:8]
        return digest, cuda.max_memory_allocated(), cuda.max_memory_reserved()

    def fits(self, batch: int) -> bool:
        self.workload.forget()
        self.tidy()
        self.workload.batch = batch
        self.workload.random.seed(0)
        try:
            self.run_round()
        except self.torch.OutOfMemoryError:
            return False
        return True

    def largest_batch(self, cap: int) -> int:
        self.torch.cuda.set_per_process_memory_fraction(cap / self.torch.cuda.mem_get_info()[1])
        fitting, failing = 0, self.workload.batch
        while self.fits(failing):
            fitting, failing = failing, 2 * failing
        while failing - fitting > 1:
            middle = (fitting + failing) // 2
            fitting, failing = (middle, failing) if self.fits(middle) else (fitting, middle)
        return fitting


def serve(allocator: str, connection: Connection) -> None:
    worker = Worker(allocator)
    while True:
        try:
            method, *arguments = connection.recv()
        except EOFError:
            return
        try:
            answer = getattr(worker, method)(*arguments)
        except ModuleNotFoundError as error:
            answer = LeftOutError(f"it needs {error.name}")
        except worker.torch.OutOfMemoryError:
            answer = LeftOutError(f"{allocator} ran out of memory beside the other processes")
        connection.send(answer)


def ask(workers: list[Connection], *request: object) -> list:
    for worker in workers:
        worker.send(request)
    answers = [worker.recv() for worker in workers]
    for answer in answers:
        if isinstance(answer, LeftOutError):
            raise answer
    return answers


def compare_steps(names: list[str], workers: list[Connection], rounds: int) -> bool:
    """Whether all gave the same results."""
    for _ in range(WARM_ROUNDS):
        ask(workers, "run_round")
    times = [[0.0] * len(workers) for _ in range(rounds)]
    for turn, row in enumerate(times):
        for place in range(len(workers)):
            index = (turn + place) % len(workers)  # So that none always comes after the same one.
            row[index] = ask([workers[index]], "run_round")[0]
    outcomes = ask(workers, "outcome")
    totals = [sum(column) for column in zip(*times, strict=True)]
    for index, (digest, allocated, reserved) in enumerate(outcomes):
        low, ratio, high = statistics.quantiles(row[index] / row[0] for row in times)
        print(
            f"  {names[index]:12} {1000 * statistics.median(row[index] for row in times):7.1f} ms"
            f"  time {ratio:.3f} (quartiles {low:.3f}, {high:.3f};"
            f" in all {totals[index] / totals[0]:.3f})"
            f"  allocated {allocated / MIB:6.0f} MiB"
            f"  reserved {reserved / MIB:6.0f} MiB ({reserved / allocated:.3f})"
            f"  results {digest}",
            flush=True,
        )
    return len({digest for digest, *_ in outcomes}) == 1


def compare_batches(names: list[str], workers: list[Connection], cap: float) -> None:
    for name, batch in zip(names, ask(workers, "largest_batch", cap), strict=True):
        print(f"  {name:12} {batch}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["steps", "batch"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument(
        "--allocators",
        nargs="+",
        default=["default", "expandable", "streampool"],
        help="times are over the first's; streampool:KNOBS sets knobs; "
        "call-sites is streampool with those on",
    )
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--cap", type=float, default=16, help="in GiB")
    options = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    workers, processes = [], []
    for allocator in options.allocators:
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=serve, args=(allocator, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
        workers.append(ours)
    differing = []
    for model in options.models:
        print(model, flush=True)
        try:
            ask(workers, "load", model)
            if options.measure == "batch":
                compare_batches(options.allocators, workers, options.cap * 2**30)
            elif not compare_steps(options.allocators, workers, options.rounds):
                differing.append(model)
        except LeftOutError as reason:
            print(f"  is left out: {reason}", flush=True)
    for worker, process in zip(workers, processes, strict=True):
        worker.close()
        process.join()
    if differing:
        sys.exit(f"the results differ between allocators: {', '.join(differing)}")


if __name__ == "__main__":
    main()
