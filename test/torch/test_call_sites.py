"""The lines of PyTorch's blocks, and what its out-of-memory message says of graphs and MemPools."""

import textwrap

from support import on_gpu, python, write

torch, pytestmark = on_gpu("torch")

START = """\
import torch
from streampool.call_sites import call_site_of
def show(tensor):
    print(call_site_of(tensor.data_ptr()).source)
def take(mebibytes):
    return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
def fail(mebibytes):
    try:
        take(mebibytes)
    except torch.OutOfMemoryError as error:
        print(error)
"""


def run(folder, source, *options, **environment):
    script = write(folder / "main.py", START + textwrap.dedent(source))
    return python("-m", "streampool", "run", "--call-sites", *options, script, **environment).stdout


def test_forward_backward_pinned_and_captured_blocks_have_their_lines(tmp_path):
    source = """
        model = torch.nn.Linear(64, 64).cuda()
        batch = torch.ones(8, 64).pin_memory()
        out = model(batch.cuda())
        out.sum().backward()
        other = model(batch.cuda())
        (grad,) = torch.autograd.grad(other, model.weight, out)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            captured = out + 1
        for tensor in (model.weight, batch, out, model.weight.grad, grad, captured):
            show(tensor)
    """
    assert run(tmp_path, source).splitlines() == [
        "model = torch.nn.Linear(64, 64).cuda()",
        "batch = torch.ones(8, 64).pin_memory()",
        "out = model(batch.cuda())",
        "out.sum().backward()",
        "(grad,) = torch.autograd.grad(other, model.weight, out)",
        "captured = out + 1",
    ]


def test_own_backward_functions_checkpoints_and_compiled_steps_have_their_lines(tmp_path):
    source = """
        from torch.utils.checkpoint import checkpoint
        class Twice(torch.autograd.Function):
            @staticmethod
            def forward(context, value):
                return value * 2
            @staticmethod
            def backward(context, grad):
                return grad * 2
        first, second, third = (torch.ones(9, device="cuda", requires_grad=True) for _ in range(3))
        Twice.apply(first).sum().backward()
        checkpoint(torch.sin, second, use_reentrant=True).sum().backward()
        @torch.compile(backend="aot_eager")
        def step():
            third.cos().sum().backward()
        step()
        for tensor in (first, second, third):
            show(tensor.grad)
    """
    assert run(tmp_path, source).splitlines() == [
        "return grad * 2",
        "checkpoint(torch.sin, second, use_reentrant=True).sum().backward()",
        "third.cos().sum().backward()",
    ]


def test_a_graphs_free_memory_is_not_called_live(tmp_path):
    source = """
        counter, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            take(200)
            counter += 1
        fail(100)
    """
    message = run(tmp_path, source, "--conf", "limit=256M")
    assert "graph memory holds 200.0 MiB, with 0.0 MiB in live blocks" in message
    assert "have graph memory hold at least" in message
    assert "free at least" not in message


def test_a_mem_pools_lines_are_listed_and_its_kept_blocks_are_not_called_live(tmp_path):
    source = """
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            held = take(200)
        fail(100)
        print("then")
        pool.snapshot()  # NCCL may register what this shows, so it stays in place.
        del held
        fail(100)
    """
    hook = {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": "1"}
    live, freed = run(tmp_path, source, "--conf", "limit=256M,mapping=off", **hook).split("then")
    assert "200.0 MiB in 1 block, from " in live
    assert "free at least 44.0 MiB of live blocks" in live
    assert "MemPools keep 200.0 MiB of freed blocks" in freed
    assert "free at least" not in freed
