"""A four-layer Llama with activation checkpointing, trained with Accelerate on random tokens."""

import argparse
import time

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5000)
parser.add_argument("--tiny", action="store_true")
args = parser.parse_args()
layers, width, length, batch = (1, 64, 16, 2) if args.tiny else (4, 512, 256, 8)

accelerator = Accelerator()
config = LlamaConfig(
    vocab_size=8000,
    num_hidden_layers=layers,
    hidden_size=width,
    num_attention_heads=width // 64,
    intermediate_size=3 * width,
    use_cache=False,
)
model = LlamaForCausalLM(config).train()
model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
loader = DataLoader(torch.randint(8000, (args.steps * batch, length)), batch_size=batch, shuffle=True)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for step, tokens in enumerate(loader, 1):
    loss = model(input_ids=tokens, labels=tokens).loss
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    if step % 20 == 0:
        print(f"step {step} loss {loss.item():.4f} clock {time.perf_counter():.6f}")
