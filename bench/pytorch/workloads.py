"""Real architectures with seeded random weights and data. Each `step` adds to `results`."""

import random

import peft
import torch
import torchvision
import transformers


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
        self.model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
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


WORKLOADS = {"gpt2": Gpt2, "fine-tuning": FineTuning, "resnet": ResNet, "serving": Serving}
