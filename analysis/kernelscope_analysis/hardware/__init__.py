"""Find a GPU's ceilings in the table, or else derive them from its architecture and what the user enters."""

import re

import numpy as np
from msgspec import structs

from kernelscope_analysis.formatting import percent
from kernelscope_analysis.hardware.partitions import WHOLE, share_of
from kernelscope_analysis.hardware.table import GPUS, MEASURED, PRECISIONS, GpuSpec
from kernelscope_analysis.options import Options
from kernelscope_analysis.platforms import PLATFORMS, UNKNOWN, Platform, identify
from kernelscope_analysis.profile import CPU, Device, Profile
from kernelscope_analysis.report import Ceiling, Hardware

UNKNOWN_GPU = "Unknown GPU"
_NOT_LISTED = "This GPU is not in the hardware table"
_OR = " or "  # between the names of models that a profile cannot tell apart
_SAME_BANDWIDTH = 0.03  # between a datasheet's figure and one computed from the memory's clock and width


def describe(device: Device, options: Options) -> Hardware:
    if device.architecture == CPU:
        return Hardware(
            name=device.name,
            vendor="unknown",
            known=True,
            note="Recorded without a GPU: operators stand in for kernels, and there are no ceilings.",
            processors=None,
            tflops={},
            bandwidth_gb_s=None,
            is_cpu=True,
        )
    platform, known = platform_of(device), _identify(device)
    model = known or _relative(device)
    compute_share, memory_share = platform.attainable_share
    peaks = dict(device.peak_tflops)
    measured: dict[str, float] = {}
    bandwidth = device.bandwidth_gb_s

    # A partitioned GPU, or a relative, has the same units in another number.
    share = share_of(device, model, is_named=bool(known)) if model else None
    if model and share:
        peaks = {
            name: peak * share.compute for name, peak in zip(PRECISIONS, model.tflops, strict=True) if peak
        } | peaks
    if known and share and share.memory:
        listed = known.bandwidth_gb_s * share.memory
        bandwidth, measured = (
            bandwidth or listed,
            dict(MEASURED.get(known.name.partition(_OR)[0], {}) if share == WHOLE else {}),
        )
        if abs(bandwidth / listed - 1) > _SAME_BANDWIDTH:
            measured.pop("bandwidth", None)
    if options.peak_tflops:
        peaks = _with_entered_peak(peaks or dict(platform.peak_ratios), options.peak_tflops, bool(peaks))
        measured = {name: rate for name, rate in measured.items() if name == "bandwidth"}
    if options.bandwidth_gb_s:
        bandwidth = options.bandwidth_gb_s
        measured.pop("bandwidth", None)

    measured |= device.measured_tflops
    if device.is_calibrated and not (known or options.peak_tflops):
        # A relative's peak is a guess, which a measurement may pass.
        peaks |= {name: max(peaks.get(name, 0), rate) for name, rate in measured.items() if name in PRECISIONS}
    reached = device.measured_gb_s or measured.get("bandwidth")
    bandwidth = bandwidth or reached
    memory = Ceiling(datasheet=bandwidth, attainable=reached or bandwidth * memory_share) if bandwidth else None
    note = _note(device, known, model, bool(measured), bool(bandwidth), options)
    return Hardware(
        name=device.name if device.name and not (known and _is_vague(device)) else _name(known, platform, device),
        vendor=platform.vendor,
        known=bool((known or device.peak_tflops) and bandwidth) and not (options.peak_tflops or options.bandwidth_gb_s),
        note=platform.translate(_calibrated_note(device, known) if device.is_calibrated else note),
        processors=device.processors or (known.processors if known else None),
        tflops={
            name: Ceiling(datasheet=peak, attainable=measured.get(name, peak * compute_share))
            for name, peak in peaks.items()
        },
        bandwidth_gb_s=memory,
        launch_us=device.launch_us,
        shortest_kernel_us=device.shortest_kernel_us,
        health=device.health,
    )


def with_vendor(device: Device, profile: Profile) -> Device:
    """Add the vendor of a device that is not described, where the profile's format or its calls tell it."""
    if platform_of(device) is not UNKNOWN:
        return device
    clues = [profile.format, *(profile.strings[code] for code in np.unique(profile.calls.name))]
    found = (each for each in PLATFORMS.values() if each.traces and any(re.search(each.traces, clue) for clue in clues))
    return structs.replace(device, vendor=next(found, UNKNOWN).vendor)


def platform_of(device: Device) -> Platform:
    return PLATFORMS[device.vendor] if device.vendor else identify(f"{device.architecture or ''} {device.name}")


def _is_vague(device: Device) -> bool:
    return device.name in ("", "AMD Radeon Graphics")


def _identify(device: Device) -> GpuSpec | None:
    if not _is_vague(device):
        # One name can stand for two models, as "MI250X/MI250" does.
        named = (gpu for gpu in GPUS if re.search(gpu.pattern, device.name.lower()))
        return min(named, key=lambda gpu: gpu.processors != device.processors, default=None)
    twins = [gpu for gpu in GPUS if (gpu.architecture, gpu.processors) == (device.architecture, device.processors)]
    if not platform_of(device).chip_names_model:
        twins = [gpu for gpu in twins if abs((device.bandwidth_gb_s or 0) / gpu.bandwidth_gb_s - 1) < _SAME_BANDWIDTH]
    elif device.memory_bytes and twins:
        nearest = min((gpu.memory_gb for gpu in twins), key=lambda gb: abs(gb - (device.memory_bytes or 0) / 2**30))
        twins = [gpu for gpu in twins if gpu.memory_gb == nearest]
    # Models that the profile cannot tell apart serve if their ceilings agree. Export models are the rare ones.
    twins = [gpu for gpu in twins if not gpu.is_cut_down] or twins
    if len({(gpu.tflops, gpu.bandwidth_gb_s) for gpu in twins}) != 1:
        return None
    return twins[0]._replace(name=_OR.join(gpu.name for gpu in twins))


def _relative(device: Device) -> GpuSpec | None:
    """Return the closest known GPU of the same architecture or generation, by product line and size."""
    architecture, is_geforce = device.architecture or "", "geforce" in device.name.lower()
    family = [
        gpu for gpu in GPUS if device.processors and gpu.architecture[:-1] == architecture[:-1] and not gpu.is_cut_down
    ]
    if "gtx" in device.name.lower():  # no tensor cores, unlike its relatives
        return None

    def distance(gpu: GpuSpec) -> tuple[bool, bool, int]:
        is_other_line = bool(re.match(r"RTX \d090", gpu.name)) != is_geforce
        return gpu.architecture != architecture, is_other_line, abs(gpu.processors - (device.processors or 0))

    return min(family, key=distance, default=None)


def _with_entered_peak(peaks: dict[str, float], entered: float, are_rates: bool) -> dict[str, float]:
    """Scale the matrix peaks to the entered one. Where the peaks are only ratios, scale them all."""
    scale, kept = entered / (peaks.get("fp16") or peaks["bf16"]), ("fp32", "fp64") if are_rates else ()
    return {name: peak if name in kept else peak * scale for name, peak in peaks.items()}


def _name(known: GpuSpec | None, platform: Platform, device: Device) -> str:
    if known:
        return f"{platform.brand} {known.name}"
    if platform is not UNKNOWN and not platform.brand:  # the table lists none of its models
        return platform.name
    return f"{UNKNOWN_GPU} ({device.architecture})" if device.architecture else UNKNOWN_GPU


def _source(device: Device, known: GpuSpec) -> str:
    share = share_of(device, known)
    words = [f"Peaks are those of the {known.name}, from {known.source}.", known.scaled]
    if share != WHOLE:
        memory = f" and {percent(share.memory)} of its bandwidth" if share.memory else ""
        words.append(
            f"They are scaled to this partition, which has {percent(share.compute)} of its processors{memory}."
        )
    if device.bandwidth_gb_s:
        words.append("The bandwidth is the one that the profile reports.")
    return " ".join(filter(None, words))


def _calibrated_note(device: Device, known: GpuSpec | None) -> str:
    peaks = _source(device, known) if known else f"{_NOT_LISTED}."
    return f"{peaks} Attainable ceilings were measured on this very GPU, by `kernelscope calibrate`."


def _note(
    device: Device, known: GpuSpec | None, model: GpuSpec | None, measured: bool, has_bandwidth: bool, options: Options
) -> str:
    if options.peak_tflops:
        peaks = "Compute peaks follow the figure that you entered."
    elif device.peak_tflops:
        peaks = "Peaks are those that the profile states."
    elif known:
        peaks = _source(device, known)
    elif model:
        peaks = f"{_NOT_LISTED}: compute peaks are those of the {model.name}, scaled to its size."
    else:
        peaks = f"{_NOT_LISTED}. Enter its peak TFLOP/s to see the compute ceilings."
    memory = "" if has_bandwidth else " Enter its memory bandwidth to see the memory ceiling."
    if not (model or has_bandwidth or options.peak_tflops):
        return peaks + memory
    whose = "measured GPUs" if platform_of(device).has_measured_share else "NVIDIA's and AMD's chips"
    how = "were measured on this model" if measured else f"are the share of the peak that {whose} reach"
    return f"{peaks}{memory} Attainable ceilings {how}."
