"""Make the history of a trace with memory events. Its ranges say which operator and module made each allocation."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from kernelscope_analysis.memory.history import (
    BEFORE,
    Allocations,
    History,
    Operation,
    Phase,
    Site,
    pair,
    rounded,
)
from kernelscope_analysis.metrics.attribution import OPTIMIZER_STEP, Sites, attribute
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.names import module_class, operator_name
from kernelscope_analysis.operators.inputs import Tensor, parse_inputs
from kernelscope_analysis.profile import ABSENT, Calls, Ints, MemorySamples, Profile, RangeKind

_OPERATIONS = {  # by the outermost operator and the innermost module
    Operation.CROSS_ENTROPY: r"cross_entropy|log_softmax|nll_loss",
    Operation.SOFTMAX: r"::softmax",
    Operation.NORM: r"(layer|group|rms)_norm|RMSNorm$",
    Operation.MATMUL: r"::(linear|addmm|conv\w*) ",
    Operation.CACHE: r"::cat ",
}
_FIRST_LAYERS = {"aten::embedding": 1, "aten::convolution": 0, "aten::linear": 0}  # and which argument is the input


def history_of(profile: Profile, device: int) -> History:
    """Return the history of that GPU, in which one allocation stands for all that the trace does not list."""
    rows = np.flatnonzero(profile.memory.device == device)
    samples = profile.memory.take(rows[np.argsort(profile.memory.time_ns[rows], kind="stable")])
    events = np.flatnonzero(samples.address != ABSENT)
    is_free, site = samples.change_bytes[events] < 0, np.zeros(len(events), np.int64)
    weights = {each.dims for each in stored_gradients(profile)}
    sites, site[~is_free] = _sites(profile, samples.take(events[~is_free]), weights)
    seen = pair(events, is_free, samples.address[events], np.abs(samples.change_bytes[events]), site, len(samples))
    unlisted = max(samples.allocated_bytes[-1] - seen.bytes[seen.end == len(samples)].sum(), 0)
    rest = Allocations(start=BEFORE, end=len(samples), bytes=[unlisted], site=0)

    ranges, strings = profile.ranges, profile.strings
    optimizers = ranges.take(where_text(strings, ranges.name, OPTIMIZER_STEP.match))
    return History(
        allocations=Allocations.concatenate([rest, seen]),
        sites=sites,
        time_ns=samples.time_ns,
        allocated=samples.allocated_bytes,
        reserved=samples.reserved_bytes if samples.reserved_bytes.min() >= 0 else None,
        optimizer_steps=np.searchsorted(samples.time_ns, np.sort(optimizers.start_ns)),
        step_marks=np.searchsorted(samples.time_ns, np.sort(ranges.start_ns[ranges.kind == RangeKind.STEP])),
        optimizer=strings[optimizers.name[-1]] if len(optimizers) else "",
    )


def stored_gradients(profile: Profile) -> list[Tensor]:
    """Return a gradient for each parameter and each backward pass."""
    ranges, strings = profile.ranges, profile.strings
    inputs = ranges.inputs[where_text(strings, ranges.name, "torch::autograd::AccumulateGrad".__eq__)]
    return [tensor for code in inputs.tolist() for tensor in parse_inputs(strings[code]).tensors[:1]]


def parameter_dtype(profile: Profile) -> str | None:
    held = Counter[str]()
    for each in stored_gradients(profile):
        held[each.dtype.name] += each.bytes
    return max(held, key=held.__getitem__, default=None)


def parameter_sizes(profile: Profile, passes: int) -> Ints:
    counts = Counter(each.bytes for each in stored_gradients(profile))
    sizes = [size for size, count in counts.items() if size < 2**50 for _ in range(round(count / max(passes, 1)))]
    return rounded(np.array(sizes, np.int64))


def batch_size(profile: Profile) -> int | None:
    """Return the leading dimension of the first layer's input, if that is the same in every marked step."""
    ranges, strings = profile.ranges, profile.strings
    layers = ranges.take(where_text(strings, ranges.name, _FIRST_LAYERS.__contains__))
    layers, found = layers.take(np.argsort(layers.start_ns)), set[int | None]()
    firsts = np.array(np.searchsorted(layers.start_ns, np.r_[0, ranges.start_ns[ranges.kind == RangeKind.STEP]]))
    for row in np.unique(firsts[firsts < len(layers)]):
        inputs, position = parse_inputs(strings[layers.inputs[row]]), _FIRST_LAYERS[strings[layers.name[row]]]
        found.add(inputs[position].dims[0] if inputs.has_tensor(position) and len(inputs[position].dims) > 1 else None)
    return found.pop() if len(found) == 1 else None


def _sites(profile: Profile, made: MemorySamples, weights: set[tuple[int, ...]]) -> tuple[list[Site], Ints]:
    """Return the distinct sites, of which the first is unknown, and each allocation's."""
    if not len(made):
        return [Site()], np.zeros(0, np.int64)
    # An allocation has its place in the model just as a launch has.
    as_calls = replace(profile, calls=Calls(start_ns=made.time_ns, duration_ns=0, thread=made.thread))
    strings, found = profile.strings, attribute(as_calls, np.arange(len(made)))
    operators = found.operators
    outer = operators.column("name", operators.nearest(found.node, operators.parent == ABSENT))
    cast = operators.column("inputs", operators.nearest(found.node, operators.named(strings, "aten::_to_copy".__eq__)))
    phase = np.select(
        [found.in_backward, found.in_optimizer, found.node != ABSENT],
        [Phase.BACKWARD, Phase.OPTIMIZER, Phase.FORWARD],
        Phase.OTHER,
    )
    paths, path = _call_paths(found)
    first, each = distinct(phase, outer, cast, path, found.module, found.source, found.in_recomputation)

    def site(row: int) -> Site:
        name, module = operator_name(strings[outer[row]]), strings[found.module[row]]
        kinds = (kind for kind, mark in _OPERATIONS.items() if re.search(mark, f"{name} {module}"))
        operation = next(kinds, None) if phase[row] == Phase.FORWARD else None
        if found.in_recomputation[row]:
            operation = Operation.RECOMPUTATION
        elif any(tensor.dims in weights for tensor in parse_inputs(strings[cast[row]]).tensors[:1]):
            operation = Operation.WEIGHT_CAST
        source = strings.get(found.source[row])
        return Site(Phase(phase[row]), paths[path[row]], operation, name or None, module or None, source)

    return [Site(), *map(site, first)], each + 1


def _call_paths(found: Sites) -> tuple[list[tuple[Hashable, ...]], Ints]:
    """Return the distinct paths of module calls, and each allocation's.

    A module's position in its parent stands in for a line number. Like a loop, a run of one class has one position.
    """
    modules: Nest = found.modules
    names = modules.column("name", np.arange(len(modules.rows))).tolist()
    latest: dict[int, tuple[str, int]] = {}  # by parent: its last child's class and position
    paths: dict[tuple[Hashable, ...], int] = {(): 0}
    of_node: list[tuple[Hashable, ...]] = []
    for name, parent in zip(names, modules.parent.tolist(), strict=True):
        kind, (last, position) = module_class(found.strings[name]), latest.get(parent, ("", 0))
        latest[parent] = kind, position + (kind != last and parent != ABSENT)
        of_node.append((*(of_node[parent] if parent != ABSENT else ()), latest[parent]))
    codes = np.array([*(paths.setdefault(path, len(paths)) for path in of_node), 0])
    return list(paths), codes[found.module_node]
