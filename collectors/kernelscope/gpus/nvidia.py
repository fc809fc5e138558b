"""NVIDIA's GPUs, through NVML. Any one reading may be unsupported or forbidden."""

import subprocess
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from kernelscope.gpus.model import Gpu, HealthSample, MigInstance

DEVICES = Path("/dev")

_SHARED_NODES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-caps", "dxg")
_SM_CLOCK, _MEMORY_CLOCK, _DIE_SENSOR = 1, 2, 0
# The other bits (idle, application clocks, sync boost, display) are settings, and hold no work back.
_THROTTLE_BITS = {"power_cap": 0x4, "thermal": 0x20 | 0x40, "power_brake": 0x80}
_HARDWARE_SLOWDOWN, _ITS_CAUSES = 0x8, 0x40 | 0x80


def find() -> list[Gpu]:
    handles = ((index, _ask("DeviceGetHandleByIndex", index)) for index in range(_ask("DeviceGetCount") or 0))
    return [_describe(index, handle) for index, handle in handles if handle is not None]


def mig_instances(gpu: Gpu) -> list[Gpu]:
    """Lists the GPU's instances, which is none unless MIG has divided the GPU."""
    whole = _ask("DeviceGetHandleByIndex", gpu.index)
    places = range(_ask("DeviceGetMaxMigDeviceCount", whole) or 0) if whole is not None else ()
    handles = ((index, _ask("DeviceGetMigDeviceHandleByIndex", whole, index)) for index in places)
    return [_describe_instance(gpu, index, handle) for index, handle in handles if handle is not None]


def make_device_nodes() -> None:
    """Makes the device nodes, which the driver's libraries do at first use but cannot do inside a sandbox."""
    if find() and not (DEVICES / "nvidia-uvm").exists():  # NVML has now made the others
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(["nvidia-modprobe", "-u", "-c=0"], capture_output=True, timeout=60, check=False)


def health(gpu: Gpu, with_processes: bool) -> HealthSample:
    if (handle := _ask("DeviceGetHandleByIndex", gpu.index)) is None:
        return HealthSample()
    power_mw, limit_mw = _ask("DeviceGetPowerUsage", handle), _ask("DeviceGetEnforcedPowerLimit", handle)
    # A MIG instance has its own memory and processes, and shares the rest with its GPU.
    own = _ask("DeviceGetMigDeviceHandleByIndex", handle, gpu.mig.index) if gpu.mig else handle
    load, memory = _ask("DeviceGetUtilizationRates", handle), _ask("DeviceGetMemoryInfo", own)
    processes = _ask("DeviceGetComputeRunningProcesses", own) if with_processes else None
    reasons = _ask("DeviceGetCurrentClocksEventReasons", handle)
    if reasons is None:  # its name before driver 535
        reasons = _ask("DeviceGetCurrentClocksThrottleReasons", handle)
    return HealthSample(
        clock_mhz=_ask("DeviceGetClockInfo", handle, _SM_CLOCK),
        max_clock_mhz=_ask("DeviceGetMaxClockInfo", handle, _SM_CLOCK),
        memory_clock_mhz=_ask("DeviceGetClockInfo", handle, _MEMORY_CLOCK),
        power_w=power_mw and power_mw / 1000,
        power_limit_w=limit_mw and limit_mw / 1000,
        temperature_c=_ask("DeviceGetTemperature", handle, _DIE_SENSOR),
        utilization=None if load is None else load.gpu / 100,
        memory_used_bytes=None if memory is None else memory.used,
        throttle=_throttle(reasons or 0),
        processes=None if processes is None else len(processes),
    )


def _throttle(reasons: int) -> tuple[str, ...]:
    named = tuple(name for name, bits in _THROTTLE_BITS.items() if reasons & bits)
    return (*named, "hardware") if reasons & _HARDWARE_SLOWDOWN and not reasons & _ITS_CAUSES else named


def _describe(index: int, handle: Any) -> Gpu:
    capability, memory = _ask("DeviceGetCudaComputeCapability", handle), _ask("DeviceGetMemoryInfo", handle)
    minor, pci = _ask("DeviceGetMinorNumber", handle), _ask("DeviceGetPciInfo", handle)
    nodes = (DEVICES / name for name in (f"nvidia{index if minor is None else minor}", *_SHARED_NODES))
    return Gpu(
        index=index,
        name=_text(_ask("DeviceGetName", handle)) or "NVIDIA GPU",
        vendor="nvidia",
        uuid=_text(_ask("DeviceGetUUID", handle)),
        architecture=f"sm_{capability[0]}{capability[1]}" if capability else None,
        memory_bytes=None if memory is None else memory.total,
        driver=_text(_ask("SystemGetDriverVersion")) or None,
        pci_address=None if pci is None else _text(pci.busId).lower()[-12:],
        device_nodes=tuple(str(node) for node in nodes if node.exists()),
    )


def _describe_instance(gpu: Gpu, index: int, handle: Any) -> Gpu:
    memory = _ask("DeviceGetMemoryInfo", handle)
    ids = _ask("DeviceGetGpuInstanceId", handle), _ask("DeviceGetComputeInstanceId", handle)
    return replace(
        gpu,
        name=_text(_ask("DeviceGetName", handle)) or f"{gpu.name} MIG",
        uuid=_text(_ask("DeviceGetUUID", handle)),
        memory_bytes=None if memory is None else memory.total,
        mig=MigInstance(gpu.uuid, index, *ids),
    )


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def _ask(function: str, *arguments: object) -> Any:
    try:
        return getattr(_library(), f"nvml{function}")(*arguments)
    except Exception:  # no binding, no driver, or a reading that this GPU lacks
        return None


@cache
def _library() -> Any:
    import pynvml

    pynvml.nvmlInit()
    return pynvml
