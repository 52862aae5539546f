"""Uses tensors that have overflowed in every common way. It needs `limit=256M,overflow=1G`."""

import torch

import streampool
import streampool.torch

MIB = 2**20
COUNT = 16 * MIB

streampool.torch.install()
pool = streampool.Device("cuda").default_pool()
expected = torch.arange(COUNT, dtype=torch.int32)

filler = torch.empty(256 * MIB, dtype=torch.uint8, device="cuda")
numbers = torch.arange(COUNT, dtype=torch.int32, device="cuda")
assert pool.overflow_stats().allocated_bytes >= numbers.nbytes
assert torch.cuda.memory_reserved() == 256 * MIB
assert torch.cuda.memory_allocated() == 320 * MIB
assert streampool.pointer_info(numbers.data_ptr()).pool == pool

assert torch.equal(numbers.cpu(), expected)
assert numbers[-1].item() == COUNT - 1
assert torch.equal(numbers.clone(), expected.cuda())
assert torch.equal(expected.pin_memory().cuda(non_blocking=True), numbers)
assert not torch.empty_like(numbers).zero_().any()
assert torch.equal(torch.from_dlpack(numbers), numbers)
assert torch.bincount(numbers % 4).tolist() == [COUNT // 4] * 4  # Atomics.
ones = torch.ones(512, 512, device="cuda")
assert (ones @ ones).mean().item() == 512

# Copies keep their place in the stream, though the driver takes both ends for the host's.
for value in range(8):
    source = torch.zeros_like(numbers)
    torch.cuda._sleep(2_000_000)
    source.fill_(value)
    copy, download = source.clone(), source.to("cpu", non_blocking=True)
    blocking_download = source.cpu()
    source.fill_(-1)
    assert (copy == value).all()
    assert (download == value).all()
    assert (blocking_download == value).all()
del source, copy, ones

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled = numbers.clone() * 2
graph.replay()
assert torch.equal(doubled.cpu(), 2 * expected)
torch.cuda.empty_cache()
captured_bytes = pool.overflow_stats().allocated_bytes
later = numbers + 1

try:
    torch.empty(2048 * MIB, dtype=torch.uint8, device="cuda")
    raise SystemExit("the knob is no bound")
except torch.OutOfMemoryError as error:
    print(error)

del filler
address, overflowed = later.data_ptr(), pool.overflow_stats().allocations
torch.empty(MIB, device="cuda")
assert pool.overflow_stats().allocations == overflowed
assert streampool.torch.bring_home() == later.nbytes
assert pool.overflow_stats().allocated_bytes == captured_bytes
assert later.data_ptr() == address
assert torch.equal(later.cpu(), expected + 1)
numbers.copy_(later)
graph.replay()
assert torch.equal(doubled.cpu(), 2 * (expected + 1))
