"""Times the package's own calls, in nanoseconds.

python bench/python/calls.py [BACKEND]
"""

import statistics
import sys
import timeit

import streampool

STATEMENTS = [
    "pool.deallocate(pool.allocate(4096, queue), queue)",
    "streampool.Buffer(4096, queue, pool=pool)",
    "queue.synchronize()",
    "queue.memset(block, 0, 4096); queue.synchronize()",
]
COUNT = 5_000


def main() -> None:
    device = streampool.Device(sys.argv[1] if len(sys.argv) > 1 else "host")
    pool, queue = streampool.Pool(device), streampool.Queue(device)
    block = pool.allocate(4096, queue)
    names = {"streampool": streampool, "pool": pool, "queue": queue, "block": block}
    for statement in STATEMENTS:
        seconds = statistics.median(timeit.repeat(statement, repeat=9, number=COUNT, globals=names))
        print(f"{statement}: {seconds / COUNT * 1e9:.0f}")
    pool.deallocate(block, queue)


if __name__ == "__main__":
    main()
