import copy
import sys

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    for batch in batches:
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()


wrapper, backend = sys.argv[1:]
torch.cuda.set_device(0)
dist.init_process_group(backend)
assert torch.cuda.get_allocator_backend() == "streampool"
torch.manual_seed(0)
layers = [torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.Tanh()) for _ in range(6)]
model = torch.nn.Sequential(*layers).double().cuda()
alone, untrained = copy.deepcopy(model), layers[0][0].weight.detach().clone()
batches = torch.randn(20, 64, 1024, dtype=torch.double, device="cuda")
train(alone, batches)

if wrapper == "fsdp":
    for layer in model:
        fully_shard(layer)
    fully_shard(model)
else:
    model = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=4)
train(model, batches.chunk(dist.get_world_size(), dim=1)[dist.get_rank()])

assert not torch.equal(alone[0][0].weight, untrained)
for ours, expected in zip(model.parameters(), alone.parameters(), strict=True):
    whole = ours.full_tensor() if wrapper == "fsdp" else ours
    torch.testing.assert_close(whole, expected, rtol=1e-9, atol=1e-12)
dist.destroy_process_group()
print("trained")
