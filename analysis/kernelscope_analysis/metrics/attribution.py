"""Tie GPU work to the operator, module, annotation and source line that launched it."""

import re
from dataclasses import dataclass, replace

import numpy as np

from kernelscope_analysis.metrics.grouping import distinct, groups
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.metrics.recomputation import recomputed_launches
from kernelscope_analysis.names import module_class, operator_name
from kernelscope_analysis.operators.inputs import Tensor, parse_inputs
from kernelscope_analysis.operators.resizing import resized
from kernelscope_analysis.profile import ABSENT, Ints, Mask, Profile, RangeKind, Strings, mapped
from kernelscope_analysis.report import Caller

MODULE_LEVELS = 3

OPTIMIZER_STEP = re.compile(r"Optimizer\.step#")
_BACKWARD = re.compile(r"^autograd::engine::|Backward\d*$")
_LIBRARY_FRAME = re.compile(r"^<|(^|[/\\])(torch|triton)[/\\]|(^|[/\\])(contextlib|threading|runpy)\.py")

Place = tuple[Ints, Ints, Ints]  # thread, start and end on the host


@dataclass
class Sites:
    """This says where in the model each launch was made. Text columns hold codes into `strings`, or ABSENT."""

    strings: Strings
    operators: Nest
    node: Ints  # in `operators`: the innermost operator that the host ran, which for a graph is around its launch
    operator_node: Ints  # likewise, the one whose work it is: see metrics/graphs
    operator: Ints
    inputs: Ints
    forward: Ints  # the forward operator of backward work
    module: Ints
    annotation: Ints
    source: Ints
    modules: Nest
    module_node: Ints  # in `modules`
    forward_ns: Ints  # when the host was at this work's place in the forward pass
    in_backward: Mask
    in_recomputation: Mask  # forward work that the backward pass runs again
    in_optimizer: Mask
    is_captured: Mask  # a graph's kernel whose operator is that of the graph's capture
    is_inferred: Mask  # a graph's kernel whose operator or shapes are inferred
    tokens: Ints  # where its operator was recorded with another number of tokens: its own, or UNKNOWN_TOKENS

    def take(self, rows: Ints) -> "Sites":
        columns = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: column[rows] for name, column in columns.items()})  # type: ignore[arg-type]

    def inputs_of(self, nodes: Ints) -> Ints:
        """Return the arguments of an operator for each row, with that row's number of tokens."""
        inputs, rows = self.operators.column("inputs", nodes), np.flatnonzero(self.tokens != ABSENT)
        names = self.operators.column("name", nodes[rows])
        first, each = distinct(names, inputs[rows], self.tokens[rows])
        text = self.strings
        found = [resized(text[names[at]], text[inputs[rows[at]]], int(self.tokens[rows[at]])) for at in first]
        inputs[rows] = np.array([text.code(own) if own else ABSENT for own in found], np.int64)[each]
        return inputs

    def shapes_of(self, nodes: Ints) -> Ints:
        return _shapes_only(self.strings, self.inputs_of(nodes))

    def shapes(self, row: int) -> str | None:
        return str(parse_inputs(self.strings[self.inputs[row]])) or None

    def tensors(self, row: int) -> list[Tensor]:
        return parse_inputs(self.strings[self.inputs[row]]).tensors

    def callers(self, rows: Ints, weights: Ints, most: int = 8) -> list[Caller]:
        """Return the places that launched these rows, by their share of the weights."""
        clues = np.stack([column[rows] for column in (self.operator, self.module, self.annotation, self.source)])
        known = rows[(clues != ABSENT).any(axis=0)]
        columns = (self.operator, self.inputs, self.forward, self.module, self.annotation, self.source)
        places = groups(known, *columns, self.is_inferred)
        total, text = weights[rows].sum() or 1, self.strings.get
        return [
            Caller(
                operator=operator_name(text(self.operator[place[0]]) or "") or None,
                shapes=self.shapes(place[0]),
                forward_operator=text(self.forward[place[0]]),
                module=text(self.module[place[0]]),
                annotation=text(self.annotation[place[0]]),
                source=text(self.source[place[0]]),
                calls=len(place),
                share=float(weights[place].sum() / total),
                is_inferred=bool(self.is_inferred[place[0]]),
            )
            for place in sorted(places, key=lambda place: -weights[place].sum())[:most]
        ]


def attribute(profile: Profile, call_rows: Ints, operators: Nest | None = None) -> Sites:
    ranges, strings = profile.ranges, profile.strings
    operators = operators or Nest(ranges, ranges.kind == RangeKind.OPERATOR)
    launch = place_of_calls(profile, call_rows)
    node = operators.innermost(*launch)

    is_backward = operators.named(strings, _BACKWARD.search)
    backward = operators.nearest(node, is_backward)
    # Only an operator that runs with gradients enabled carries a sequence number.
    with_grad = np.flatnonzero((operators.column("sequence", np.arange(len(operators.rows))) != ABSENT) & ~is_backward)
    is_nested = operators.nearest(with_grad, is_backward) != ABSENT
    forward = _forward_nodes(operators, backward, with_grad[~is_nested])
    # Backward work runs on a thread with no Python frames, so it takes its forward operator's place in the model.
    forward_start, linked = operators.column("start_ns", forward), forward != ABSENT
    place = (
        np.where(linked, operators.column("thread", forward), launch[0]),
        np.where(linked, forward_start, launch[1]),
        np.where(linked, forward_start + 1, launch[2]),
    )
    forward_end = np.where(linked, forward_start + operators.column("duration_ns", forward), launch[1])
    original = recomputed_launches(operators, node, backward, with_grad[is_nested], launch[1], forward_end)
    in_recomputation = original != ABSENT
    for column in place:
        column[in_recomputation] = column[original[in_recomputation]]
    forward[in_recomputation] = ABSENT
    modules = Nest(ranges, ranges.kind == RangeKind.MODULE)
    module_node = modules.innermost(*place)

    annotations = Nest(ranges, ranges.kind == RangeKind.ANNOTATION)
    annotation = annotations.innermost(*launch)
    optimizer = annotations.nearest(annotation, annotations.named(strings, OPTIMIZER_STEP.match))
    # An optimizer may be given a closure, as Lightning's is. Its own work begins after that backward pass.
    gradients = np.sort(operators.column("start_ns", np.flatnonzero(is_backward)))
    step_end = annotations.column("start_ns", optimizer) + annotations.column("duration_ns", optimizer)
    in_closure = np.searchsorted(gradients, step_end) > np.searchsorted(gradients, launch[1])
    return Sites(
        strings=strings,
        operators=operators,
        node=node,
        operator_node=node,
        operator=operators.column("name", node),
        inputs=_shapes_only(strings, operators.column("inputs", node)),
        forward=operators.column("name", forward),
        module=_module_paths(strings, modules, module_node),
        annotation=annotations.column("name", annotation),
        source=_sources(profile, place, operators.column("stack", np.where(linked, forward, node))),
        modules=modules,
        module_node=module_node,
        forward_ns=place[1],
        in_backward=backward != ABSENT,
        in_recomputation=in_recomputation,
        in_optimizer=(optimizer != ABSENT) & ~in_closure & (backward == ABSENT),
        is_captured=np.zeros(len(node), bool),
        is_inferred=np.zeros(len(node), bool),
        tokens=np.broadcast_to(ABSENT, len(node)),
    )


def place_of_calls(profile: Profile, rows: Ints) -> Place:
    """Return each call's thread and midpoint. In traces of whole microseconds, its ends may miss its operator."""
    calls, thread, middle = profile.calls, np.full(len(rows), ABSENT), np.zeros(len(rows), np.int64)
    known = rows != ABSENT
    thread[known] = calls.thread[rows[known]]
    middle[known] = calls.start_ns[rows[known]] + calls.duration_ns[rows[known]] // 2
    return thread, middle, middle


def _forward_nodes(operators: Nest, backward: Ints, candidates: Ints) -> Ints:
    """Return each backward node's forward operator, which is the last to carry its sequence number."""
    if not len(candidates):
        return np.full(len(backward), ABSENT)
    sequence, wanted = operators.column("sequence", candidates), operators.column("sequence", backward)
    order = np.argsort(sequence, kind="stable")
    found = order[np.searchsorted(sequence, wanted, side="right", sorter=order) - 1]
    return np.where(sequence[found] == wanted, candidates[found], ABSENT)


def _shapes_only(strings: Strings, inputs: Ints) -> Ints:
    """Give all inputs of equal shapes one code, so that a changing scalar does not split a group."""
    first: dict[str, int] = {}
    return mapped(inputs, lambda code: first.setdefault(str(parse_inputs(strings[code])), code))


def _module_paths(strings: Strings, modules: Nest, nodes: Ints) -> Ints:
    """Return each node's module classes from outer to inner, such as "Block › Linear"."""
    levels = list[Ints]()
    for _ in range(MODULE_LEVELS):
        levels.insert(0, modules.column("name", nodes))
        nodes = np.append(modules.parent, ABSENT)[nodes]
    first, each = distinct(*levels)

    def path(row: int) -> int:
        names = [module_class(strings[level[row]]) for level in levels if level[row] != ABSENT]
        return strings.code(" › ".join(names)) if names else ABSENT

    return np.array([path(row) for row in first], np.int64)[each]


def _sources(profile: Profile, place: Place, stacks: Ints) -> Ints:
    """Return the innermost frame that is not PyTorch's own."""
    ranges, strings = profile.ranges, profile.strings
    is_frame = ranges.kind == RangeKind.FRAME
    if is_frame.any():
        frames = Nest(ranges, is_frame & ~where_text(strings, ranges.name, _LIBRARY_FRAME.search))
        return frames.column("name", frames.innermost(*place))

    def own_frame(stack: str) -> int:
        frame = next((frame for frame in stack.split(";") if frame and not _LIBRARY_FRAME.search(frame)), None)
        return strings.code(frame) if frame else ABSENT

    return mapped(stacks, lambda code: own_frame(strings[code]))
