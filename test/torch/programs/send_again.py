import torch
import torch.multiprocessing

MIB = 2**20


def read(inbox, outbox):
    while (tensors := inbox.get()) is not None:
        seen = [(tensor.data_ptr(), tensor[-1].item()) for tensor in tensors]
        del tensors
        outbox.put(seen)


def free_on_device():
    torch.cuda.ipc_collect()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def send(tensors, value):
    inbox.put([tensor.fill_(value) for tensor in tensors])
    addresses, values = zip(*outbox.get(timeout=120), strict=True)
    assert set(values) == {value}
    return addresses


if __name__ == "__main__":
    context = torch.multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    worker = context.Process(target=read, args=(inbox, outbox), daemon=True)
    worker.start()
    send([torch.empty(1, dtype=torch.uint8, device="cuda")], 0)
    private, before = torch.cuda.MemPool(), free_on_device()
    for value in range(1, 7, 2):
        weights = [torch.empty(64 * MIB, dtype=torch.uint8, device="cuda") for _ in range(8)]
        with torch.cuda.use_mem_pool(private):
            weights += [torch.empty_like(one) for one in weights]
        assert send(weights, value) == send(weights, value + 1)
        del weights
        assert free_on_device() >= before - 64 * MIB
    inbox.put(None)
    worker.join()
    assert worker.exitcode == 0
    print("sent")
