"""Parse the names that profilers give to copies and to the program's own ranges."""

import re
from collections.abc import Iterable

import numpy as np

from kernelscope_analysis.metrics.nesting import Nest
from kernelscope_analysis.profile import ABSENT, Direction, Ints, Mask, RangeKind, Ranges, Strings, Work
from kernelscope_analysis.readers.parsing.columns import Memo

COPY_NAMES: dict[int, str] = {
    Direction.TO_DEVICE: "Memcpy HtoD",
    Direction.TO_HOST: "Memcpy DtoH",
    Direction.ON_DEVICE: "Memcpy DtoD",
    Direction.PEER: "Memcpy PtoP",
    ABSENT: "Memcpy",
}
_DIRECTIONS = {
    Direction.TO_DEVICE: r"h(ost)?(to|2)(d|a)",
    Direction.TO_HOST: r"(d(evice)?|a(rray)?)(to|2)h",
    Direction.ON_DEVICE: r"d(evice)?(to|2)d",
    Direction.PEER: r"p(eer)?(to|2)p",
}
_NAMED_KINDS = {"ProfilerStep#": RangeKind.STEP, "nn.Module: ": RangeKind.MODULE}
# `torch.autograd.profiler.emit_nvtx` writes "aten::mm, seq = 5, op_id = 17, sizes = [[2, 3], [3, 4]]".
_OPERATOR_DETAILS = re.compile(r", (?=(?:seq|op_id|sizes) = )")


def copy_direction(name: str) -> int:
    """Parse a direction from spellings such as HtoD, H2D, Host-to-Device and MEMORY_COPY_HOST_TO_DEVICE."""
    letters = re.sub(r"[-_ ]", "", name.lower())
    return next((direction for direction, pattern in _DIRECTIONS.items() if re.search(pattern, letters)), ABSENT)


def transfer_columns(labels: Iterable[str], strings: Strings) -> dict[str, Ints]:
    """Return the name, work and direction of copies and memsets."""

    def describe(label: str) -> tuple[int, ...]:
        if re.search("memset|fill", label.lower()):
            return strings.code("Memset"), Work.MEMSET, ABSENT
        return strings.code(COPY_NAMES[direction := copy_direction(label)]), Work.COPY, direction

    return _columns(("name", "work", "direction"), map(Memo(describe).__getitem__, labels))


def marker_columns(labels: Iterable[str], strings: Strings) -> dict[str, Ints]:
    """Return the name, kind, inputs and sequence of NVTX or ROCTx ranges."""

    def describe(label: str) -> tuple[int, ...]:
        name, *details = _OPERATOR_DETAILS.split(label)
        if not details:
            kind = next((kind for start, kind in _NAMED_KINDS.items() if name.startswith(start)), RangeKind.ANNOTATION)
            return strings.code(name), kind, ABSENT, ABSENT
        sequence, sizes = re.search(r", seq = (\d{1,15})", label), re.search(r", sizes = (\[[\d\[\], ]*\])", label)
        is_operator = "::" in name or "Backward" in name
        return (
            strings.code(name),
            RangeKind.OPERATOR if is_operator else RangeKind.ANNOTATION,
            strings.code(f"[{sizes[1]},null,null,null]") if sizes else ABSENT,
            int(sequence[1]) if sequence else ABSENT,
        )

    return _columns(("name", "kind", "inputs", "sequence"), map(Memo(describe).__getitem__, labels))


def pytorch_range_kinds(ranges: Ranges, strings: Strings) -> Ints:
    """Classify the ranges that only their names identify: steps, modules, and annotations before 2023."""

    def named(*prefixes: str) -> Mask:
        return np.array([text.startswith(prefixes) for text in strings.texts], bool)[ranges.name]

    kind = np.where(named("nn.Module: "), np.int8(RangeKind.MODULE), ranges.kind.astype(np.int8))
    kind[named("Optimizer.", "enumerate(DataLoader)", "nccl:", "gloo:", "## ")] = RangeKind.ANNOTATION
    kind[named("ProfilerStep#")] = RangeKind.STEP
    return kind


def in_operators(ranges: Ranges) -> Mask:
    """Select the ranges that lie in an operator, and are none themselves."""
    is_operator = ranges.kind == RangeKind.OPERATOR
    return ~is_operator & (Nest(ranges, is_operator).innermost(ranges.thread, ranges.start_ns, ranges.end_ns) != ABSENT)


def _columns(names: tuple[str, ...], rows: Iterable[tuple[int, ...]]) -> dict[str, Ints]:
    return dict(zip(names, np.array(list(rows), np.int64).reshape(-1, len(names)).T, strict=True))
