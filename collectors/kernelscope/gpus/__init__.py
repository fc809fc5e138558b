"""This machine's GPUs and their health. Where there is no driver there are none, and nothing raises."""

from kernelscope.gpus import amd, nvidia, visibility
from kernelscope.gpus.model import Gpu, HealthSample, Vendor

__all__ = ["Gpu", "HealthSample", "Vendor", "find", "health", "visible"]


def find() -> list[Gpu]:
    return nvidia.find() + amd.find()


def visible() -> list[Gpu]:
    """Lists the GPUs that a program started here can use, which a scheduler such as Slurm may have narrowed."""
    return visibility.select(find())


def health(gpu: Gpu, *, with_processes: bool = True) -> HealthSample:
    """Reads the GPU's state. Listing its processes is the one slow reading."""
    return nvidia.health(gpu, with_processes) if gpu.vendor == "nvidia" else amd.health(gpu)
