"""Read the profiles of Triton's Proton: a tree of scopes, with each kernel's totals, and then the devices.

FLOPs and bytes are the author's own figures, summed over all calls. They are on a Triton kernel's node, or on the
scope around a library's kernel.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.profile import ABSENT, Device, KernelSums, Profile
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.parsing.json_stream import closed_prefix
from kernelscope_analysis.readers.parsing.operators import MAX_COUNT, Operator, OperatorRows

FORMAT = "Proton profile"
MAX_BYTES = 256 << 20  # it grows with the program's scopes, and not with its length

_PRECISIONS = {"flops8": "fp8", "flops16": "fp16", "flops32": "fp32", "flops64": "fp64", "flops": "unknown"}


class _Frame(Struct):
    name: str = ""


class _Node(Struct):
    frame: _Frame = msgspec.field(default_factory=_Frame)
    metrics: dict[str, Any] = {}
    children: list["_Node"] = []

    def metric(self, name: str) -> int:
        """Return a metric, or 0. Older versions capitalise their names."""
        value = next((value for key, value in self.metrics.items() if key.lower() == name), 0)
        return round(value) if isinstance(value, int | float) and 0 < value < 2**80 else 0

    @property
    def has_cost(self) -> bool:
        return any(map(self.metric, ("bytes", *_PRECISIONS)))

    @property
    def is_kernel(self) -> bool:
        return 0 < self.metric("count") < 2**48 and self.metric("time (ns)") < 2**56


class _Gpu(Struct):
    arch: str | int = ""
    num_sms: int = 0
    memory_clock_rate: int = 0  # kHz
    bus_width: int = 0  # bits


def recognises(source: Source) -> bool:
    return re.match(rb'\s*\[\s*\{\s*"(children|frame)"\s*:', source.head) is not None and b'"metrics"' in source.head


def read(source: Source) -> list[Profile]:
    profile, operators = Profile(FORMAT, source.name), OperatorRows()
    tree, *rest = _parts(source, profile.warnings)
    rows = [
        (profile.strings.code(name), calls, total_ns, operators.row(operator))
        for name, calls, total_ns, operator in _kernels(msgspec.convert(tree, _Node))
    ]
    profile.sums = KernelSums(**dict(zip(KernelSums.column_names(), zip(*rows, strict=True), strict=False)))
    profile.operators = operators.build(profile.strings)
    for runtime, gpus in msgspec.convert(rest[0] if rest else {}, dict[str, dict[str, _Gpu]]).items():
        profile.devices |= {number: _device(runtime, gpu) for number, gpu in enumerate(gpus.values())}
    return [profile]


def _parts(source: Source, warnings: list[str]) -> list[Any]:
    content = bytearray()
    for chunk in source.chunks():
        content += chunk
        if len(content) > MAX_BYTES:
            raise InputError(f"{source.name} holds over 256 MB, which is the limit for Proton. Record fewer scopes.")
    try:
        try:
            return msgspec.json.decode(content, type=list[Any])
        except msgspec.DecodeError:
            warnings.append(f"{source.name} is cut off. The complete kernels before the cut were read.")
            return msgspec.json.decode(closed_prefix(bytes(content), rb"\}\s*,\s*\{"), type=list[Any])
    except RecursionError as error:
        raise InputError(f"{source.name} nests its scopes too deeply to be read.") from error


def _kernels(root: _Node) -> Iterator[tuple[str, int, int, Operator]]:
    pending: list[tuple[_Node, str, _Node | None]] = [(root, "", None)]
    while pending:
        node, scope, counted = pending.pop()
        if node.is_kernel:
            calls = node.metric("count")
            operator = _operator(node if node.has_cost else counted, calls)._replace(scope=scope)
            yield node.frame.name or "unnamed kernel", calls, node.metric("time (ns)"), operator
        # A scope's figures tell nothing of any one kernel if it has several.
        only = node if len(node.children) == 1 and node.has_cost else None
        inner = scope if node is root else f"{scope}/{node.frame.name}".removeprefix("/")
        pending += [(child, inner, only) for child in node.children]


def _operator(node: _Node | None, calls: int) -> Operator:
    if node is None:
        return Operator()
    flops = {name: node.metric(name) for name in _PRECISIONS}
    main, moved = max(flops, key=flops.__getitem__), node.metric("bytes")
    each = [min(round(total / calls), MAX_COUNT) for total in (sum(flops.values()), moved)]
    return Operator(flops=each[0], bytes=each[1] or ABSENT, precision=_PRECISIONS[main] if flops[main] else "")


def _device(runtime: str, gpu: _Gpu) -> Device:
    processors = gpu.num_sms if 0 < gpu.num_sms < 2**20 else None
    if runtime != "CUDA":
        is_hip = runtime == "HIP"
        return Device(vendor=None if is_hip else "other", architecture=str(gpu.arch) or None, processors=processors)
    gb_s = 2 * gpu.memory_clock_rate * gpu.bus_width // 8 // 10**6  # two transfers a cycle
    bandwidth = gb_s if 0 < gb_s < 10**6 else None
    return Device(architecture=f"sm_{gpu.arch}", processors=processors, bandwidth_gb_s=bandwidth)
