"""These types say what to fix. Every speedup is of the whole real step, and gains are never added up."""

from msgspec import Struct

from kernelscope_analysis.report.counters import Effort
from kernelscope_analysis.report.hotspots import Caller
from kernelscope_analysis.report.step import Bound, Slice


class Finding(Struct, kw_only=True):
    cause: str  # unique within a report
    title: str  # the problem
    fix: str  # the remedy in a few words, such as "CUDA graphs"
    advice: str
    evidence: list[str]
    where: list[Caller]
    kernel_ids: list[str]
    code: str  # to paste
    effort: Effort
    changes_numerics: bool
    speedup: float
    speedup_range: tuple[float, float]
    step_ms_after: float | None  # None without a timeline: the speedup is then of all kernel time
    needs: list[str] = []  # causes to fix first
    scope: str | None = None  # the part of the step that the fix covers, where it cannot cover all of it
    run_speedup: float | None = None  # of all steps together, where `speedup` is of one kind of step
    loader_workers: int | None = None  # how many the fix takes, if that is known and the cores suffice


class RuledOut(Struct, kw_only=True):
    """This names a usual fix that cannot be applied to the program as it is."""

    cause: str
    fix: str
    reason: str  # a sentence, with what must change first


class PlannedFix(Struct, kw_only=True):
    cause: str  # of a finding or an option
    fix: str
    scope: str | None
    changes_numerics: bool
    step_ms: float  # with this fix and all before it
    speedup: float  # likewise, over the step as it is


class Plan(Struct, kw_only=True):
    """The plan lists the few fixes that are worth making, in order."""

    fixes: list[PlannedFix]
    bound: Bound  # of the step with all of them
    next_limit: str  # in words


class WhatIf(Struct, kw_only=True):
    """This predicts the real step with several changes at once."""

    step_ms_before: float
    step_ms: float
    speedup: float
    bound: Bound
    next_limit: str  # in words
    critical_path: list[Slice]
