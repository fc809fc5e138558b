"""A convolutional autoencoder in a Lightning loop, on random images."""

import argparse
import time
from itertools import pairwise

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5000)
parser.add_argument("--tiny", action="store_true")
args = parser.parse_args()
width, batch = (4, 4) if args.tiny else (64, 128)


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        sizes, layers = [3, width, 2 * width, 4 * width], []
        for before, after in pairwise(sizes):
            layers += [nn.Conv2d(before, after, 3, 2, 1), nn.GELU(), nn.Conv2d(after, after, 3, 1, 1), nn.GELU()]
        for before, after in pairwise(reversed(sizes)):
            layers += [nn.Conv2d(before, before, 3, 1, 1), nn.GELU(), nn.ConvTranspose2d(before, after, 4, 2, 1)]
        self.layers = nn.Sequential(*layers)

    def forward(self, images):
        return self.layers(images).tanh()

    def training_step(self, batch, index):
        loss = nn.functional.mse_loss(self(batch[0]), batch[0])
        if self.global_step % 20 == 19:
            print(f"step {self.global_step + 1} loss {loss.item():.4f} clock {time.perf_counter():.6f}")
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


images = torch.rand(100 * batch, 3, 32, 32) * 2 - 1
loader = DataLoader(TensorDataset(images), batch_size=batch, shuffle=True)
model = Autoencoder()
trainer = lightning.Trainer(max_steps=args.steps, devices=1, enable_progress_bar=False)
trainer.fit(model, loader)
