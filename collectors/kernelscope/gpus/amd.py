"""AMD's GPUs, from the files of the amdgpu driver. They do not tell why a clock is low."""

import os
from pathlib import Path

from kernelscope.gpus.model import Gpu, HealthSample

SYS, DEVICES = Path("/sys"), Path("/dev")


def find() -> list[Gpu]:
    """Lists the GPUs in ROCm's order. A container sees every GPU's files, but only its own GPUs' device nodes."""
    nodes = [node for node in _list("class/kfd/kfd/topology/nodes/*") if node.name.isdecimal()]
    described = (_properties(node) for node in sorted(nodes, key=lambda node: int(node.name)))
    usable = [each for each in described if each.get("simd_count") and os.path.lexists(_render_node(each))]
    return [_describe(index, properties) for index, properties in enumerate(usable)]


def health(gpu: Gpu) -> HealthSample:
    if not gpu.device_nodes:
        return HealthSample()
    device = f"class/drm/{Path(gpu.device_nodes[-1]).name}/device"

    def sensor(*names: str, per_unit: float) -> float | None:
        values = (_number(path) for name in names for path in _list(f"{device}/hwmon/*/{name}"))
        return next((value / per_unit for value in values if value is not None), None)

    busy = _number(SYS / device / "gpu_busy_percent")
    levels = [word[:-3] for word in _read(SYS / device / "pp_dpm_sclk").lower().split() if word.endswith("mhz")]
    return HealthSample(
        clock_mhz=sensor("freq1_input", per_unit=1e6),
        max_clock_mhz=max((int(level) for level in levels if level.isdecimal()), default=None),
        memory_clock_mhz=sensor("freq2_input", per_unit=1e6),
        power_w=sensor("power1_average", "power1_input", per_unit=1e6),
        power_limit_w=sensor("power1_cap", per_unit=1e6),
        temperature_c=sensor("temp2_input", "temp1_input", per_unit=1e3),  # the junction, or else the edge
        utilization=None if busy is None else busy / 100,
        memory_used_bytes=_number(SYS / device / "mem_info_vram_used"),
    )


def _describe(index: int, properties: dict[str, int]) -> Gpu:
    render = _render_node(properties)
    device, version = SYS / "class/drm" / render.name / "device", properties.get("gfx_target_version", 0)
    architecture = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None
    unique, place = properties.get("unique_id"), properties.get("location_id", 0)
    return Gpu(
        index=index,
        name=_read(device / "product_name") or f"AMD {architecture or 'GPU'}",
        vendor="amd",
        uuid=f"GPU-{unique:016x}" if unique else "",
        architecture=architecture,
        memory_bytes=_number(device / "mem_info_vram_total"),
        driver=_read(SYS / "module/amdgpu/version") or None,
        pci_address=f"{properties.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 0x1F:02x}.{place & 7}",
        device_nodes=(str(DEVICES / "kfd"), str(render)),
    )


def _render_node(properties: dict[str, int]) -> Path:
    return DEVICES / f"dri/renderD{properties.get('drm_render_minor')}"


def _properties(node: Path) -> dict[str, int]:
    pairs = (line.partition(" ") for line in _read(node / "properties").splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}


def _list(pattern: str) -> list[Path]:
    try:
        return list(SYS.glob(pattern))
    except OSError:
        return []


def _number(path: Path) -> int | None:
    return int(text) if (text := _read(path)).isdecimal() else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
