import contextlib
import gc

import torch

torch.ones(1, device="cuda").item()
graph = torch.cuda.CUDAGraph()
with torch.cuda.stream(torch.cuda.Stream()):
    graph.capture_begin()
    values = torch.ones(2**26, device="cuda")
    with contextlib.suppress(RuntimeError):
        torch.cuda.current_stream().synchronize()
    del values
    with contextlib.suppress(RuntimeError):
        graph.capture_end()
del graph
gc.collect()
torch.cuda.empty_cache()
assert torch.cuda.max_memory_reserved() >= 2**28
assert torch.cuda.memory_reserved() <= 2**23, torch.cuda.memory_reserved()
assert torch.ones(1000, device="cuda").sum() == 1000
print("emptied")
