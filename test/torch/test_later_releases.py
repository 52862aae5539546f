"""What PyTorch 2.16 asks of an allocator, and 2.11 does not."""

import importlib

import pytest
from support import MIB, on_gpu

import streampool

torch, pytestmark = on_gpu("torch")


@pytest.fixture(autouse=True)
def installed():
    if torch.__version__ < "2.16":
        pytest.skip("needs PyTorch 2.16")
    importlib.import_module("streampool.torch").install()


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def test_a_live_tensor_has_a_traceback_and_takes_notes():
    torch.cuda.memory._record_memory_history(stacks="python")
    try:
        kept = block(MIB)
        frames = torch.cuda.memory._allocation_traceback(kept.data_ptr())
        torch.cuda.memory._annotate_tensor(kept, "a note")
        last = torch.cuda.memory._snapshot()["device_traces"][0][-1]
    finally:
        torch.cuda.memory._record_memory_history(None)
    assert frames[0]["name"] == "block"
    assert (last["action"], last["user_metadata"]) == ("annotate", "a note")
    assert last["addr"] == kept.data_ptr()


def test_a_lazy_clone_takes_no_memory():
    original = block(MIB)
    before = torch.cuda.memory_allocated()
    clone = original._lazy_clone()
    assert torch._C._is_cow_tensor(clone)
    assert torch.cuda.memory_allocated() == before


def test_pytorch_serves_a_host_mem_pool():
    def pinned():
        return torch.empty(MIB, dtype=torch.uint8, pin_memory=True)

    pool = streampool.Device("cuda").default_pool("host")
    before = pool.stats().allocations
    with torch.cuda.use_mem_pool(torch.cuda.HostMemPool()):
        assert pinned().is_pinned()
    assert pool.stats().allocations == before
    pinned()
    assert pool.stats().allocations == before + 1


@pytest.mark.parametrize("is_capturing", [False, True])
def test_fsdp_names_the_reader_of_its_gradients_in_a_capture(monkeypatch, is_capturing):
    fsdp = importlib.import_module("torch.distributed.fsdp._fully_shard._fsdp_collectives")
    reader, recorded = torch.cuda.Stream(), []
    record = torch.Tensor.record_stream

    def note(tensor, stream):
        record(tensor, stream)
        recorded.append(stream.stream_id)

    monkeypatch.setattr(torch.Tensor, "record_stream", note)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: is_capturing)
    fsdp.record_grad_output_stream(block(MIB), reader)
    assert recorded == [reader.stream_id] * is_capturing
