"""Read Kernelscope's bundles: zip archives whose `bundle.json` describes the files beside and below it."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct, structs

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.profile import CPU, CpuUse, Device, Profile
from kernelscope_analysis.readers.files.limits import LimitError
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.native import cpu_work, health
from kernelscope_analysis.readers.formats.native.health import HealthLog

VERSION = 1

Positive = Annotated[float, Meta(ge=1e-6, le=1e9)]
Count = Annotated[int, Meta(ge=0, le=2**31)]
_MAX_TEXTS, _MAX_TEXT_LENGTH = 50, 600


class Calibration(Struct):
    tflops: dict[str, Positive] = {}
    gb_s: Positive | None = None
    launch_us: Positive | None = None
    shortest_kernel_us: Positive | None = None


class Manifest(Struct, kw_only=True):
    device: Literal["gpu", "cpu"] = "gpu"
    rank: Count | None = None
    world_size: Count | None = None
    step_ms: Positive | None = None
    host_ms: Positive | None = None
    batch_wait_ms: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    loader_workers: Count | None = None
    cpu: CpuUse | None = None
    environment: dict[str, str] = {}
    health: HealthLog | None = None
    calibration: Calibration | None = None
    warnings: list[str] = []


def recognises(source: Source) -> bool:
    return source.is_json and re.match(rb'\s*\{\s*"kernelscope_bundle"\s*:', source.head) is not None


def read(source: Source) -> list[Manifest]:
    version = re.search(rb":\s*(\d{1,9})", source.head)
    if version and int(version[1]) > VERSION:
        raise LimitError(
            f"{source.name} is of a newer Kernelscope: its format is version {int(version[1])}, and this one reads "
            f"up to {VERSION}. Upgrade Kernelscope here."
        )
    try:
        return [msgspec.json.decode(source.head, type=Manifest)]
    except msgspec.MsgspecError as error:
        raise InputError(f"{source.name} is damaged, so its step time and versions are lost.") from error


def describe(profiles: Sequence[Profile], manifest: Manifest) -> None:
    """Add the manifest's facts to the profiles. Known facts stay, so an inner bundle must be applied first."""
    facts = list(manifest.environment.items())[:_MAX_TEXTS]
    environment = {label[:_MAX_TEXT_LENGTH]: text[:_MAX_TEXT_LENGTH] for label, text in facts}
    warnings = [text[:_MAX_TEXT_LENGTH] for text in manifest.warnings[:_MAX_TEXTS]]
    state = health.summarise(manifest.health) if manifest.health else None
    sibling = next((each for profile in profiles for each in profile.devices.values()), None)
    for profile in profiles:
        if manifest.device == "cpu" and not len(profile.gpu):
            cpu_work.from_operators(profile)
            profile.devices = {0: Device(name=f"CPU ({environment.get('CPU', 'unknown')})", architecture=CPU)}
        if manifest.rank is not None:
            profile.rank, profile.world_size = manifest.rank, manifest.world_size
        profile.step_ms = profile.step_ms or manifest.step_ms
        profile.host_ms = profile.host_ms or manifest.host_ms
        profile.batch_wait_ms = profile.batch_wait_ms or manifest.batch_wait_ms
        profile.loader_workers = profile.loader_workers or manifest.loader_workers
        profile.cpu = profile.cpu or manifest.cpu
        profile.environment = environment | profile.environment
        profile.warnings += warnings + (health.warnings(state, manifest.rank) if state else [])
        numbers = list(profile.devices) or np.unique(profile.gpu.device).tolist() or [0]
        for number in numbers if state or manifest.calibration else []:
            device = profile.devices.get(number) or sibling or Device(name=environment.get("GPU", ""))
            profile.devices[number] = _calibrated(structs.replace(device, health=device.health or state), manifest)


def _calibrated(device: Device, manifest: Manifest) -> Device:
    if not (measured := manifest.calibration):
        return device
    return structs.replace(
        device,
        measured_tflops=measured.tflops,
        measured_gb_s=measured.gb_s,
        launch_us=measured.launch_us,
        shortest_kernel_us=measured.shortest_kernel_us,
        is_calibrated=True,
    )
