"""Whole programs, unchanged, under `python -m streampool run`."""

from pathlib import Path

import pytest
from support import on_gpu, python

_, pytestmark = on_gpu("torch")

PROGRAMS = Path(__file__).parent / "programs"
RUN = ("-m", "streampool", "run")


@pytest.mark.parametrize("knobs", ["", "mapping=off"])
def test_tensors_pass_between_processes(knobs):
    result = python(*RUN, PROGRAMS / "send_tensors.py", STREAMPOOL_CONF=knobs)
    assert "shared" in result.stdout


def test_a_receiver_keeps_its_mappings_but_not_the_senders_memory():
    assert "sent" in python(*RUN, PROGRAMS / "send_again.py").stdout


def test_tensors_that_overflow_work_as_any_other():
    result = python(*RUN, PROGRAMS / "overflow.py", STREAMPOOL_CONF="limit=256M,overflow=1G")
    assert "overflow" in result.stdout  # From the out-of-memory message.
    assert result.stderr.count("host memory backs new blocks") == 1


def test_data_loader_workers():
    assert "loaded" in python(*RUN, PROGRAMS / "load_data.py").stdout


def test_a_child_forked_before_cuda_starts_frees_its_tensors():
    program = """
import os, torch, streampool.torch
streampool.torch.install()
if os.fork() == 0:
    torch.ones(2**20, device="cuda")
    os._exit(torch.cuda.memory_allocated() != 0)
assert os.wait()[1] == 0
print("freed")
"""
    assert "freed" in python("-c", program).stdout


def test_an_abandoned_capture_gives_its_memory_back():
    assert "emptied" in python(*RUN, PROGRAMS / "abandon_capture.py").stdout


def test_pytorchs_variables_hold(monkeypatch):
    monkeypatch.delenv("NCCL_GRAPH_REGISTER", raising=False)  # From an install() in this process.
    result = python(*RUN, PROGRAMS / "read_variables.py", STREAMPOOL_CONF="mapping=off")
    assert "read" in result.stdout


def test_cupy_takes_what_pytorch_has_freed():
    pytest.importorskip("cupy")
    result = python(*RUN, PROGRAMS / "hand_over.py", STREAMPOOL_CONF="limit=32G")
    assert "handed over" in result.stdout


@pytest.mark.parametrize(
    ("wrapper", "backend", "ranks"), [("ddp", "nccl", 1), ("fsdp", "nccl", 1), ("ddp", "gloo", 2)]
)
def test_distributed_training_matches_one_process(wrapper, backend, ranks):
    torchrun = ("-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}")
    result = python(*torchrun, *RUN, PROGRAMS / "train_distributed.py", wrapper, backend)
    assert result.stdout.count("trained") == ranks


def test_fsdp2_learns_the_same_beside_a_prefetching_stream():
    assert "learnt the same" in python(*RUN, PROGRAMS / "shard_with_prefetch.py").stdout


def test_installing_after_the_first_tensor_is_refused():
    program = "import torch, streampool.torch as t; torch.ones(1).cuda(); t.install()"
    assert "too late" in python("-c", program, expect=1).stderr
