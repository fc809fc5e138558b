"""Each fix changes the sizes and lifetimes of a step's tensors, or returns None where it does not apply."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.memory.categories import Category
from kernelscope_analysis.memory.history import Operation, Phase
from kernelscope_analysis.memory.replay import Step, Tensors, made_by, weight_sizes
from kernelscope_analysis.memory.usage import Usage
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import ABSENT, Mask

LOSS_CHUNKS = 8
MIN_OUTPUT_SHARE = 0.02  # of a layer's largest tensor. What is smaller, such as a norm's mean, is not its output
SAME_SIZE = 0.03  # logits that are shifted by one token are a little smaller
MAX_SHARDED_STATE = 0.9  # of the parameters' bytes; unsharded state is at least as large as they are


class Program(NamedTuple):
    usage: Usage
    step: Step
    world_size: int
    parameter_dtype: str | None


Fix = Callable[[Program, Tensors], Tensors | None]


def without_leak(program: Program, tensors: Tensors) -> Tensors | None:
    """Keep only what the step itself adds, until the step ends."""
    is_leak = tensors.category == Category.LEAK
    return tensors.take(~is_leak | (tensors.start >= 0)) if is_leak.any() else None


def recomputation(program: Program, tensors: Tensors) -> Tensors | None:
    """Free what each layer saves when the layer ends, but for its output, and make it again for its backward pass."""
    is_on = made_by(program.usage, tensors, Operation.RECOMPUTATION).any()
    if not program.step.is_training or is_on or (tensors.layer == ABSENT).all():
        return None
    start, end, is_made_again = tensors.start.copy(), tensors.end.copy(), np.zeros(len(tensors), bool)
    last = tensors.end.max()
    for rows in groups(np.flatnonzero(tensors.layer != ABSENT), tensors.layer):
        rows = rows[np.argsort(tensors.start[rows], kind="stable")]
        layer_end, backward = tensors.start[rows[-1]] + 1, tensors.backward[rows[0]]
        is_sample = tensors.per_sample[rows] == 1
        outputs = rows[is_sample & (tensors.bytes[rows] >= MIN_OUTPUT_SHARE * tensors.bytes[rows].max())][-1:]
        saved = np.setdiff1d(rows[tensors.end[rows] >= backward], outputs)
        if not len(saved):
            continue
        # A step that failed may never have come back to this layer.
        is_made_again[saved] = (needed := tensors.end[saved].min()) < last
        start[saved] = max(needed - 1, backward)
        # Autocast keeps its copies of the weights until the forward pass ends.
        end[saved] = np.where(tensors.per_sample[saved], layer_end, backward)
        end[outputs] = np.maximum(end[outputs], start[saved[0]])
    again = tensors.replace(start=start, phase=Phase.BACKWARD, layer=ABSENT).take(is_made_again)
    return Tensors.concatenate([tensors.replace(end=end), again])


def logits(program: Program, tensors: Tensors) -> Mask:
    """Select the tensors of the logits' shape, in 16 or 32 bits, outside the layers."""
    loss = made_by(program.usage, tensors, Operation.CROSS_ENTROPY) & (tensors.per_sample == 1)
    ratio = tensors.bytes / max(tensors.bytes[loss].max(initial=0), 1)
    has_shape = np.isclose(ratio[:, None], [0.5, 1, 2], rtol=SAME_SIZE).any(axis=1)
    is_outside = (tensors.per_sample == 1) & (tensors.layer == ABSENT)
    # Logits are far wider than a layer's tensors, and a loss whose input is not has nothing to gain.
    is_wide = tensors.bytes[loss].max(initial=0) > 2 * np.median(tensors.bytes[tensors.per_sample == 1].tolist() or [0])
    return has_shape & is_outside & is_wide


def chunked_loss(program: Program, tensors: Tensors) -> Tensors | None:
    chosen = logits(program, tensors)
    return tensors.scaled(np.where(chosen, 1 / LOSS_CHUNKS, 1)) if chosen.any() and program.step.is_training else None


def smaller_micro_batch(program: Program, tensors: Tensors) -> Tensors | None:
    """Halve the batch. The second half runs beside the first one's gradients, and adds each of its own to them."""
    halved, is_gradient = tensors.at_batch(0.5), (tensors.category == Category.GRADIENTS) & (tensors.start >= 0)
    added = halved.replace(end=halved.start + 1, category=Category.TEMPORARIES).take(is_gradient)
    passes, first = program.usage.steps.passes, program.step.first_event
    # The previous step's gradients may last into this one, and they are the same memory.
    older = tensors.end[(tensors.category == Category.GRADIENTS) & (tensors.start < 0)].max(initial=0)
    since = np.maximum(passes.start[passes.of(tensors.start + first)] - first, older)
    start = np.where(is_gradient, np.minimum(since, tensors.start), tensors.start)
    return Tensors.concatenate([halved.replace(start=start), added])


def mixed_precision(program: Program, tensors: Tensors) -> Tensors | None:
    """Halve the activations, but for those that autocast leaves in FP32, and add its copies of the weights."""
    usage, step = program.usage, program.step
    if step.has_autocast or program.parameter_dtype != "fp32" or not len(weight_sizes(tensors)):
        return None
    factor = np.where(tensors.per_sample, 0.5, 1)
    is_norm, is_matmul = made_by(usage, tensors, Operation.NORM), made_by(usage, tensors, Operation.MATMUL)
    factor[made_by(usage, tensors, Operation.SOFTMAX)] = 1.5  # its output, and a copy for the next matmul
    factor[logits(program, tensors)] = 1
    forward = np.flatnonzero((tensors.phase == Phase.FORWARD) & (tensors.per_sample == 1))
    large = forward[tensors.bytes[forward] >= MIN_OUTPUT_SHARE * np.median(tensors.bytes[forward].tolist() or [0])]
    for at in np.flatnonzero(is_norm[large]):
        # A norm runs in FP32 on the residual stream, and each matmul that reads its output saves a copy of its own.
        readers = int(np.argmin(np.r_[is_matmul[large[at + 1 : at + 5]], False]))
        factor[large[at]] = max(readers / 2, 0.5) if readers else 1
        if at and not is_norm[large[at - 1]] and tensors.bytes[large[at - 1]] == tensors.bytes[large[at]]:
            factor[large[at - 1]] = 1
    # Each weight's copy lasts from the forward pass until its gradient is made.
    gradients = tensors.take((tensors.category == Category.GRADIENTS) & (tensors.start >= 0))
    if len(gradients):
        copies = gradients.replace(start=0, end=gradients.start)
    else:
        copies = tensors.take(tensors.category == Category.PARAMETERS)
    return Tensors.concatenate([tensors.scaled(factor), copies.scaled(0.5).replace(category=Category.ACTIVATIONS)])


def fused_optimizer(program: Program, tensors: Tensors) -> Tensors | None:
    is_temporary = (tensors.phase == Phase.OPTIMIZER) & (tensors.category == Category.TEMPORARIES)
    names = [program.usage.history.sites[code].name or "" for code in np.unique(tensors.site[is_temporary])]
    has_fused_form = any(name.endswith(("_adam", "_adamw", "_sgd")) for name in names) or any(
        f"#{kind}.step" in program.usage.history.optimizer for kind in ("Adam", "AdamW", "SGD")
    )
    return tensors.take(~is_temporary) if has_fused_form and is_temporary.any() else None


def sharded_optimizer(program: Program, tensors: Tensors) -> Tensors | None:
    """Leave each rank its share of the state. Ranks that already have only a shard of the model gain nothing."""
    state, weights = (
        tensors.bytes[tensors.category == each].sum() for each in (Category.OPTIMIZER_STATE, Category.PARAMETERS)
    )
    calls = (str(call) for site in program.usage.history.sites for call in site.calls[:3])
    if program.world_size < 2 or state < MAX_SHARDED_STATE * weights:
        return None
    if not any("DistributedDataParallel" in call or "parallel/distributed.py" in call for call in calls):
        return None
    is_shared = (tensors.category == Category.OPTIMIZER_STATE) | (tensors.phase == Phase.OPTIMIZER)
    return tensors.scaled(np.where(is_shared, 1 / program.world_size, 1))


FIXES: dict[str, Fix] = {
    "leak": without_leak,
    "chunked_loss": chunked_loss,
    "recomputation": recomputation,
    "fused_optimizer": fused_optimizer,
    "sharded_optimizer": sharded_optimizer,
    "mixed_precision": mixed_precision,
    "smaller_micro_batch": smaller_micro_batch,
}
