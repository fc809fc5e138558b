"""One rank of a job on the CPU, for benchmarks/ranks.py. Its layers sleep, so that they need no core of their own."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

import kernelscope

RANKS, WIDTH, BATCH = 4, 64, 16
WARMUP, TIMED, TRACED = 2, 8, 4
LAYER_S_PER_SAMPLE = 0.005  # forward; the backward pass takes twice as long
PAUSE_S = 0.5
PIPELINE_SLOWNESS = 4  # a micro-batch must still sleep far longer than a busy machine takes to wake it

Step = Callable[[int], None]


@torch.library.custom_op("planted::work", mutates_args=())
def work(x: torch.Tensor, seconds_per_sample: float) -> torch.Tensor:
    time.sleep(seconds_per_sample * len(x))
    return x.clone()


work.register_fake(lambda x, _: torch.empty_like(x))
work.register_autograd(
    lambda context, gradient: (work(gradient, 2 * context.seconds), None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "seconds", inputs[1]),
)


class Layer(torch.nn.Linear):
    def __init__(self, slowness: float = 1) -> None:
        super().__init__(WIDTH, WIDTH)
        self.seconds = slowness * LAYER_S_PER_SAMPLE

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return work(super().forward(x), self.seconds)


def data_parallel(
    slowness: float = 1, batch: int = BATCH, loading_s: float = 0, pauses: Callable[[int], bool] = lambda _: False
) -> Step:
    layers = torch.nn.Sequential(*(Layer(slowness) for _ in range(3)))
    model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.01)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step(number: int) -> None:
        with torch.profiler.record_function("next_batch"):
            time.sleep(loading_s)
        loss = model(torch.ones(batch, WIDTH)).mean()
        time.sleep(PAUSE_S * pauses(number))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def pipeline(layers: tuple[int, ...], micro_batches: int) -> Step:
    rank = dist.get_rank()
    model = torch.nn.Sequential(*(Layer(PIPELINE_SLOWNESS) for _ in range(layers[rank])))
    stage = PipelineStage(model, rank, RANKS, torch.device("cpu"))
    schedule = Schedule1F1B(stage, micro_batches, loss_fn=torch.nn.functional.mse_loss)
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-4), torch.ones(BATCH, WIDTH)

    def step(_: int) -> None:
        schedule.step(*[batch] * (rank == 0), target=batch if rank == RANKS - 1 else None)
        optimizer.step()
        optimizer.zero_grad()

    return step


def cases(rank: int) -> dict[str, Callable[[], Step]]:
    is_slow = rank == 2
    return {
        "even": data_parallel,
        "host": lambda: data_parallel(pauses=lambda _: is_slow),
        "input": lambda: data_parallel(loading_s=PAUSE_S * is_slow),
        "device": lambda: data_parallel(slowness=1.6 if is_slow else 1),
        "work": lambda: data_parallel(batch=28 if is_slow else 12),
        "moving": lambda: data_parallel(pauses=lambda number: number % RANKS == rank),
        "uneven_stages": lambda: pipeline((2, 2, 6, 2), 4),
        "even_stages": lambda: pipeline((3, 3, 3, 3), 4),
        "more_micro_batches": lambda: pipeline((3, 3, 3, 3), 8),
    }


def main(folder: Path, rank: int, names: list[str]) -> None:
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=RANKS)
    for name in names:
        step = cases(rank)[name]()
        plan: dict[str, Any] = {"warmup": WARMUP, "timed": TIMED, "traced": TRACED}
        numbers = range(WARMUP + TIMED + TRACED + 3)
        for number in kernelscope.profile(numbers, output=folder / name, device="cpu", **plan):
            step(number)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
