"""A plain training loop whose DataLoader is slow, as it waits for I/O or as it computes."""

import argparse
import os
import time

import torch
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("work", choices=["waits", "computes"])
parser.add_argument("--batch-ms", type=float, default=60)
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--cores", type=int, default=1)
parser.add_argument("--threads", type=int, default=1)
args = parser.parse_args()
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
torch.set_num_threads(args.threads)
device, width = ("cuda", 4096) if torch.cuda.is_available() else ("cpu", 512)
BATCH = 256


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if args.work == "waits":
            time.sleep(args.batch_ms / 1000)
        else:
            until = time.thread_time() + args.batch_ms / 1000
            while time.thread_time() < until:
                pass
        return torch.rand(BATCH, 16)


model = nn.Sequential(nn.Linear(16, width), *(nn.Linear(width, width) for _ in range(4))).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
loader = torch.utils.data.DataLoader(Batches(), batch_size=None, num_workers=args.workers)
# Workers deliver in bursts, so the clock is read after whole rounds of them.
steps_per_line = args.workers * max(16 // args.workers, 1) if args.workers else 16
for step, batch in enumerate(loader, 1):
    loss = model(batch.to(device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % steps_per_line == 0:
        print(f"step {step} loss {loss.item():.4f} clock {time.perf_counter():.6f}")
