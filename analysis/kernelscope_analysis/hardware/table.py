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
    source: str
    scaled: str = ""  # a sentence on the figures that come from another GPU, or that are in doubt
    is_cut_down: bool = False  # its units are slowed for export, so it says nothing of its relatives


# No vendor's own datasheet was at hand, so these name who passed its figures on.
LIGHTNING = "the datasheet, as PyTorch Lightning quotes it"
LISTINGS = "the datasheet, as hardware listings quote it"
AICONFIGURATOR = "NVIDIA's AIConfigurator"
ML_ENGINEERING = "the book Machine Learning Engineering"
LLM_PROF = "LLM-Prof's table of hardware"
UNCHECKED = "published figures that were not checked"
ROCM = "the rates per clock in ROCm's documentation"

_A100 = (19.5, 19.5, 156, 312, 312, 0, 624, 0)
_HOPPER_SXM = (66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9, 0)
_HOPPER_PCIE = (51.2, 51.2, 378, 756, 756, 1513, 1513, 0)
_HOPPER_NVL = (60, 60, 417.5, 835.5, 835.5, 1670.5, 1670.5, 0)
_H20 = (1, 44, 74, 148, 148, 296, 296, 0)
_RTX_PRO = (1.97, 126, 251.9, 503.8, 503.8, 1007.6, 1007.6, 2015.2)
_MI210 = (45.3, 45.3, 0, 181, 181, 0, 181, 0)
_MI300X = (163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9, 0)
_TWICE = "FP16 and BF16 are taken as twice TF32, as on its relatives."
_HALF = "TF32 is taken as half of BF16, as on its relatives."

# The first match wins.
# fmt: off
GPUS = [
    GpuSpec("V100 PCIe", r"v100.*pcie", "sm_70", 80, 32, 900, (7, 14, 0, 112, 0, 0, 0, 0), LIGHTNING),
    GpuSpec("V100", r"\bv100\b", "sm_70", 80, 32, 900, (7.8, 15.7, 0, 125, 0, 0, 0, 0), LIGHTNING),
    GpuSpec("T4", r"\bt4\b", "sm_75", 40, 16, 320, (0.25, 8.1, 0, 65, 0, 0, 130, 0), LIGHTNING),
    GpuSpec("A10", r"\ba10\b", "sm_86", 72, 24, 600, (0.49, 31.2, 62.5, 125, 125, 0, 250, 0), LIGHTNING),
    GpuSpec("A10G", r"\ba10g\b", "sm_86", 80, 24, 600, (0.55, 35, 35, 70, 70, 0, 140, 0), UNCHECKED),
    GpuSpec("A30", r"\ba30\b", "sm_80", 56, 24, 933, (10.3, 10.3, 82, 165, 165, 0, 330, 0), AICONFIGURATOR,
            "FP64, FP32 and TF32 are scaled from the A100."),
    GpuSpec("A40", r"\ba40\b", "sm_86", 84, 48, 696, (0.58, 37.4, 74.8, 149.7, 149.7, 0, 299.3, 0), LIGHTNING,
            _TWICE),
    GpuSpec("RTX A6000", r"rtx a6000", "sm_86", 84, 48, 768, (0.6, 38.7, 77.4, 154.8, 154.8, 0, 309.7, 0), LIGHTNING,
            _TWICE),
    GpuSpec("A100 PCIe 80 GB", r"\ba[18]00\b.*80gb pcie", "sm_80", 108, 80, 1935, _A100, LIGHTNING),
    GpuSpec("A100 80 GB", r"\ba[18]00\b.*(80gb|pg509-210)", "sm_80", 108, 80, 2039, _A100, LIGHTNING),
    GpuSpec("A100 40 GB", r"\ba[18]00\b", "sm_80", 108, 40, 1555, _A100, LIGHTNING),
    GpuSpec("L4", r"\bl4\b", "sm_89", 58, 24, 300, (0.47, 30.3, 60, 121, 121, 242, 242, 0), LIGHTNING),
    GpuSpec("L20", r"\bl20\b", "sm_89", 92, 48, 864, (0.93, 59.8, 59.8, 119.5, 119.5, 239, 239, 0), LLM_PROF,
            "All but BF16 and INT8 are scaled from the L40.", is_cut_down=True),
    GpuSpec("L40S", r"\bl40s\b", "sm_89", 142, 48, 864, (1.43, 91.6, 183, 362, 362, 733, 733, 0), LISTINGS),
    GpuSpec("L40", r"\bl40\b", "sm_89", 142, 48, 864, (1.41, 90.5, 90.5, 181, 181, 362, 362, 0), LIGHTNING),
    GpuSpec("RTX 6000 Ada", r"rtx 6000 ada", "sm_89", 142, 48, 960, (1.42, 91.1, 182, 364, 364, 728, 728, 0), LISTINGS,
            "The matrix peaks are scaled from the L40S."),
    GpuSpec("H100 PCIe", r"\bh100 pcie", "sm_90", 114, 80, 2000, _HOPPER_PCIE, LIGHTNING),
    GpuSpec("H100 SXM", r"\bh100\b(?! nvl)", "sm_90", 132, 80, 3352, _HOPPER_SXM, LIGHTNING),
    GpuSpec("H200 SXM", r"\bh200\b(?! nvl)", "sm_90", 132, 141, 4800, _HOPPER_SXM, LISTINGS),
    GpuSpec("H100 NVL", r"\bh100 nvl", "sm_90", 132, 94, 3900, _HOPPER_NVL, UNCHECKED),
    GpuSpec("H200 NVL", r"\bh200 nvl", "sm_90", 132, 141, 4800, _HOPPER_NVL, UNCHECKED),
    GpuSpec("GH200 144 GB", r"\bgh200\b.*(144g|hbm3e)", "sm_90", 132, 144, 4800, _HOPPER_SXM, ML_ENGINEERING),
    GpuSpec("GH200", r"\bgh200\b", "sm_90", 132, 96, 4000, _HOPPER_SXM, ML_ENGINEERING),
    GpuSpec("H800 PCIe", r"\bh800 pcie", "sm_90", 114, 80, 2000, (0.8, *_HOPPER_PCIE[1:]), LIGHTNING,
            "The peaks are those of the H100 PCIe, with FP64 at 1/64 of FP32.", is_cut_down=True),
    GpuSpec("H800", r"\bh800\b(?! nvl)", "sm_90", 132, 80, 3352, (1, *_HOPPER_SXM[1:]), LLM_PROF,
            "All but BF16 and INT8 are those of the H100, with FP64 at 1/64 of FP32.", is_cut_down=True),
    GpuSpec("H20-3e", r"\bh20-3e\b", "sm_90", 78, 141, 4800, _H20, AICONFIGURATOR, _HALF, is_cut_down=True),
    GpuSpec("H20", r"\bh20\b", "sm_90", 78, 96, 4022, _H20, AICONFIGURATOR, _HALF, is_cut_down=True),
    GpuSpec("B200", r"\bb200\b", "sm_100", 148, 180, 7700, (37, 75, 1100, 2250, 2250, 4500, 4500, 9000), LISTINGS),
    GpuSpec("GB200", r"\bgb200\b", "sm_100", 152, 186, 8000, (40, 80, 1250, 2500, 2500, 5000, 5000, 10000),
            AICONFIGURATOR, _HALF),
    GpuSpec("B300", r"\bb300\b", "sm_103", 148, 288, 7750, (1.25, 80, 1100, 2250, 2250, 4500, 153.5, 14000),
            AICONFIGURATOR, "TF32 is that of the B200, and FP64 is taken as 1/64 of FP32. Sources differ on INT8."),
    GpuSpec("GB300", r"\bgb300\b(?!-ws)", "sm_103", 152, 288, 8000, (1.4, 80, 1250, 2500, 2500, 5000, 165, 15000),
            AICONFIGURATOR, "TF32 is that of the GB200, and FP64 is scaled from the B300. Sources differ on INT8."),
    GpuSpec("GB10", r"\bgb10\b", "sm_121", 48, 128, 273, (0.48, 31, 62.5, 125, 125, 250, 250, 500), LISTINGS,
            "Only FP4 is published: the other peaks are scaled from the RTX PRO 6000."),
    GpuSpec("RTX PRO 6000 Server Edition", r"rtx pro 6000.*server", "sm_120", 188, 96, 1597,
            (1.8, 117, 233.9, 467.8, 467.8, 935.6, 935.6, 1871), AICONFIGURATOR,
            "FP64, FP32 and TF32 are scaled from the Workstation Edition. Sources differ on the bandwidth."),
    GpuSpec("RTX PRO 6000 Max-Q", r"rtx pro 6000.*max-q", "sm_120", 188, 96, 1792,
            tuple(round(peak * 110 / 126, 1) for peak in _RTX_PRO), UNCHECKED,
            "All but FP32 are scaled from the Workstation Edition."),
    GpuSpec("RTX PRO 6000", r"rtx pro 6000\b", "sm_120", 188, 96, 1792, _RTX_PRO, LISTINGS, _HALF),
    GpuSpec("RTX 3090", r"rtx 3090$", "sm_86", 82, 24, 936, (0.56, 35.6, 35.6, 71, 71, 0, 284, 0), LIGHTNING, _TWICE),
    GpuSpec("RTX 4090", r"rtx 4090$", "sm_89", 128, 24, 1008, (1.29, 82.6, 82.6, 165.2, 165.2, 330.3, 660.6, 0),
            LISTINGS),
    GpuSpec("RTX 5090", r"rtx 5090$", "sm_120", 170, 32, 1792, (1.64, 104.8, 104.8, 209.5, 209.5, 419, 838, 1676),
            LISTINGS),
    GpuSpec("MI210", r"mi210", "gfx90a", 104, 64, 1638, _MI210, ROCM),
    GpuSpec("MI250X (one die)", r"mi250x", "gfx90a", 110, 64, 1638, (47.9, 47.9, 0, 191.5, 191.5, 0, 191.5, 0), ROCM),
    GpuSpec("MI250 (one die)", r"mi250", "gfx90a", 104, 64, 1638, _MI210, ROCM),
    GpuSpec("MI300A", r"mi300a", "gfx942", 228, 128, 5300, (122.6, 122.6, 490.3, 980.6, 980.6, 1961.2, 1961.2, 0),
            ROCM),
    GpuSpec("MI300X", r"mi300x", "gfx942", 304, 192, 5300, _MI300X, ROCM),
    GpuSpec("MI308X", r"mi308x", "gfx942", 80, 192, 5300, (25.5, 25.5, 102, 204, 204, 408, 408, 0), LLM_PROF,
            "All but BF16 and INT8 are scaled from the MI300X. Sources differ by nearly half, so calibrate it.",
            is_cut_down=True),
    GpuSpec("MI325X", r"mi325x", "gfx942", 304, 256, 6000, _MI300X, ROCM),
    GpuSpec("MI355X", r"mi355x", "gfx950", 256, 288, 8000, (78.6, 157.3, 0, 2516.6, 2516.6, 5033.2, 5033.2, 10066),
            ROCM),
    GpuSpec("MI350X", r"mi350x", "gfx950", 256, 288, 8000, (72.1, 144.2, 0, 2306.9, 2306.9, 4613.8, 4613.8, 9228),
            ROCM, "The peaks are scaled from the MI355X by their clocks."),
]
# fmt: on

# What a large GEMM and a large copy reached; docs/metrics.md says how it was measured.
MEASURED = {
    "H100 SXM": {"fp64": 56.3, "fp32": 51.7, "tf32": 424.4, "fp16": 802.1, "bf16": 835.5, "bandwidth": 3038.0},
    "H200 SXM": {"fp64": 56.6, "fp32": 51.0, "tf32": 412.0, "fp16": 751.3, "bf16": 786.8, "bandwidth": 4222.7},
    "MI250X (one die)": {"fp16": 169.0, "bandwidth": 1379.0},
    "MI300X": {"fp16": 926.0, "bandwidth": 4172.0},
}
