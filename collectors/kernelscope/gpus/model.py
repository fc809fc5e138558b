"""A GPU and its state, whoever made it. What a driver does not tell is None."""

import re
from dataclasses import dataclass
from typing import Literal

Vendor = Literal["nvidia", "amd"]


@dataclass(frozen=True)
class MigInstance:
    """This says where a part of an NVIDIA GPU lies in the whole."""

    gpu_uuid: str
    index: int  # as `nvidia-smi -L` lists it
    gpu_instance: int | None
    compute_instance: int | None


@dataclass(frozen=True)
class Gpu:
    index: int  # among its vendor's
    name: str
    vendor: Vendor
    uuid: str  # as CUDA_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES take it; empty where the GPU has none
    architecture: str | None = None  # sm_90, gfx942
    memory_bytes: int | None = None
    driver: str | None = None
    pci_address: str | None = None  # 0000:3b:00.0
    device_nodes: tuple[str, ...] = ()  # what a sandbox must let a program open
    mig: MigInstance | None = None

    @property
    def number(self) -> str:
        """Returns a number such as 1, or 1:0 for a MIG instance."""
        return f"{self.index}:{self.mig.index}" if self.mig else str(self.index)

    @property
    def key(self) -> str:
        """This key tells it from the machine's other GPUs, across restarts."""
        # PyTorch gives a MIG instance's UUID without a prefix, and calibrations are kept under this form of it.
        return re.sub("^MIG-", "GPU-", self.uuid) or f"{self.name}-{self.pci_address}"

    @property
    def compile_target(self) -> str | None:
        """From Hopper on, instructions such as wgmma exist only in the target with the suffix `a`, such as sm_90a."""
        match = re.fullmatch(r"sm_(\d+)", self.architecture or "")
        return f"{self.architecture}a" if match and int(match[1]) >= 90 else self.architecture

    @property
    def compiler_variables(self) -> dict[str, str]:
        """Returns the environment in which PyTorch builds extensions for that target. Its default lacks the suffix."""
        match = re.fullmatch(r"sm_(\d+)(\da)", self.compile_target or "")
        return {"TORCH_CUDA_ARCH_LIST": f"{match[1]}.{match[2]}"} if match else {}

    @property
    def variables(self) -> dict[str, str]:
        """Returns the environment in which a program sees this GPU alone."""
        name = "CUDA_VISIBLE_DEVICES" if self.vendor == "nvidia" else "ROCR_VISIBLE_DEVICES"
        return {name: self.uuid or str(self.index)}


@dataclass(frozen=True)
class HealthSample:
    clock_mhz: float | None = None
    max_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: float | None = None
    utilization: float | None = None  # 0 to 1
    memory_used_bytes: int | None = None
    throttle: tuple[str, ...] = ()  # of power_cap, thermal, power_brake, hardware
    processes: int | None = None  # that compute on it. Their ids are the host's, which a container cannot match
