"""Model the operators that stream through memory. Their FLOPs are conventions, far too few to be the limit."""

import math
import re
from functools import partial
from itertools import zip_longest

from kernelscope_analysis.operators.cost import Cost, Model
from kernelscope_analysis.operators.inputs import Inputs

TABLE_FACTOR = 2  # a cast doubles a tensor's size at most, so a larger one is a table

_INDEXING = re.compile(r"embedding|index|gather|scatter")


def pointwise(inputs: Inputs, in_place: bool = False, result_size: int | None = None) -> Cost:
    # A tensor of no dimensions is a scalar, which does not widen the result.
    tensors = [tensor for tensor in inputs.tensors if tensor.dims] or [inputs[0]]
    axes = zip_longest(*(reversed(tensor.dims) for tensor in tensors), fillvalue=1)
    elements = math.prod(map(max, axes))
    widest = max((tensor.dtype for tensor in tensors), key=lambda dtype: (dtype.is_float, dtype.size))
    dtype = tensors[0].dtype if in_place else widest
    read = sum(tensor.bytes for tensor in tensors)
    return Cost("elementwise", elements, read, elements * (result_size or dtype.size), dtype)


def unary(inputs: Inputs, kind: str = "elementwise", flops: int = 1, reads: int = 1, extra_size: int = 0) -> Cost:
    """Model an operator that reads `reads` tensors as large as its first input, and writes one."""
    x = inputs[0]
    full = x.elements * x.dtype.size
    return Cost(kind, flops * x.elements, x.bytes + (reads - 1) * full, full + extra_size * x.elements, x.dtype)


def fill(inputs: Inputs) -> Cost:
    return Cost("elementwise", 0, 0, inputs[0].bytes, inputs[0].dtype)


def copy(inputs: Inputs) -> Cost:
    return Cost("layout", 0, inputs[1].bytes, inputs[0].bytes, inputs[0].dtype)


def reduction(inputs: Inputs, axes_at: int = 1) -> Cost:
    x = inputs[0]
    try:
        axes = inputs.value(axes_at)
        reduced = math.prod(x.dims[axis] for axis in (axes if isinstance(axes, list) else [axes])) if axes != [] else 0
    except (LookupError, TypeError):
        reduced = 0
    return Cost("reduction", x.elements, x.bytes, (x.elements // reduced if reduced else 1) * x.dtype.size, x.dtype)


def is_training(batch_norm_inputs: Inputs) -> bool:
    try:
        return batch_norm_inputs.value(5) is True
    except LookupError:
        return True


def batch_norm(inputs: Inputs) -> Cost:
    """Model batch norm. In training, the statistics need a pass of their own."""
    return unary(inputs, "norm", flops=8, reads=1 + is_training(inputs))


def likelihood(inputs: Inputs, scores_at: int = 0) -> Cost:
    """Model NLL loss, which reads one score per row. The backward pass's zeroing is an operator of its own."""
    scores, targets = inputs[scores_at], inputs[scores_at + 1]
    picked = targets.elements * scores.dtype.size
    return Cost("loss", targets.elements, targets.bytes + picked, picked * scores_at, scores.dtype)


def pooling(inputs: Inputs, index_size: int = 0) -> Cost:
    x, stride = inputs[0], inputs.value(2) or inputs.value(1)
    outputs = x.elements / (stride[0] * stride[-1])
    return Cost("pooling", x.elements, x.bytes, outputs * (x.dtype.size + index_size), x.dtype)


def pooling_backward(inputs: Inputs) -> Cost:
    gradient, x = inputs[0], inputs[1]
    indices = sum(tensor.bytes for tensor in inputs.tensors[2:])
    return Cost("pooling", x.elements, gradient.bytes + indices, x.bytes, x.dtype)


def generated(inputs: Inputs, name: str) -> Cost:
    """Model an Inductor kernel. Its outputs are arguments too, so each tensor is touched at least once."""
    largest = max(inputs.tensors, key=lambda tensor: tensor.bytes)
    others = [tensor for tensor in inputs.tensors if tensor.dims != largest.dims]
    has_indices = _INDEXING.search(name) and any(tensor.dtype.name in ("int32", "int64") for tensor in others)
    if has_indices and largest.bytes > TABLE_FACTOR * max(tensor.bytes for tensor in others):
        raise LookupError("how much of the table or cache the indices pick")
    moved = sum(tensor.bytes for tensor in inputs.tensors)
    return Cost("elementwise", largest.elements, moved, 0, largest.dtype, is_upper_bound=True)


_UNARY = """abs neg sqrt rsqrt exp expm1 log log1p log2 sin cos tanh erf sigmoid reciprocal sign floor ceil round relu
gelu silu mish elu leaky_relu hardtanh hardswish hardsigmoid softplus threshold clamp clamp_min clamp_max nan_to_num
tril triu bitwise_not logical_not"""
_BROADCAST = """add sub rsub mul div pow lerp addcmul addcdiv maximum minimum where masked_fill remainder floor_divide
bitwise_and bitwise_or"""
_COMPARISONS = "eq ne lt le gt ge isnan isinf logical_and logical_or"
_GRADIENTS = """threshold_backward gelu_backward silu_backward tanh_backward sigmoid_backward elu_backward mish_backward
leaky_relu_backward hardtanh_backward hardswish_backward hardsigmoid_backward softplus_backward"""
_REDUCTIONS = "sum mean amax amin max min argmax argmin prod var std var_mean any all logsumexp"
_BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm")
_NORMS = ("native_layer_norm", "native_group_norm", "_fused_rms_norm")
POINTWISE = frozenset(f"{_UNARY} {_BROADCAST} {_COMPARISONS} {_GRADIENTS}".split())

MODELS: dict[str, Model] = {
    **{name + suffix: unary for name in _UNARY.split() for suffix in ("", "_")},
    **dict.fromkeys(_BROADCAST.split(), pointwise),
    **{f"{name}_": partial(pointwise, in_place=True) for name in _BROADCAST.split()},
    **dict.fromkeys(_COMPARISONS.split(), partial(pointwise, result_size=1)),
    **dict.fromkeys(_GRADIENTS.split(), partial(unary, reads=2)),
    **dict.fromkeys(_REDUCTIONS.split(), reduction),
    **dict.fromkeys(("fill_", "normal_", "uniform_", "bernoulli_"), fill),
    **dict.fromkeys(_NORMS, partial(unary, kind="norm", flops=8)),
    **{f"{name}_backward": partial(unary, kind="norm", flops=16, reads=2) for name in _NORMS},
    **dict.fromkeys(_BATCH_NORMS, batch_norm),
    **{f"{name}_backward": partial(unary, kind="norm", flops=16, reads=4) for name in _BATCH_NORMS},
    **dict.fromkeys(("_softmax", "_log_softmax"), partial(unary, kind="softmax", flops=5)),
    **{
        f"{name}_backward_data": partial(unary, kind="softmax", flops=4, reads=2)
        for name in ("_softmax", "_log_softmax")
    },
    "copy_": copy,
    "linalg_vector_norm": partial(reduction, axes_at=2),
    "native_dropout": partial(unary, extra_size=1),
    "native_dropout_backward": pointwise,
    "nll_loss_forward": likelihood,
    "nll_loss_backward": partial(likelihood, scores_at=1),
    "mse_loss": partial(unary, kind="loss", flops=2, reads=2),
    "max_pool2d_with_indices": partial(pooling, index_size=8),
    "avg_pool2d": pooling,
    **dict.fromkeys(("max_pool2d_with_indices_backward", "avg_pool2d_backward"), pooling_backward),
}
