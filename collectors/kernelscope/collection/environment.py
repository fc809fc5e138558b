"""What a recording ran on. Only facts that stay the same from run to run, and never an environment variable."""

import platform
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from kernelscope import revision
from kernelscope.gpus import Gpu

_LIBRARIES = {"transformers": "Transformers", "flash_attn": "FlashAttention", "deepspeed": "DeepSpeed", "vllm": "vLLM"}


def of_machine(gpu: Gpu | None) -> dict[str, str]:
    facts = {"GPU": gpu and gpu.name, "Driver": gpu and gpu.driver, "CPU": cpu_name()}
    return {label: text for label, text in (facts | {"Commit": revision.detect().commit}).items() if text}


def of_pytorch(torch: Any, index: int | None) -> dict[str, str]:
    """Describes PyTorch and its libraries. `index` is the GPU's, or None on the CPU."""
    facts: dict[str, Callable[[], object]] = {"Python": platform.python_version, "PyTorch": lambda: torch.__version__}
    if index is None:
        facts["CPU threads"] = torch.get_num_threads
    else:
        is_amd = bool(torch.version.hip)
        facts |= {
            "GPU": lambda: torch.cuda.get_device_name(index),
            "ROCm" if is_amd else "CUDA": lambda: torch.version.hip or torch.version.cuda,
            "MIOpen" if is_amd else "cuDNN": torch.backends.cudnn.version,
            "RCCL" if is_amd else "NCCL": lambda: ".".join(map(str, torch.cuda.nccl.version())),
            "Triton": lambda: metadata.version("triton"),
        }
    found = {}
    for label, fact in facts.items():
        with suppress(Exception):  # a build may lack any of these libraries
            found[label] = fact()
    found |= {label: getattr(sys.modules.get(module), "__version__", None) for module, label in _LIBRARIES.items()}
    return {label: str(text) for label, text in found.items() if text}


def cpu_name() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1].strip()
    return platform.processor() or platform.machine()
