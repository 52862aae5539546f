import torch
import torch.multiprocessing


def double(inbox, outbox):
    assert torch.cuda.get_allocator_backend() == "streampool"
    while (tensor := inbox.get()) is not None:
        tensor *= 2
        answer = tensor + 1
        torch.cuda.synchronize()
        del tensor
        outbox.put(answer)


if __name__ == "__main__":
    context = torch.multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    worker = context.Process(target=double, args=(inbox, outbox), daemon=True)
    worker.start()
    for size in (10, 2**18, 2**26, 10):
        whole = torch.arange(size, device="cuda")
        inbox.put(whole[3:])
        answer = outbox.get(timeout=120)
        assert torch.equal(whole[3:], 2 * torch.arange(3, size, device="cuda"))
        assert torch.equal(answer, whole[3:] + 1)
        del answer, whole
    inbox.put(None)
    worker.join()
    torch.cuda.ipc_collect()
    assert (worker.exitcode, torch.cuda.memory_allocated()) == (0, 0)
    print("shared")
