"""The least time that this GPU needs for the task."""

from collections.abc import Collection
from functools import cached_property

from msgspec import Struct

from kernelscope.collection import calibration
from kernelscope.evaluation.processes import DeviceFacts, ReferenceProcess
from kernelscope_analysis.hardware import describe
from kernelscope_analysis.options import Options
from kernelscope_analysis.profile import Device

PRECISIONS = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "float64": "fp64"}  # the fastest first


class TaskWork(Struct):
    flops: float
    convolution_flops: float  # part of the above
    bytes: float


class Roofline:
    def __init__(self, reference: ReferenceProcess) -> None:
        self._reference = reference

    def ns(self, types: Collection[str]) -> float | None:
        """On the first call, the reference must be set up for the task's own size."""
        return roofline_ns(self._reference.device, self._work, types)

    @cached_property
    def _work(self) -> TaskWork:
        return self._reference.ask("work", TaskWork)


def roofline_ns(device: DeviceFacts, work: TaskWork, types: Collection[str]) -> float | None:
    """Returns the task's time at the GPU's attainable ceilings, calibrated if possible, or None if they are unknown."""
    measured = calibration.load(device.uuid) or {}
    gpu = Device(
        name=device.name,
        architecture=device.architecture,
        processors=device.processors,
        memory_bytes=device.memory_bytes,
        measured_tflops=measured.get("tflops", {}),
        measured_gb_s=measured.get("gb_s"),
    )
    hardware = describe(gpu, Options())
    precision = next((short for name, short in PRECISIONS.items() if name in types), "fp32")
    if not hardware.bandwidth_gb_s or precision not in hardware.tflops:
        return None
    rate = hardware.tflops[precision]
    # By default, PyTorch lets float32 convolutions use TF32, and not GEMMs.
    convolution_rate = hardware.tflops.get("tf32", rate) if precision == "fp32" else rate
    other_flops = work.flops - work.convolution_flops
    compute_ns = (other_flops / rate.attainable + work.convolution_flops / convolution_rate.attainable) / 1e3
    return max(compute_ns, work.bytes / hardware.bandwidth_gb_s.attainable)
