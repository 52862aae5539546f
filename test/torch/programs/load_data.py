import torch


class Numbers(torch.utils.data.Dataset):
    def __init__(self):
        self.inherited = None

    def __len__(self):
        return 64

    def __getitem__(self, index):
        self.inherited = None  # In a forked worker, this frees a CUDA tensor.
        return torch.full((1000,), index)


if __name__ == "__main__":
    for start in ("fork", "spawn"):
        numbers = Numbers()
        if start == "fork":
            numbers.inherited = torch.ones(2**20, device="cuda")
        loader = torch.utils.data.DataLoader(
            numbers, batch_size=8, num_workers=2, pin_memory=True, multiprocessing_context=start
        )
        assert sum(batch.cuda(non_blocking=True).sum() for batch in loader) == 1000 * 63 * 32
    assert torch.cuda.get_allocator_backend() == "streampool"
    print("loaded")
