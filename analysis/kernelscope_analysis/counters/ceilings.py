"""Fill in what a counter tool leaves out, from what is known of the GPU."""

from dataclasses import replace

from kernelscope_analysis.counters.measures import Measures, first_known, ratio
from kernelscope_analysis.counters.occupancy import waves
from kernelscope_analysis.report.hotspots import Hardware


def completed(launch: Measures, hardware: Hardware) -> Measures:
    launch = replace(launch, processors=first_known(launch.processors, hardware.processors or float("nan")))
    busy, peak_gb_s = dict(launch.busy), dict(launch.peak_gb_s)
    # A GPU's listed rate is that of its matrix units where those are faster.
    listed = {name.upper(): ceiling.datasheet for name, ceiling in hardware.tflops.items()}
    plain = () if launch.tool.has_fp32_matrix_units else ("FP32",)
    peak_tflops = {name if name in plain else f"{name} tensor": peak for name, peak in listed.items()}
    if hardware.bandwidth_gb_s:
        peak_gb_s.setdefault("DRAM", hardware.bandwidth_gb_s.datasheet)
    peak = hardware.bandwidth_gb_s.datasheet if hardware.bandwidth_gb_s else peak_gb_s.get("DRAM", 0)
    if "DRAM" in launch.traffic and (share := ratio(launch.traffic["DRAM"], launch.duration_ns * peak)) >= 0:
        busy.setdefault("dram", share)
    return replace(
        launch,
        waves=waves(launch),
        # Counters of separate passes can disagree, and put a share over its limit.
        busy={unit: min(share, 1) for unit, share in busy.items()},
        peak_gb_s=peak_gb_s,
        peak_tflops=peak_tflops | launch.peak_tflops,
    )
