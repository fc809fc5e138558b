"""Embeds random images with a small vision transformer from timm. There is no optimizer."""

import argparse
import time

import timm
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5000)
parser.add_argument("--tiny", action="store_true")
args = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"
depth, side, batch = (1, 32, 2) if args.tiny else (6, 224, 16)

model = timm.create_model("vit_tiny_patch16_224", depth=depth, img_size=side, num_classes=0).to(device).eval()
images = torch.randint(256, (16, batch, 3, side, side), dtype=torch.uint8)
embeddings = []
with torch.no_grad():
    for step in range(1, args.steps + 1):
        embeddings.append(model(images[step % 16].to(device) / 255).cpu())
        if step % 20 == 0:
            print(f"step {step} mean {embeddings[-1].abs().mean():.4f} clock {time.perf_counter():.6f}")
torch.save(torch.cat(embeddings), "embeddings.pt")
