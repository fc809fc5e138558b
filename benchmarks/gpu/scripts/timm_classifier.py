"""A timm ResNet-18, trained from a DataLoader that crops and flips random images."""

import argparse
import time

import timm
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5000)
parser.add_argument("--tiny", action="store_true")
args = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"
side, batch = (32, 4) if args.tiny else (128, 64)


class Images(Dataset):
    def __init__(self):
        self.images = torch.randint(256, (256, 3, 160, 160), dtype=torch.uint8)
        self.transform = v2.Compose(
            [
                v2.RandomCrop(side),
                v2.RandomHorizontalFlip(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize([0.5] * 3, [0.25] * 3),
            ]
        )

    def __len__(self):
        return args.steps * batch

    def __getitem__(self, index):
        return self.transform(self.images[index % 256]), index % 100


def main():
    loader = DataLoader(Images(), batch_size=batch, shuffle=True)
    model = timm.create_model("resnet18", num_classes=100).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    criterion = torch.nn.CrossEntropyLoss()
    for step, (images, labels) in enumerate(loader, 1):
        optimizer.zero_grad()
        loss = criterion(model(images.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step} loss {loss.item():.4f} clock {time.perf_counter():.6f}")
    torch.save(model.state_dict(), "resnet18.pt")


if __name__ == "__main__":
    main()
