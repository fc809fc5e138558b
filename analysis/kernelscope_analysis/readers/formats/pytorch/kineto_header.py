"""Read what a PyTorch trace says beside its events: the rank, the GPUs and CUDA's version."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from kernelscope_analysis.platforms import Vendor
from kernelscope_analysis.profile import Device, Profile, factorize
from kernelscope_analysis.readers.formats.pytorch.kineto_schema import Id
from kernelscope_analysis.readers.parsing.devices import architecture

_VERSIONS = {"CUDA": "cuda_runtime_version", "CUDA driver": "cuda_driver_version"}
_MIN_THREADS = 1024  # that any GPU runs on one multiprocessor

Value = TypeVar("Value")


class DeviceProperties(Struct, rename="camel"):
    id: int = 0
    name: str = ""
    compute_major: int = 0
    compute_minor: int = 0
    num_sms: Id | None = None
    max_threads_per_multiprocessor: Id | None = None  # where `numSms` is left out, this holds its value by mistake
    total_global_mem: Id | None = None
    warp_size: int = 32


class DistributedInfo(Struct):
    rank: Id | None = None
    world_size: Id | None = None


def describe(profile: Profile, header: dict[str, Any], vendor: Vendor | None) -> None:
    def section(key: str, kind: Any, default: Value) -> Value:
        try:
            return msgspec.convert(header.get(key), kind, strict=False)
        except msgspec.ValidationError:
            return default

    distributed = section("distributedInfo", DistributedInfo, DistributedInfo())
    profile.rank, profile.world_size = distributed.rank, distributed.world_size
    if "roctracer_version" not in header and "hip_runtime_version" not in header:
        versions = {label: section(key, int, 0) for label, key in _VERSIONS.items()}
        profile.environment = {
            label: f"{code // 1000}.{code % 1000 // 10}" for label, code in versions.items() if code > 0
        }
    profile.origin_ns += section("baseTimeNanoseconds", int, 0)
    listed: list[DeviceProperties] = section("deviceProperties", list[DeviceProperties], [])
    listed = listed or [DeviceProperties()] * bool(vendor)
    for device in (factorize(profile.gpu.device)[0].tolist() or [0]) if listed else []:
        # On ROCm a kernel's device number counts CPUs too, so it may match no entry.
        found = next((entry for entry in listed if entry.id == device), listed[0])
        is_amd = "roctracer_version" in header or "hip_runtime_version" in header or found.warp_size == 64
        misnamed = found.max_threads_per_multiprocessor
        profile.devices[device] = Device(
            name=found.name,
            vendor=vendor,
            architecture=None if vendor else architecture(found.compute_major, found.compute_minor, is_amd),
            processors=found.num_sms or (misnamed if misnamed and misnamed < _MIN_THREADS else None),
            memory_bytes=found.total_global_mem,
        )
