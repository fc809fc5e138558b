"""Pretrains BERT until a batch of longer texts fills an 80 GB GPU. The demo has its snapshot.

Usage: kernelscope record --memory -- python runs_out.py
"""

import torch
from transformers import BertConfig, BertForMaskedLM

BATCH, LENGTHS = 192, (256, 256, 512)

model = BertForMaskedLM(BertConfig()).cuda().train()
optimizer = torch.optim.AdamW(model.parameters())
for length in LENGTHS:
    tokens = torch.randint(30000, (BATCH, length), device="cuda")
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
