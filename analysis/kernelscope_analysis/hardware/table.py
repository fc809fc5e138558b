"""This table holds datasheet peaks in GB/s and in dense TFLOP/s with FP32 accumulation, never sparse ones."""

from typing import NamedTuple

PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8", "fp4")


class GpuSpec(NamedTuple):
    name: str
    pattern: str  # of the name that the driver reports, in lower case
    architecture: str
    processors: int
    memory_gb: int
    bandwidth_gb_s: float
    tflops: tuple[float, ...]  # as PRECISIONS, on the matrix units where those are faster; 0 is unsupported


_A100 = (19.5, 19.5, 156, 312, 312, 0, 624, 0)
_HOPPER_SXM = (66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9, 0)
_HOPPER_NVL = (60, 60, 417.5, 835.5, 835.5, 1670.5, 1670.5, 0)
# The first match wins.
GPUS = [
    GpuSpec("V100 PCIe", r"v100.*pcie", "sm_70", 80, 32, 900, (7, 14, 0, 112, 0, 0, 0, 0)),
    GpuSpec("V100", r"\bv100\b", "sm_70", 80, 32, 900, (7.8, 15.7, 0, 125, 0, 0, 0, 0)),
    GpuSpec("T4", r"\bt4\b", "sm_75", 40, 16, 320, (0.25, 8.1, 0, 65, 0, 0, 130, 0)),
    GpuSpec("A10", r"\ba10\b", "sm_86", 72, 24, 600, (0.49, 31.2, 62.5, 125, 125, 0, 250, 0)),
    GpuSpec("A10G", r"\ba10g\b", "sm_86", 80, 24, 600, (0.55, 35, 35, 70, 70, 0, 140, 0)),
    GpuSpec("A40", r"\ba40\b", "sm_86", 84, 48, 696, (0.58, 37.4, 74.8, 149.7, 149.7, 0, 299.3, 0)),
    GpuSpec("RTX A6000", r"rtx a6000", "sm_86", 84, 48, 768, (0.6, 38.7, 77.4, 154.8, 154.8, 0, 309.7, 0)),
    GpuSpec("A100 PCIe 80 GB", r"\ba[18]00\b.*80gb pcie", "sm_80", 108, 80, 1935, _A100),
    GpuSpec("A100 80 GB", r"\ba[18]00\b.*(80gb|pg509-210)", "sm_80", 108, 80, 2039, _A100),
    GpuSpec("A100 40 GB", r"\ba[18]00\b", "sm_80", 108, 40, 1555, _A100),
    GpuSpec("L4", r"\bl4\b", "sm_89", 58, 24, 300, (0.47, 30.3, 60, 121, 121, 242, 242, 0)),
    GpuSpec("L40S", r"\bl40s\b", "sm_89", 142, 48, 864, (1.43, 91.6, 183, 362, 362, 733, 733, 0)),
    GpuSpec("L40", r"\bl40\b", "sm_89", 142, 48, 864, (1.41, 90.5, 90.5, 181, 181, 362, 362, 0)),
    GpuSpec("H100 PCIe", r"\bh[18]00 pcie", "sm_90", 114, 80, 2000, (51.2, 51.2, 378, 756, 756, 1513, 1513, 0)),
    GpuSpec("H100 SXM", r"\bh[18]00\b(?! nvl)", "sm_90", 132, 80, 3352, _HOPPER_SXM),
    GpuSpec("H200 SXM", r"\bh200\b(?! nvl)", "sm_90", 132, 141, 4800, _HOPPER_SXM),
    GpuSpec("H100 NVL", r"\bh100 nvl", "sm_90", 132, 94, 3900, _HOPPER_NVL),
    GpuSpec("H200 NVL", r"\bh200 nvl", "sm_90", 132, 141, 4800, _HOPPER_NVL),
    GpuSpec("H20", r"\bh20\b", "sm_90", 78, 96, 4000, (1, 44, 74, 148, 148, 296, 296, 0)),
    GpuSpec("B200", r"\bb200\b", "sm_100", 148, 180, 7700, (37, 75, 1100, 2250, 2250, 4500, 4500, 9000)),
    GpuSpec("RTX 3090", r"rtx 3090$", "sm_86", 82, 24, 936, (0.56, 35.6, 35.6, 71, 71, 0, 284, 0)),
    GpuSpec("RTX 4090", r"rtx 4090$", "sm_89", 128, 24, 1008, (1.29, 82.6, 82.6, 165.2, 165.2, 330.3, 660.6, 0)),
    GpuSpec("RTX 5090", r"rtx 5090$", "sm_120", 170, 32, 1792, (1.64, 104.8, 104.8, 209.5, 209.5, 419, 838, 1676)),
    GpuSpec("MI210", r"mi210", "gfx90a", 104, 64, 1638, (45.3, 45.3, 0, 181, 181, 0, 181, 0)),
    GpuSpec("MI250X (one die)", r"mi250", "gfx90a", 110, 64, 1638, (47.9, 47.9, 0, 191.5, 191.5, 0, 191.5, 0)),
    GpuSpec("MI300A", r"mi300a", "gfx942", 228, 128, 5300, (122.6, 122.6, 490.3, 980.6, 980.6, 1961.2, 1961.2, 0)),
    GpuSpec("MI300X", r"mi300x", "gfx942", 304, 192, 5300, (163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9, 0)),
    GpuSpec("MI325X", r"mi325x", "gfx942", 304, 256, 6000, (163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9, 0)),
    GpuSpec("MI355X", r"mi355x", "gfx950", 256, 288, 8000, (78.6, 157.3, 0, 2516.6, 2516.6, 5033.2, 5033.2, 10066)),
    GpuSpec("MI350X", r"mi350x", "gfx950", 256, 288, 8000, (72.1, 144.2, 0, 2306.9, 2306.9, 4613.8, 4613.8, 9228)),
]

# What a large GEMM and a large copy reached; docs/metrics.md says how it was measured.
MEASURED = {
    "H100 SXM": {"fp64": 56.3, "fp32": 51.7, "tf32": 424.4, "fp16": 802.1, "bf16": 835.5, "bandwidth": 3038.0},
    "H200 SXM": {"fp64": 56.6, "fp32": 51.0, "tf32": 412.0, "fp16": 751.3, "bf16": 786.8, "bandwidth": 4222.7},
    "MI250X (one die)": {"fp16": 169.0, "bandwidth": 1379.0},
    "MI300X": {"fp16": 926.0, "bandwidth": 4172.0},
}
