import cupy
import torch

GIB = 2**30

tensors = [torch.ones(GIB, dtype=torch.uint8, device="cuda") for _ in range(30)]
del tensors
with cupy.cuda.Stream(non_blocking=True):
    array = cupy.full(30 * GIB, 2, dtype=cupy.uint8)
    assert array[::4096].min() == 2
assert 30 * GIB <= torch.cuda.max_memory_reserved() <= 32 * GIB
print("handed over")
