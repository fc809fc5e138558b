"""Give hotspots without a timeline their scopes and their roofline, where a summary states its operators."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelscope_analysis.metrics.stated import stated_costs
from kernelscope_analysis.operators.cost import Cost
from kernelscope_analysis.profile import ABSENT, Profile
from kernelscope_analysis.report import Caller, Hardware, Hotspot, RooflinePoint

MAX_CALLERS = 8


class _Use(NamedTuple):
    """These are a kernel's totals in one scope."""

    total_ns: int
    calls: int
    scope: str | None
    cost: Cost | None


def describe_summed(hotspots: Sequence[Hotspot], profiles: Sequence[Profile], hardware: Hardware) -> None:
    uses: dict[str, list[_Use]] = defaultdict(list)
    for profile in profiles:
        sums, strings, costs = (
            profile.sums.take(profile.sums.operator != ABSENT),
            profile.strings,
            stated_costs(profile),
        )
        for name, total_ns, calls, row in np.c_[sums.name, sums.total_ns, sums.calls, sums.operator].tolist():
            uses[strings[name]].append(_Use(total_ns, calls, strings.get(profile.operators.scope[row]), costs[row]))
    for spot in hotspots:
        if spot.total_ns and (own := sorted(uses[spot.name], key=lambda use: -use.total_ns)):
            spot.roof = _point(own, spot.total_ns, hardware)
            spot.callers = [_caller(use, spot.total_ns) for use in own if use.scope][:MAX_CALLERS]


def _caller(use: _Use, total_ns: int) -> Caller:
    unknown: dict[str, Any] = dict.fromkeys(("operator", "shapes", "forward_operator", "module", "source"))
    return Caller(**unknown, annotation=use.scope, calls=use.calls, share=use.total_ns / total_ns)


def _precision(use: _Use, cost: Cost, hardware: Hardware) -> str:
    """Return the stated precision. FP32 work that passes its peak must have run in TF32."""
    fp32 = hardware.tflops.get("fp32")
    is_beyond = fp32 and use.calls * cost.flops > fp32.datasheet * 1e3 * use.total_ns
    return "tf32" if cost.dtype.name == "fp32" and is_beyond else cost.dtype.name


def _point(uses: Sequence[_Use], total_ns: int, hardware: Hardware) -> RooflinePoint | None:
    known = [(use, use.cost) for use in uses if use.cost and use.cost.bytes and use.total_ns]
    if not known:
        return None
    time = sum(use.total_ns for use, _ in known)
    flops, moved = np.array([(use.calls * cost.flops, use.calls * cost.bytes) for use, cost in known], float).T
    precisions = [_precision(use, cost, hardware) for use, cost in known]
    peaks = np.array([hardware.tflops[name].attainable if name in hardware.tflops else np.nan for name in precisions])
    compute_ns = np.where(flops > 0, flops / peaks / 1e3, 0)
    memory_ns = moved / (hardware.bandwidth_gb_s.attainable if hardware.bandwidth_gb_s else np.nan)
    least = np.maximum(compute_ns, memory_ns).sum()
    return RooflinePoint(
        precision=precisions[int(flops.argmax())],
        intensity=float(flops.sum() / moved.sum()),
        tflops=float(flops.sum() / time / 1e3),
        gb_s=float(moved.sum() / time),
        limit=None if np.isnan(least) else "compute" if compute_ns.sum() >= memory_ns.sum() else "memory",
        of_roof=None if np.isnan(least) else float(least / time),
        modelled_share=time / total_ns,
    )
