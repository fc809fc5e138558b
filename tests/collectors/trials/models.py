"""Task files for the tests, and a check of fixes that needs no new process."""

import math
import textwrap

import msgspec
import numpy as np

from kernelscope.trials import comparison
from kernelscope.trials.pool import VariantPool
from kernelscope.trials.scripts import ScriptPool
from kernelscope.trials.timing import StepTimes

SEEDS = [11, 12, 13]
TASK = """\
import math, os, time
import torch
from torch import nn
from torch.nn import functional as F

{top}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
{init}

    def forward(self, x, *rest):
{forward}

def get_init_inputs():
    return []

def get_inputs():
    return [{inputs}]
"""


def write(folder, forward, init="pass", inputs="torch.randn(4, 16)", top=""):
    init, forward = (textwrap.indent(textwrap.dedent(code).strip(), " " * 8) for code in (init, forward))
    (path := folder / "model.py").write_text(TASK.format(top=top, init=init, forward=forward, inputs=inputs))
    return path


def give_times(monkeypatch, **factors):
    """Makes every timing find a step of 1 ms, times the factor of each of its fixes."""

    def time(pool, *contenders, over=()):
        ms = {fixes: math.prod(factors.get(name, 1) for name in fixes) for fixes in (over, *contenders)}
        return StepTimes({fixes: np.full(20, each) for fixes, each in ms.items()})

    for pool in (VariantPool, ScriptPool):
        monkeypatch.setattr(pool, "time", time)


def runner(path, fixes=(), training=False, device="cpu"):
    """Also gives why the fixes do not apply."""
    import torch

    from kernelscope.trials.child.runner import VariantRunner

    torch.compiler.reset()
    made = VariantRunner(path)
    made.open(device, training, None)
    return made, made.apply(list(fixes))[0]


def runs_of(reply):
    answer, blobs = reply
    values = map(np.frombuffer, blobs)
    return [
        [comparison.Sketch(msgspec.convert(each, comparison.SketchHeader), next(values)) for each in run]
        for run in answer["runs"]
    ]


def fault(path, fixes, training=False, sabotage=lambda step: None):
    original, _ = runner(path, (), training)
    model, _ = original.describe_model()
    tolerance, disable_dropout = comparison.tolerance_for(model["types"], fixes), model["is_random"]
    expected, perturbed = runs_of(original.run_steps(SEEDS, disable_dropout, [0, tolerance / comparison.ROUNDINGS]))
    fixed, refusal = runner(path, fixes, training)
    assert refusal is None
    sabotage(fixed._step)
    found = comparison.compare(
        expected, perturbed, *runs_of(fixed.run_steps(SEEDS, disable_dropout, [0])), tolerance
    ).fault
    if disable_dropout and not found:
        return comparison.compare_random(runs_of(original.sample(SEEDS)), runs_of(fixed.sample(SEEDS)), tolerance)
    return found


def operators(step, inputs):
    """The name and arguments of each operator of one step."""
    import torch

    with torch.profiler.profile(record_shapes=True) as profile:
        step.run(*inputs)
    return [(event.name, event.input_shapes, event.concrete_inputs) for event in profile.events()]
