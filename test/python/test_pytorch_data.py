"""What comes from PyTorch and goes to it, with its own allocator."""

import json

from support import MIB, on_gpu, python, write

import streampool

torch, pytestmark = on_gpu("torch")


def test_pytorchs_own_snapshot_replays_to_its_peak(tmp_path):
    source = """
        import sys, torch
        model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4))).cuda()
        optimizer, side = torch.optim.Adam(model.parameters()), torch.cuda.Stream()
        torch.cuda.memory._record_memory_history(max_entries=400, stacks="python")
        for step in range(12):
            if step == 11:
                torch.cuda.reset_peak_memory_stats()
            with torch.cuda.stream(side):
                batch = torch.randn(256 * (step + 1), 512, device="cuda")
            torch.cuda.current_stream().wait_stream(side)
            batch.record_stream(torch.cuda.current_stream())
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.memory._dump_snapshot(sys.argv[1])
        print(torch.cuda.memory_stats()["requested_bytes.all.peak"])
    """
    snapshot, trace = tmp_path / "snapshot.pickle", tmp_path / "trace.csv"
    peak = int(python(write(tmp_path / "train.py", source), snapshot).stdout)
    assert python("-m", "streampool", "convert", snapshot, "-o", trace).stderr == ""
    replay = json.loads(python("-m", "streampool", "replay", trace, "--json").stdout)
    assert (replay["backend"], replay["queues"], replay["peak_live_bytes"]) == ("cuda", 2, peak)


def test_pytorch_takes_device_and_pinned_buffers():
    device = streampool.Device("cuda")
    queue = streampool.Queue(device)
    for kind, place in [("device", "cuda"), ("host", "cpu")]:
        buffer = streampool.Buffer(
            (3, MIB), queue, dtype=torch.bfloat16, pool=device.default_pool(kind)
        )
        queue.memset(buffer.data(), 0x40, buffer.size())
        tensor = torch.from_dlpack(buffer)
        del buffer
        assert (tensor.shape, tensor.dtype, tensor.device.type) == ((3, MIB), torch.bfloat16, place)
        assert (tensor.cpu() == 3).all()
