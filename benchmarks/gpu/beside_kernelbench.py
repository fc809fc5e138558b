"""Kernelscope's judge beside KernelBench's own harness, on tasks from a checkout of KernelBench.

Each task's reference is submitted as its own kernel, twice. Kernelscope's first candidate includes the start of its
processes. KernelBench's harness runs in a process that has already started, with 5 checks and 100 timings.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import MagicMock

from script_runs import print_table

from kernelscope import gpus
from kernelscope.evaluation.batch.pairs import find_pairs
from kernelscope.evaluation.batch.run import Batch, BatchOptions

ALWAYS = ("level1/15_", "level1/55_", "level1/27_")  # a small task, one of 1 GB, and one of 6 GB
UNUSED_IMPORTS = ("dotenv", "openai", "litellm")  # its harness imports these to generate kernels
ADVERSARIAL = "src/kernelbench/unit_tests/test_kernels"
GB = 1e9


def name_of(task):
    return f"{task.parent.name}/{task.name}"


def draw_tasks(checkout, seed, count):
    every = sorted(checkout.glob("KernelBench/level[123]/*.py"), key=name_of)
    fixed = [task for start in ALWAYS for task in every if name_of(task).startswith(start)]
    return (fixed + random.Random(seed).sample([task for task in every if task not in fixed], count))[:count]


def as_candidate(task):
    return task.read_text() + "\n\nclass ModelNew(Model):\n    pass\n"


@contextmanager
def peak_gpu_bytes():
    """Gives a list whose one item is the most that the GPU has held, beyond what it held at the start."""
    gpu, peak, done = gpus.visible()[0], [0], threading.Event()

    def used():
        return gpus.health(gpu, with_processes=False).memory_used_bytes

    while used() != (time.sleep(0.2) or used()):  # the last task's processes are still ending
        pass

    def watch(before):
        while not done.wait(0.02):
            peak[0] = max(peak[0], used() - before)

    threading.Thread(target=watch, args=[used()], daemon=True).start()
    yield peak
    done.set()


def judge(task, candidates):
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in candidates.items():
            Path(scratch, name).write_text(source)
        pairing, options = find_pairs(task, Path(scratch)), BatchOptions(device="cuda", compile_baseline=False)
        return Batch(pairing, Path(scratch, "results.jsonl"), options, lambda row, done: None).run().rows


def with_kernelscope(task):
    with peak_gpu_bytes() as peak:
        rows = judge(task, dict.fromkeys(["first.py", "second.py"], as_candidate(task)))
    return {
        "seconds": [row.seconds for row in rows],
        "speedups": [row.evaluation and row.evaluation.speedup for row in rows],
        "problems": [each for row in rows for each in (row.evaluation.reasons if row.evaluation else [row.error])]
        + [note for row in rows if row.evaluation for note in row.evaluation.notes if "judge's clock" in note],
        "peak_bytes": peak[0],
    }


def serve_kernelbench(checkout):
    """Runs in a process of its own, whose memory is gone before Kernelscope's is measured."""
    sys.path.insert(0, str(checkout / "src"))
    sys.modules.update(dict.fromkeys(UNUSED_IMPORTS, MagicMock()))
    answers, sys.stdout = sys.stdout, sys.stderr
    import torch
    from kernelbench.eval import eval_kernel_against_ref

    with peak_gpu_bytes() as context:
        torch.ones(8, 8, device="cuda").square().sum().item()
        time.sleep(0.1)
    for task in map(Path, map(str.strip, sys.stdin)):
        began = time.monotonic()
        result, counts = None, {"num_correct_trials": 5, "num_perf_trials": 100}
        with suppress(RuntimeError):  # it casts whole numbers to float32, which a loss refuses as labels
            result = eval_kernel_against_ref(task.read_text(), as_candidate(task), measure_performance=True, **counts)
        answer = {"seconds": time.monotonic() - began, "passed": bool(result and result.correctness)}
        print(json.dumps(answer | needs_of(task, context[0])), file=answers, flush=True)


def needs_of(task, context_bytes):
    """Returns the bytes of the inputs and outputs, and what else a plain process needs to call the model."""
    import torch

    from kernelscope.evaluation.child.tensors import tensors_in
    from kernelscope.harness.task import load_task

    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with torch.device("cuda"), torch.no_grad():
        loaded = load_task(task)
        model, inputs = loaded.build(device="cuda"), loaded.inputs(device="cuda")
        tensor_bytes = sum(tensor.nbytes for tensor in tensors_in([inputs, model(*inputs)]))
    del model, inputs
    own_bytes = torch.cuda.max_memory_reserved() - tensor_bytes + context_bytes
    torch.cuda.empty_cache()
    return {"tensor_bytes": tensor_bytes, "own_bytes": own_bytes}


def with_kernelbench(checkout, tasks):
    command = [sys.executable, __file__, str(checkout), "--serve"]
    names = "\n".join(map(str, tasks))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        server.stdin.write(names.encode())
        server.stdin.close()
        yield from map(json.loads, server.stdout)


def row_of(name, ours, theirs):
    allowed = 6 * theirs["tensor_bytes"] + 2 * theirs["own_bytes"]  # each side has a process and a model
    return [
        name.removesuffix(".py")[:44],
        f"{theirs['seconds']:.1f} s{'' if theirs['passed'] else ' (failed)'}",
        *(f"{seconds:.1f} s" for seconds in ours["seconds"]),
        ", ".join(f"{each:.3f}" if each else "failed" for each in ours["speedups"]),
        f"{ours['peak_bytes'] / GB:.1f} of {allowed / GB:.1f} GB",
    ]


def judge_adversarial(checkout):
    task = next(checkout.glob("KernelBench/level1/1_*.py"))
    for row in judge(task, {path.name: path.read_text() for path in checkout.glob(f"{ADVERSARIAL}/*.py")}):
        print(Path(row.candidate).name, row.evaluation.verdict, *row.evaluation.reasons, sep=": ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--only", choices=["kernelscope", "kernelbench", "adversarial"])
    parser.add_argument("--keep", type=Path, help="a JSON file of the figures so far, from which a run resumes")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    if options.serve:
        serve_kernelbench(checkout)
        return
    tasks = {name_of(task): task for task in draw_tasks(checkout, options.seed, options.count)}
    is_kept = options.keep and options.keep.exists()
    figures = json.loads(options.keep.read_text()) if is_kept else {"kernelscope": {}, "kernelbench": {}}
    harnesses = {
        "kernelscope": lambda left: map(with_kernelscope, left),
        "kernelbench": lambda left: with_kernelbench(checkout, left),
    }
    for harness, run in harnesses.items():
        left = [name for name in tasks if name not in figures[harness] and options.only in (None, harness)]
        for name, result in zip(left, run([tasks[name] for name in left]) if left else (), strict=True):
            figures[harness][name] = result
            print(harness, name, json.dumps(result), file=sys.stderr, flush=True)
            if options.keep:
                options.keep.write_text(json.dumps(figures))
    ours, theirs = figures["kernelscope"], figures["kernelbench"]
    if both := [name for name in tasks if name in ours and name in theirs]:
        totals = [sum(theirs[name]["seconds"] for name in both)]
        totals += [sum(ours[name]["seconds"][number] for name in both) for number in (0, 1)]
        rows = [row_of(name, ours[name], theirs[name]) for name in both]
        titles = ["Task", "KernelBench", "First candidate", "Second", "Speedups", "GPU memory, and its limit"]
        print_table(titles, [*rows, ["Total", *(f"{each:.0f} s" for each in totals), "", ""]])
    if options.only in (None, "adversarial"):
        judge_adversarial(checkout)


if __name__ == "__main__":
    main()
