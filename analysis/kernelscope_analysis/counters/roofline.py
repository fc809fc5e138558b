"""Build the measured roofline, of counted FLOPs against counted bytes at each level of memory."""

from typing import get_args

from kernelscope_analysis.counters.measures import Measures
from kernelscope_analysis.report.counters import MeasuredPoint, MemoryLevel, Roofline

_LEVELS: tuple[MemoryLevel, ...] = get_args(MemoryLevel)
_NEGLIGIBLE = 0.01  # of the FLOPs: compilers use a few FP16 instructions just to set registers


def main_flops(launch: Measures) -> dict[str, float]:
    """Return the FLOPs of each precision that matters, largest first."""
    total = sum(launch.flops.values())
    ranked = sorted(launch.flops.items(), key=lambda item: -item[1])
    return {precision: flops for precision, flops in ranked if flops > _NEGLIGIBLE * total}


def share_of_peak(launch: Measures) -> float:
    """Return the highest of the kernel's rates, in FLOPs or in bytes, over its peak."""
    shares: list[float | None] = [launch.busy.get("dram"), launch.busy.get("tensor")]  # these two loads are rates
    if roof := roofline(launch):
        shares += [*map(roof.of_peak, roof.gb_s), *(point.of_roof for point in roof.points)]
    return max(filter(None, shares), default=0)


def roofline(launch: Measures) -> Roofline | None:
    if not (launch.duration_ns > 0 and launch.traffic and launch.flops):
        return None
    flops = main_flops(launch)
    gb_s = {level: launch.traffic[level] / launch.duration_ns for level in _LEVELS if level in launch.traffic}
    peak_gb_s = {level: peak for level in _LEVELS if (peak := launch.peak_gb_s.get(level))}
    peak_tflops = {name: peak for name in (*flops, "FP32") if (peak := launch.peak_tflops.get(name))}

    def point(precision: str, level: MemoryLevel) -> MeasuredPoint:
        intensity, tflops = flops[precision] / launch.traffic[level], flops[precision] / launch.duration_ns / 1e3
        of_roof = None
        if precision in peak_tflops and level in peak_gb_s:
            of_roof = tflops / min(peak_tflops[precision], intensity * peak_gb_s[level] / 1e3)
        return MeasuredPoint(precision=precision, level=level, intensity=intensity, tflops=tflops, of_roof=of_roof)

    return Roofline(
        points=[point(precision, level) for precision in flops for level in gb_s if gb_s[level]],
        gb_s=gb_s,
        peak_gb_s=peak_gb_s,
        peak_tflops=peak_tflops,
        note=launch.tool.roofline_note,
    )
