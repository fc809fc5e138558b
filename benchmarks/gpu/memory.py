"""Checks predicted memory peaks against measured ones. Usage: python memory.py FOLDER

Each model is recorded under a cap on its memory, run with each fix, and run at growing batches until it fails. Some
recordings of failures are made too. `benchmarks/memory_accuracy.py FOLDER` scores the result.
"""

import gc
import json
import math
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # importing must not start CUDA, or the process cannot fork

import torch
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import BertConfig, BertModel, ResNetConfig, ResNetModel, T5Config, T5Model, ViTConfig, ViTModel
from transformers.models.resnet.modeling_resnet import ResNetBottleNeckLayer

import kernelscope

DEVICE, CAP_BYTES, STEPS, CHUNKS, SECONDS = "cuda", 4 * 10**9, 3, 8, 60


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = functional.gelu(self.up(self.norm(x)))
        return x + self.down(hidden)


class Classifier(nn.Module):
    def __init__(self, body: nn.Module, features: Callable, width: int, classes: int) -> None:
        super().__init__()
        self.body, self.features, self.head, self.is_chunked = body, features, nn.Linear(width, classes), False

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = self.features(self.body, inputs).flatten(0, -2)
        labels = torch.randint(self.head.out_features, hidden.shape[:1], device=DEVICE)
        if not self.is_chunked:
            return self.loss(hidden, labels) / len(labels)
        chunks = zip(hidden.chunk(CHUNKS), labels.chunk(CHUNKS), strict=True)
        return sum(checkpoint(self.loss, *chunk, use_reentrant=False) for chunk in chunks) / len(labels)

    def loss(self, hidden: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self.head(hidden).float(), labels, reduction="sum")


def resnet() -> Classifier:
    return Classifier(ResNetModel(ResNetConfig()), lambda body, x: body(x).pooler_output.flatten(1), 2048, 1000)


def vit() -> Classifier:
    config = ViTConfig(hidden_size=384, intermediate_size=1536, num_attention_heads=6)
    return Classifier(ViTModel(config, False), lambda body, x: body(x).last_hidden_state[:, 0], 384, 1000)


def bert() -> Classifier:
    config = BertConfig(hidden_size=512, intermediate_size=2048, num_attention_heads=8, num_hidden_layers=6)
    return Classifier(BertModel(config, False), lambda body, x: body(x).last_hidden_state, 512, 30522)


def t5() -> Classifier:
    def features(body: nn.Module, x: torch.Tensor) -> torch.Tensor:
        return body(x, decoder_input_ids=x[:, :48], use_cache=False).last_hidden_state

    return Classifier(T5Model(T5Config(num_layers=4, num_decoder_layers=4)), features, 512, 32128)


def mlp() -> Classifier:
    body = nn.Sequential(nn.Linear(300, 1024), *(Block(1024) for _ in range(10)))
    return Classifier(body, lambda body, x: body(x), 1024, 10)


def images(batch: int) -> torch.Tensor:
    return torch.randn(batch, 3, 160, 160, device=DEVICE)


def tokens(batch: int) -> torch.Tensor:
    return torch.randint(30000, (batch, 128), device=DEVICE)


class Model(NamedTuple):
    build: Callable[[], Classifier]
    inputs: Callable[[int], torch.Tensor]
    batch: int
    optimizer: Callable = torch.optim.AdamW
    has_autocast: bool = False


MODELS = {
    "resnet": Model(resnet, images, 32, partial(torch.optim.SGD, lr=0.01, momentum=0.9)),
    "vit": Model(vit, lambda batch: torch.randn(batch, 3, 224, 224, device=DEVICE), 40, has_autocast=True),
    "bert": Model(bert, tokens, 16),
    "t5": Model(t5, tokens, 24, has_autocast=True),
    "mlp": Model(mlp, lambda batch: torch.randn(batch, 300, device=DEVICE), 512),
}
FIXES = ["recomputation", "chunked_loss", "smaller_micro_batch", "mixed_precision", "fused_optimizer"]


def training(spec: Model, fix: str = "", is_distributed: bool = False) -> Callable[[int], torch.Tensor]:
    """Returns a function that trains for one step at a batch size."""
    with torch.device(DEVICE):
        model = spec.build().train()
    model.is_chunked = fix == "chunked_loss"
    if fix == "recomputation" and getattr(model.body, "supports_gradient_checkpointing", False):
        model.body.gradient_checkpointing_enable({"use_reentrant": False})
    elif fix == "recomputation":
        for layer in (each for each in model.modules() if isinstance(each, Block | ResNetBottleNeckLayer)):
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    wrapped = nn.parallel.DistributedDataParallel(model) if is_distributed else model
    if fix == "sharded_optimizer":
        optimizer = ZeroRedundancyOptimizer(model.parameters(), optimizer_class=spec.optimizer)
    else:
        optimizer = spec.optimizer(model.parameters(), **({"fused": True} if fix == "fused_optimizer" else {}))

    def step(batch: int) -> torch.Tensor:
        for part in spec.inputs(batch).chunk(2 if fix == "smaller_micro_batch" else 1):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=spec.has_autocast or fix == "mixed_precision"):
                loss = wrapped(part)
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def peak_bytes(spec: Model, batch: int, fix: str = "", is_distributed: bool = False) -> int | None:
    """Returns the peak of a fresh model's steps, or None if it runs out of memory."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with suppress(torch.OutOfMemoryError):
        step = training(spec, fix, is_distributed)
        for _ in range(STEPS):
            step(batch)
        return torch.cuda.max_memory_allocated()
    return None


def cap() -> None:
    torch.cuda.set_per_process_memory_fraction(CAP_BYTES / torch.cuda.mem_get_info()[1])


def note(folder: Path, name: str, **facts: object) -> None:
    with (folder / "measured.jsonl").open("a") as file:
        print(json.dumps({"model": name, **facts}), file=file)


def record(folder: Path, name: str) -> None:
    cap()
    spec = MODELS[name]
    step = training(spec)
    for _ in kernelscope.profile(range(11), output=folder / f"{name}.zip", memory=True, timed=2, traced=2):
        step(spec.batch)


def measure(folder: Path, name: str) -> None:
    """Measures each fix, finds the largest batch by bisection, and tries the predicted one and one 15% larger."""
    spec = MODELS[name]
    batches = {"plain": spec.batch, "half_batch": spec.batch // 2, "double_batch": 2 * spec.batch}
    for key, batch in (batches | dict.fromkeys(FIXES, spec.batch)).items():
        note(folder, name, key=key, batch=batch, peak_bytes=peak_bytes(spec, batch, key))
    cap()
    fits, fails = spec.batch, 2 * spec.batch
    while peak_bytes(spec, fails):
        fits, fails = fails, 2 * fails
    while fails - fits > max(fits // 100, 1):
        middle = (fits + fails) // 2
        fits, fails = (middle, fails) if peak_bytes(spec, middle) else (fits, middle)
    note(folder, name, key="largest_batch", batch=fits)
    while not (folder / f"{name}.zip").exists():
        time.sleep(0.2)
    command = [sys.executable, "-m", "kernelscope", "analyze", "--json", folder / f"{name}.zip"]
    memory = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["memory"]
    predicted = int(spec.batch * memory["largest_batch"][0]["factor"])
    for key, batch in {"predicted_batch": predicted, "larger_batch": math.ceil(1.15 * predicted)}.items():
        note(folder, name, key=key, batch=batch, peak_bytes=peak_bytes(spec, batch))


def rank(folder: Path, number: int) -> None:
    """Two ranks share the GPU, over Gloo."""
    torch.distributed.init_process_group("gloo", f"file://{folder.absolute()}/.store", rank=number, world_size=2)
    spec = MODELS["mlp"]
    step = training(spec, is_distributed=True)
    for _ in kernelscope.profile(range(8), output=folder / "ranks.zip", memory=True, warmup=4, timed=0, traced=2):
        step(spec.batch)
    del step
    peak = peak_bytes(spec, spec.batch, "sharded_optimizer", is_distributed=True)
    note(folder, "ranks", key="sharded_optimizer", batch=spec.batch, peak_bytes=peak)


def run_out(folder: Path, name: str) -> None:
    """Fails in the first step, at a larger batch in the third, or from a leak long after the recording."""
    cap()
    step, kept = training(MODELS["bert"]), []
    batches = {"first_step": [128], "larger_batch": [32, 32, 64], "leak": [16] * 200}[name]
    try:
        for batch in kernelscope.profile(iter(batches), output=folder / f"{name}.zip", memory=True, timed=2, traced=1):
            step(batch)
            if name == "leak":
                kept.append(torch.zeros(batch, 48, 30522, device=DEVICE))
    except torch.OutOfMemoryError as error:
        note(folder, name, key="error", text=str(error), kept=len(kept))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    jobs = [(job, name) for name in MODELS for job in (record, measure)]
    jobs += [(rank, 0), (rank, 1), *((run_out, name) for name in ("first_step", "larger_batch", "leak"))]
    processes = [multiprocessing.get_context("fork").Process(target=job, args=(folder, name)) for job, name in jobs]
    deadline = time.monotonic() + SECONDS
    for process in processes:
        process.start()
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
