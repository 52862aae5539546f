"""A trainer and a generation loop, each with a graph and 60% of the card, take turns on it.

Their results are compared with those that each gives alone.

python bench/pytorch/take_turns.py [--turns 20] [--share 0.6]
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable

import torch

import streampool.torch

GIB = 2**30
WIDTH = 4096


def make_layers(count: int) -> torch.nn.Sequential:
    pairs = [(torch.nn.Linear(WIDTH, WIDTH, device="cuda"), torch.nn.Tanh()) for _ in range(count)]
    return torch.nn.Sequential(*(layer for pair in pairs for layer in pair))


class Trainer:
    """Residual layers under Adam. Weights, gradients and moments make up nearly all of it."""

    def __init__(self, size: int) -> None:
        torch.manual_seed(1)
        with streampool.torch.region("trainer"):
            self.layers = make_layers(size // (16 * WIDTH * WIDTH))
            self.batch = torch.randn(64, WIDTH, device="cuda")
            optimizer = torch.optim.Adam(
                self.layers.parameters(), 1e-5, fused=True, capturable=True
            )

            def step() -> torch.Tensor:
                optimizer.zero_grad(set_to_none=False)
                hidden = self.batch
                for linear, tanh in zip(self.layers[::2], self.layers[1::2], strict=True):
                    hidden = hidden + 0.1 * tanh(linear(hidden))
                loss = hidden.square().mean()
                loss.backward()
                optimizer.step()
                return loss.detach()

            step()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.loss = step()
            self.optimizer = optimizer

    def run(self) -> float:
        self.graph.replay()
        return self.loss.item()


class Generator:
    """A small model whose state lasts from turn to turn, and a cache that each turn refills."""

    def __init__(self, size: int) -> None:
        torch.manual_seed(2)
        with streampool.torch.region("cache", keep=False):
            self.cache = torch.zeros(size // (4 * 64 * WIDTH), 64, WIDTH, device="cuda")
        with streampool.torch.region("generator"), torch.no_grad():
            self.layers = make_layers(4)
            self.state = torch.randn(64, WIDTH, device="cuda")
            self.place = torch.zeros(1, dtype=torch.long, device="cuda")
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.state.add_(self.layers(self.state + self.cache.sum(0) / 8))
                self.cache.index_copy_(0, self.place, self.state[None])
                self.place.add_(997).remainder_(len(self.cache))

    def run(self) -> float:
        self.cache.zero_()
        for _ in range(4):
            self.graph.replay()
        return self.state.double().square().sum().item()


def run_alone(make: Callable[[], Trainer | Generator], turns: int) -> list[float]:
    job = make()
    results = [job.run() for _ in range(turns)]
    del job
    gc.collect()
    torch.cuda.empty_cache()
    return results


def milliseconds_of(call: Callable[[str], None], *names: str) -> float:
    start = time.perf_counter()
    for name in names:
        call(name)
    return 1000 * (time.perf_counter() - start)


def held_by(*names: str) -> int:
    return sum(streampool.torch.region_pool(name).stats().allocated_bytes for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--share", type=float, default=0.6)
    options = parser.parse_args()
    streampool.torch.install()
    pause, resume = streampool.torch.pause, streampool.torch.resume
    total = torch.cuda.mem_get_info()[1]
    size = int(options.share * total)

    expected = [
        run_alone(lambda kind=kind: kind(size), options.turns) for kind in (Trainer, Generator)
    ]
    jobs = []
    for kind, names in ((Trainer, ["trainer"]), (Generator, ["generator", "cache"])):
        jobs.append((kind(size), names))
        print(
            f"{kind.__name__}: {held_by(*names) / GIB:.1f} GiB, {held_by(*names) / total:.1%}",
            end="",
        )
        print(f" of the card; first pause {milliseconds_of(pause, *names):.0f} ms")

    turns = [
        [
            (milliseconds_of(resume, *names), job.run(), milliseconds_of(pause, *names))
            for job, names in jobs
        ]
        for _ in range(options.turns)
    ]
    for (job, _), alone, taken in zip(jobs, expected, zip(*turns, strict=True), strict=True):
        resumes, results, pauses = zip(*taken, strict=True)
        if list(results) != alone or len(set(alone)) != len(alone):
            raise SystemExit(f"{type(job).__name__} gave {results} in turns, and {alone} alone")
        print(
            f"{type(job).__name__}: {len(results)} results as when alone; pause "
            f"{statistics.median(pauses):.0f} ms, resume {statistics.median(resumes):.0f} ms"
        )


if __name__ == "__main__":
    main()
