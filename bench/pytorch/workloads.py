"""Real architectures with seeded random weights and data. Each `step` adds to `results`.

Those that need a library beside PyTorch import it themselves, so that the rest run without it.
"""

import random
from importlib import import_module

import torch
from torch import nn


class Workload:
    batch: int
    steps_a_round: int

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.random = random.Random(0)
        self.results: list[torch.Tensor] = []

    def step(self) -> None:
        raise NotImplementedError

    def learn(self, optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        self.results.append(loss.detach())

    def forget(self) -> None:
        """Drops what a step that failed has left behind."""
        self.model.zero_grad()


class Gpt2(Workload):
    """GPT-2 (124M) training on 1024 tokens, with AdamW and bfloat16 autocast."""

    batch, steps_a_round = 8, 3

    def __init__(self) -> None:
        super().__init__()
        transformers = import_module("transformers")
        self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).cuda()
        self.optimizer = torch.optim.AdamW(self.model.parameters())

    def step(self) -> None:
        tokens = torch.randint(50257, (self.batch, 1024), device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            loss = self.model(tokens, labels=tokens).loss
        self.learn(self.optimizer, loss)


class FineTuning(Workload):
    """LoRA on a Llama of 1.1B parameters in bfloat16. Each step has 128 to 1024 tokens a row."""

    batch, steps_a_round = 4, 2

    def __init__(self) -> None:
        super().__init__()
        transformers, peft = import_module("transformers"), import_module("peft")
        config = transformers.LlamaConfig(
            hidden_size=2048,
            intermediate_size=5632,
            num_hidden_layers=22,
            num_key_value_heads=4,
            use_cache=False,
        )
        with torch.device("cuda"):
            base = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
            lora = peft.LoraConfig(r=16, target_modules=["q_proj", "v_proj"])
            self.model = peft.get_peft_model(base, lora)
        self.optimizer = torch.optim.AdamW(p for p in self.model.parameters() if p.requires_grad)

    def step(self) -> None:
        tokens = torch.randint(32000, (self.batch, self.random.randint(128, 1024)), device="cuda")
        self.learn(self.optimizer, self.model(tokens, labels=tokens).loss)


class ResNet(Workload):
    """ResNet-50 training in bfloat16 autocast, while another stream uploads the next batch."""

    batch, steps_a_round = 128, 5

    def __init__(self) -> None:
        super().__init__()
        self.model = import_module("torchvision").models.resnet50()
        self.model.cuda().to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.01, momentum=0.9)
        self.images = torch.randint(256, (512, 224, 224, 3), dtype=torch.uint8).pin_memory()
        self.uploads = torch.cuda.Stream()
        self.next: torch.Tensor | None = None

    def upload(self) -> torch.Tensor:
        with torch.cuda.stream(self.uploads):
            images = self.images[: self.batch].cuda(non_blocking=True)
            return images.permute(0, 3, 1, 2).float().div_(255)

    def step(self) -> None:
        images = self.upload() if self.next is None else self.next
        torch.cuda.current_stream().wait_stream(self.uploads)
        images.record_stream(torch.cuda.current_stream())
        self.next = self.upload()
        labels = torch.randint(1000, (self.batch,), device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(self.model(images), labels)
        self.learn(self.optimizer, loss)

    def forget(self) -> None:
        super().forget()
        self.next = None


class Serving(Workload):
    """BERT-base in float32 on four streams, which the host never waits for within a round.

    A request has from a quarter of the batch to all of it, and 64 to 512 tokens a row.
    """

    batch, steps_a_round = 64, 2

    def __init__(self) -> None:
        super().__init__()
        transformers = import_module("transformers")
        self.model = transformers.BertModel(transformers.BertConfig()).cuda().eval()
        self.streams = [torch.cuda.Stream() for _ in range(4)]
        torch.cuda.synchronize()

    @torch.inference_mode()
    def step(self) -> None:
        for stream in self.streams:
            share = self.random.uniform(0.25, 1)
            shape = (max(1, round(self.batch * share)), self.random.randint(64, 512))
            with torch.cuda.stream(stream):
                tokens = torch.randint(30522, shape, device="cuda")
                self.results.append(self.model(tokens).pooler_output.sum())


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.mix = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, states: torch.Tensor, cache: list[torch.Tensor]) -> torch.Tensor:
        parts = self.project(self.norm(states)).unflatten(2, (3, self.heads, -1))
        query, *new = parts.permute(2, 0, 3, 1, 4)
        is_prompt = not cache
        if is_prompt:
            cache[:] = [part.contiguous() for part in new]
        else:
            cache[:] = [torch.cat(pair, 2) for pair in zip(cache, new, strict=True)]
        seen = nn.functional.scaled_dot_product_attention(query, *cache, is_causal=is_prompt)
        states = states + seen.transpose(1, 2).flatten(2)
        return states + self.mix(self.norm(states))


class Generation(Workload):
    """A decoder of 12 layers in bfloat16, whose caches grow by torch.cat at each token.

    Each step reads a prompt of 128 to 1024 tokens, and adds 32.
    """

    batch, steps_a_round = 32, 1

    def __init__(self) -> None:
        super().__init__()
        self.model = nn.ModuleList(DecoderLayer(1024, 16) for _ in range(12))
        self.model.to("cuda", torch.bfloat16)

    # cuDNN's would spend most of the time in planning for each new length.
    @nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION)
    @torch.inference_mode()
    def step(self) -> None:
        shape = (self.batch, self.random.randint(128, 1024), 1024)
        states = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        caches: list[list[torch.Tensor]] = [[] for _ in self.model]
        for _ in range(1 + 32):
            for layer, cache in zip(self.model, caches, strict=True):
                states = layer(states, cache)
            states = nn.functional.normalize(states[:, -1:], dim=2)
        self.results.append(states.float().sum())


class Indexing(Workload):
    """An encoder of 6 layers in float16 embeds documents of 64 to 1024 tokens.

    Every sixteenth token's state is added to an index by torch.cat, so no two steps are alike.
    """

    batch, steps_a_round = 64, 4

    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, norm_first=True)
        self.model = nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
        self.model.to("cuda", torch.float16).eval()
        self.index = torch.empty(0, 1024, device="cuda", dtype=torch.float16)

    @nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION)
    @torch.inference_mode()
    def step(self) -> None:
        shape = (self.batch, self.random.randint(64, 1024), 1024)
        states = self.model(torch.randn(shape, device="cuda", dtype=torch.float16))
        self.index = torch.cat([self.index, states[:, ::16].flatten(0, 1)])
        self.results.append(self.index[-1].float().sum())

    def forget(self) -> None:
        self.index = self.index[:0].clone()


WORKLOADS = {
    "gpt2": Gpt2,
    "fine-tuning": FineTuning,
    "resnet": ResNet,
    "serving": Serving,
    "generation": Generation,
    "indexing": Indexing,
}
