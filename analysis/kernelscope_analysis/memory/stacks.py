"""Tell from a Python stack which phase, module and source line made an allocation."""

import re
from collections.abc import Sequence
from functools import lru_cache

from kernelscope_analysis.memory.history import Operation, Phase, Site
from kernelscope_analysis.metrics.attribution import MODULE_LEVELS
from kernelscope_analysis.snapshot import Frame

# A thread that Python started has one of these outermost. The autograd engine's threads have no frames of their own.
_THREAD_STARTS = {"<module>", "_run_module_as_main", "_bootstrap"}
_LIBRARY = re.compile(
    r"(^|/)(torch|triton|torchinductor_[^/]*|kernelscope/(harness|collection))/"
    r"|(^|/)(contextlib|threading|runpy)\.py$|^<frozen"
)
_INSTALLED = re.compile(r"^.*/(site|dist)-packages/")
_MODULE_CALL = "_call_impl"

# These match "file:function". The innermost frame that matches decides, since an optimizer may call the model.
_PHASES = {
    Phase.BACKWARD: r"torch/autograd/\w+\.py:(backward|grad|_engine_run_backward)$|checkpoint\.py:unpack_hook$",
    Phase.LOADING: r"torch/nn/modules/\w+\.py:(__init__|_apply)$|:from_pretrained$|/core_model_loading\.py:",
    Phase.FORWARD: rf":{_MODULE_CALL}$|:\w*closure$|torch/_dynamo/eval_frame\.py:",
    Phase.OPTIMIZER: r"(^\w[\w/]*|/torch)/optim(izers?)?/[\w/]+\.py:(?!__init__)",
}
_OPERATIONS = {
    Operation.OPTIMIZER_STATE: r":(_init_group|_process_value_according_to_param_policy)$",
    Operation.CROSS_ENTROPY: r":(cross_entropy|log_softmax|nll_loss)$",
    Operation.SOFTMAX: r":softmax$",
    Operation.NORM: r":(layer_norm|group_norm|rms_norm)$|RMSNorm\.forward$",
    Operation.MATMUL: r"torch/nn/modules/(linear|conv)\.py:|/pytorch_utils\.py:(Conv1D\.)?forward$",
    Operation.CACHE: r"transformers/(cache_utils\.py|generation/)|kv_cache",
}


def sites_of(stacks: Sequence[tuple[Frame, ...]]) -> list[Site]:
    """Return a site for each stack, and last the site of the backward pass, whose allocations have no frames."""
    has_thread_starts = any(stack and stack[0].function in _THREAD_STARTS for stack in stacks)
    return [*(_site(stack, has_thread_starts) for stack in stacks), Site(Phase.BACKWARD)]


def _site(stack: tuple[Frame, ...], has_thread_starts: bool) -> Site:
    if not stack:
        return Site()
    stack = tuple(frame._replace(file=_INSTALLED.sub("", frame.file.replace("\\", "/"))) for frame in stack)
    places = [f"{frame.file}:{frame.function}" for frame in reversed(stack)]
    phases = [phase for place in places for phase in _phases_at(place)]
    phase = phases[0] if phases else Phase.OTHER
    operations = (kind for place in places[:3] for kind, mark in _OPERATIONS.items() if re.search(mark, place))
    operation = next(operations, None)
    if Phase.BACKWARD in phases or (has_thread_starts and stack[0].function not in _THREAD_STARTS):
        is_again = any("/checkpoint.py:" in place for place in places)
        phase, operation = Phase.BACKWARD, Operation.RECOMPUTATION if is_again else None
    elif Phase.OPTIMIZER in phases and any("torch/_dynamo/" in place for place in places[:8]):
        phase = Phase.OPTIMIZER
    elif phase == Phase.OTHER and operation == Operation.CROSS_ENTROPY:
        phase = Phase.FORWARD
    entry = next((at for at, frame in enumerate(stack) if frame.function == _MODULE_CALL), len(stack))
    own = next((frame for frame in reversed(stack) if not _LIBRARY.search(frame.file)), stack[-1])
    return Site(
        phase=phase,
        calls=tuple(frame for frame in stack[entry:] if not frame.file.endswith("nn/modules/module.py")),
        operation=operation,
        name=stack[-1].function,
        module=_module(stack) if phase == Phase.FORWARD or operation == Operation.RECOMPUTATION else None,
        source=f"{own.file}({own.line}): {own.function}",
    )


@lru_cache(maxsize=1 << 14)
def _phases_at(place: str) -> list[Phase]:
    return [phase for phase, mark in _PHASES.items() if re.search(mark, place)]


def _module(stack: tuple[Frame, ...]) -> str | None:
    """Name the modules by class where the recorder noted those. PyTorch itself records only their files."""
    forwards = [frame for frame in stack if frame.function.rpartition(".")[2] == "forward"]
    names = [frame.function.rpartition(".")[0] or frame.file.rpartition("/")[2] for frame in forwards]
    return " › ".join(list(dict.fromkeys(names))[-MODULE_LEVELS:]) or None
