"""The Report is the one typed result behind every output. What an input lacks is None, never zero."""

import msgspec
from msgspec import Struct, structs

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.report.findings import Finding, Plan, PlannedFix, RuledOut, WhatIf
from kernelscope_analysis.report.hotspots import (
    Caller,
    Ceiling,
    Grouping,
    Hardware,
    Histogram,
    Hotspot,
    LaunchConfig,
    RooflinePoint,
)
from kernelscope_analysis.report.memory import Memory
from kernelscope_analysis.report.phases import Module, Phase
from kernelscope_analysis.report.ranks import Ranks
from kernelscope_analysis.report.serving import Kind, Serving, StepKind
from kernelscope_analysis.report.step import Launch, Slice, Step, Totals

__all__ = [
    "ANALYSIS_VERSION",
    "Caller",
    "Ceiling",
    "Finding",
    "Grouping",
    "Hardware",
    "Histogram",
    "Hotspot",
    "Launch",
    "LaunchConfig",
    "Memory",
    "Missing",
    "Module",
    "Phase",
    "Plan",
    "PlannedFix",
    "Ranks",
    "Report",
    "RooflinePoint",
    "RuledOut",
    "Slice",
    "Step",
    "Totals",
    "WhatIf",
]

SCHEMA_VERSION = 1  # of the JSON; adding a field with a default keeps it
ANALYSIS_VERSION = 8  # rises when the same input would give other figures


class Missing(Struct, kw_only=True):
    """This names something that the input lacks, and says how to collect it."""

    key: str  # timeline, launches, shapes, stacks, ...
    what: str
    how: str


class Report(Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    analysis_version: int = ANALYSIS_VERSION
    formats: list[str]
    device: str
    headline: str
    warnings: list[str]
    missing: list[Missing]
    totals: Totals
    step: Step | None
    launch: Launch | None
    hardware: Hardware
    modelled_share: float | None  # of kernel time, that has FLOPs and bytes
    hotspots: list[Hotspot]  # every kernel name, best first
    groups: dict[Grouping, list[Hotspot]]  # a grouping is absent where the input cannot give it
    findings: list[Finding]  # best first; empty for a healthy run
    minor_findings: list[Finding]  # those that gain under 5%
    options: list[Finding]  # bolder steps, such as a lower precision
    plan: Plan | None = None  # where there is a timeline, and a fix worth making
    ruled_out: list[RuledOut] = []  # usual fixes that would gain, but that this program cannot take
    phases: list[Phase] = []  # where the trace has operators or named ranges
    modules: list[Module] = []  # a tree in preorder, where the trace has modules
    ranks: Ranks | None = None  # where there are several, or collectives
    memory: Memory | None = None
    environment: dict[str, str] = {}  # versions and settings, where the input names them
    step_kinds: list[StepKind] = []  # of a run that serves a language model, as is the next
    serving: Serving | None = None
    kind: Kind | None = None  # where `of_kind` has narrowed the report

    def of_kind(self, kind: str) -> "Report":
        """Return the report with the step, findings and hotspots of one kind of step in place of its own."""
        chosen = next((each for each in self.step_kinds if each.kind == kind), None)
        if not (chosen and self.serving):
            others = ", ".join(each.kind for each in self.step_kinds)
            has = f"It has these kinds: {others}." if others else "No serving engine was recognised in it."
            raise InputError(f"This run has no {kind} step. {has}")
        serving = structs.replace(self.serving, kind=chosen.kind)
        return structs.replace(self, **structs.asdict(chosen.details), serving=serving, kind=chosen.kind)

    @property
    def leads_with_memory(self) -> bool:
        """Return whether memory comes before speed: it has stopped the job or will, or it is all that was recorded."""
        return bool(self.memory and (self.memory.is_urgent or not self.hotspots))

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, text: bytes | str) -> "Report":
        return msgspec.json.decode(text, type=cls)

    def hotspot(self, hotspot_id: str) -> Hotspot | None:
        return next((spot for spot in self.hotspots if spot.id == hotspot_id), None)
