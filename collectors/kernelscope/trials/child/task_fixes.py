"""Applies fixes to a task's step, and measures a script of Optimize's again."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from kernelscope.harness.task import load_task
from kernelscope.trials import fixes
from kernelscope.trials.fixes.step import Step


def lines_for(names: Sequence[str], step: Step, inputs: list[Any]) -> list[str]:
    context, lines = fixes.Context(step.device, tuple(names), is_task=True), []
    for fix in map(fixes.load, names):
        lines += fix.for_task(step, inputs) if hasattr(fix, "for_task") else fix.for_model(step.model, context)
    return list(dict.fromkeys(lines))


def measure_again(apply: Callable[..., None], model: Path, device: str, training: bool) -> None:
    """Prints the step's time without and with `apply`. A path on the command line replaces `model`."""
    task = load_task(sys.argv[1] if sys.argv[1:] else model)
    step, inputs = Step(task.build(device=device), device, training), task.inputs(device=device)
    before = _step_ms(step, inputs)
    step = Step(task.build(device=device), device, training)
    apply(step.model, step, inputs)
    after = _step_ms(step, inputs)
    print(f"{before:.4g} ms a step before, {after:.4g} ms after: {before / after:.2f}x")


def _step_ms(step: Step, inputs: list[Any]) -> float:
    laps = []
    for _ in range(8):
        began = time.perf_counter()
        for _ in range(5):
            step.run(*inputs)
        getattr(torch, step.device).synchronize()
        laps.append((time.perf_counter() - began) * 1000 / 5)
    return statistics.median(laps[1:])
