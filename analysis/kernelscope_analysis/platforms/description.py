"""Define what a platform's description holds."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Vendor = Literal["nvidia", "amd", "google", "huawei", "intel", "meta", "other", "unknown"]

# The fixes of these rules only take time off the host or out of a wait, so no device's rates price them.
HOST_RULES = frozenset({"input_stall", "host_sync", "host_work", "recompilation", "graph_breaks"})
WAITING_RULES = frozenset({"straggler", "uneven_stages", "pipeline_bubble"})
RANK_RULES = WAITING_RULES | {"exposed_communication", "uneven_experts"}

DATA_CENTRE_GPU = {"fp32": 1 / 16, "tf32": 1 / 2, "fp16": 1, "bf16": 1}  # its peaks, over the FP16 peak
_LOST_OR_SHARED = "The trace may lack some kernels, such as those of a graph, or another process may share the GPU."


class RuntimeCalls(NamedTuple):
    """Each field is a pattern for the names of one kind of call, or empty."""

    launch: str = ""
    graph_launch: str = ""
    capture: str = ""
    synchronize: str = ""
    blocking_free: str = ""  # a release of memory that waits for the device
    allocation: str = ""


class CounterTool(NamedTuple):
    """This says how to measure hardware counters, and what differs in the hardware that they describe."""

    name: str  # of its output
    add: str  # the output to add to a run
    command: str
    command_for: Callable[[Sequence[str]], str]  # collects at least these counters
    roofline_note: str
    shared_memory_is_l1: bool
    has_fp32_matrix_units: bool
    counts_all_local_traffic: bool


@dataclass(frozen=True, kw_only=True)
class Platform:
    """All that differs between kinds of accelerator. Rules are written in NVIDIA's terms, and translated."""

    vendor: Vendor
    name: str  # of a device that is described no further
    pattern: str = ""  # of a device's architecture and name, in lower case
    traces: str = ""  # a pattern of its profilers' formats, and of its runtime's calls
    brand: str = ""  # goes before a name in the hardware table
    words: Mapping[str, str] = field(default_factory=dict)  # its own, by NVIDIA's
    spellings: Mapping[str, str] = field(default_factory=dict)  # likewise, in PyTorch code
    runtime_prefix: str | None = None  # of its runtime's functions in C++, where those mirror CUDA's
    calls: RuntimeCalls = field(default_factory=RuntimeCalls)

    # The mean share of the datasheet that the vendor's measured devices reach, as (compute, bandwidth).
    attainable_share: tuple[float, float] = (0.80, 0.85)
    has_measured_share: bool = False
    peak_ratios: Mapping[str, float] = field(default_factory=lambda: {"fp16": 1, "bf16": 1})  # to the FP16 peak
    chip_names_model: bool = False  # an architecture and a size are sold as one product, or differ only in memory
    pcie_generations: Mapping[str, int] = field(default_factory=dict)  # by architecture, where it is older than 5

    causes: frozenset[str] | None = None  # the rules that hold, or None for all
    has_own_rates: bool = False  # the rates that price the fixes were measured on it
    remedies: Mapping[str, str] = field(default_factory=dict)  # what a rule's advice or code needs here, by topic

    timeline: str  # a sentence on how to record one
    launches: str  # likewise, the calls that launch its work; empty where there are none
    profiler: str = "torch.profiler"  # the module that records PyTorch on it
    queued_idle: str = _LOST_OR_SHARED  # why it can seem idle although work is queued
    counters: CounterTool | None = None

    @property
    def has_all_rules(self) -> bool:
        """Return whether every rule holds, those about memory too."""
        return self.causes is None

    def holds(self, cause: str) -> bool:
        return self.causes is None or cause in self.causes

    def translate(self, text: str) -> str:
        """Return prose in this platform's words. What stands in backticks is code, or a name from the profile."""
        if not self.words:
            return text
        words = "|".join(map(re.escape, self.words))
        return re.sub(rf"`[^`]*`|\b({words})(?=s?\b)", lambda found: self.words.get(found[1], found[0]), text)

    def label(self, text: str) -> str:
        """Translate a heading, such as "GPU time"."""
        translated = self.translate(text)
        return translated[:1].upper() + translated[1:]

    def respell(self, code: str) -> str:
        """Return PyTorch code as it is written for this platform."""
        for nvidia, own in self.spellings.items():
            code = code.replace(nvidia, own)
        return self.translate(code)
