"""Times CuPy's smallest calls, in nanoseconds.

python bench/python/cupy_calls.py
python -m streampool run bench/python/cupy_calls.py
"""

import statistics
import timeit

import cupy
import numpy

STATEMENTS = [
    "cupy.cuda.alloc(8000)",
    "cupy.empty(1000)",
    "array + 1",
    "cupy.cuda.alloc_pinned_memory(8000)",
    "cupy.asarray(on_host)",
]
COUNT = 5_000


def main() -> None:
    names = {"cupy": cupy, "array": cupy.ones(1000), "on_host": numpy.ones(1000)}
    for statement in STATEMENTS:
        timer = timeit.Timer(statement, cupy.cuda.Device().synchronize, globals=names)
        seconds = statistics.median(timer.repeat(9, COUNT))
        print(f"{statement}: {seconds / COUNT * 1e9:.0f}")


if __name__ == "__main__":
    main()
