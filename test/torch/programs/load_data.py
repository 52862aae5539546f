import torch

import streampool


class Numbers(torch.utils.data.Dataset):
    def __init__(self):
        self.inherited = None

    def __len__(self):
        return 64

    def __getitem__(self, index):
        if self.inherited is not None:
            assert all(pinned[-1] == 7 for pinned in self.inherited[1:])
        self.inherited = None  # In a forked worker, this frees CUDA and pinned tensors.
        return torch.full((1000,), index)


if __name__ == "__main__":
    for start in ("fork", "spawn"):
        numbers = Numbers()
        if start == "fork":
            large, small = (torch.full((size,), 7).pin_memory() for size in (2**21, 8))
            numbers.inherited = large.cuda(non_blocking=True), small, large
            del large, small
        loader = torch.utils.data.DataLoader(
            numbers, batch_size=8, num_workers=2, pin_memory=True, multiprocessing_context=start
        )
        assert sum(batch.cuda(non_blocking=True).sum() for batch in loader) == 1000 * 63 * 32
        assert all((tensor == 7).all() for tensor in numbers.inherited or ())
    assert streampool.Device("cuda").default_pool("host").stats().allocations >= 2 + 2 * 8
    assert torch.cuda.get_allocator_backend() == "streampool"
    print("loaded")
