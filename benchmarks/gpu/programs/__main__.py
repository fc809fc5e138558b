"""Times and traces whole programs, as written and with each fix. Usage: python -m programs FOLDER NAME...

Run it in benchmarks/gpu. A NAME is a program, or a set: `convolutional`, `decoders`, `structural` or `unseen`.
`benchmarks/programs.py FOLDER` scores the result.
"""

import json
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Generator, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # importing must not start CUDA, or the process cannot fork

import torch
from torch import profiler

from programs import convolutional, decoders, structural, unseen
from programs.registry import PROGRAMS

SETS = {"convolutional": convolutional, "decoders": decoders, "structural": structural, "unseen": unseen}
AT_ONCE = 12  # processes that warm up side by side; they are timed one at a time
WARM_UP_STEPS, WARM_UP_SECONDS = 5, 240
ROUNDS, SAMPLE_MS = 7, 150  # the processes take turns, so a change in the host's speed falls on all alike
TRACED_STEPS = 3


def timed_ms(steps: int) -> Generator[None, None, float]:
    torch.cuda.synchronize()
    began = time.perf_counter()
    yield from range(steps)
    torch.cuda.synchronize()
    return (time.perf_counter() - began) * 1000 / steps


def measurement(parent: Connection, trace: Path) -> Iterator[None]:
    """Advances once after each step, so that a program can own its loop, as a Lightning trainer does."""
    yield from timed_ms(WARM_UP_STEPS)
    torch.cuda.empty_cache()
    parent.send(None)
    steps = 0
    while parent.recv() == "time":
        steps = steps or max(2, round(SAMPLE_MS / (yield from timed_ms(2))))
        yield from timed_ms(2)  # a loader's workers have run ahead meanwhile
        parent.send({"step_ms": (yield from timed_ms(steps))})
    peak_mb = round(torch.cuda.max_memory_allocated() / 1e6)
    plan = profiler.schedule(wait=0, warmup=1, active=TRACED_STEPS, repeat=1)
    with profiler.profile(schedule=plan, record_shapes=True) as session:
        for index in range(1 + TRACED_STEPS):
            yield
            if index in (0, TRACED_STEPS):
                torch.cuda.synchronize()
            session.step()
    parent.send({"peak_allocated_mb": peak_mb})
    parent.recv()
    session.export_chrome_trace(str(trace))
    os._exit(0)


def run(name: str, variant: str, trace: Path, parent: Connection) -> None:
    torch.manual_seed(0)
    try:
        PROGRAMS[name].run(set(variant.split("+")), measurement(parent, trace).__next__)
    except Exception as error:
        parent.send({"fails": repr(error)[:300]})


def measure(folder: Path, jobs: list[tuple[str, str]]) -> list[dict]:
    context, children = multiprocessing.get_context("fork"), []
    for name, variant in jobs:
        (folder / name).mkdir(parents=True, exist_ok=True)
        ours, theirs = context.Pipe()
        process = context.Process(target=run, args=(name, variant, folder / name / f"{variant}.pt.trace.json", theirs))
        process.start()
        theirs.close()
        children.append((process, ours))
    deadline = time.monotonic() + WARM_UP_SECONDS
    results = [answer(process, pipe, deadline - time.monotonic()) or {"samples": []} for process, pipe in children]
    for request in [*["time"] * ROUNDS, "trace"]:
        for (process, pipe), result in zip(children, results, strict=True):
            if "fails" not in result:
                pipe.send(request)
                result |= answer(process, pipe, 60) or {}
                result["samples"] += [round(result.pop("step_ms"), 3)] if "step_ms" in result else []
    for (_, pipe), result in zip(children, results, strict=True):
        if "fails" not in result:
            pipe.send("write")  # which keeps a core busy, so it comes last
            result["step_ms"] = statistics.median(result["samples"])
    for process, _ in children:
        process.join(60)
        process.kill()
    return results


def answer(process: multiprocessing.Process, pipe: Connection, seconds: float) -> dict | None:
    try:
        result = pipe.recv() if pipe.poll(max(seconds, 0)) else {"fails": "timed out"}
    except EOFError:
        result = {"fails": "crashed"}
    if result and "fails" in result:
        process.kill()
        process.join()
    return result


def main(folder: Path, names: list[str]) -> None:
    modules = {SETS[name].__name__ for name in names if name in SETS}
    chosen = {name: each for name, each in PROGRAMS.items() if name in names or each.module in modules}
    batches: list[list[tuple[str, str]]] = [[]]
    for name, program in chosen.items():
        jobs = [(name, variant) for variant in ("original", *program.variants)]
        if len(batches[-1]) + len(jobs) > AT_ONCE:
            batches.append([])
        batches[-1] += jobs
    results: dict[str, dict] = {name: {} for name in chosen}
    for batch in batches:
        for result, (name, variant) in zip(measure(folder, batch), batch, strict=True):
            results[name][variant] = result
            (folder / name / "measured.json").write_text(json.dumps(results[name], indent=1))
            print(name, variant, result, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
