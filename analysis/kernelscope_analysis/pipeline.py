"""Run the stages of an analysis in order: read, validate, gather evidence, find fixes, and fill the Report."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from msgspec import structs

from kernelscope_analysis import counters, hardware, readers, snapshot
from kernelscope_analysis.assembly import remarks
from kernelscope_analysis.assembly.details import describe_details, describe_sums
from kernelscope_analysis.assembly.findings import advise
from kernelscope_analysis.assembly.ranks import describe_ranks
from kernelscope_analysis.assembly.serving import describe_serving, serving_headline
from kernelscope_analysis.assembly.step_kinds import describe_groups, describe_kinds
from kernelscope_analysis.assembly.totals import kernel_sums, totals
from kernelscope_analysis.comparison import THRESHOLD, Comparison, judge
from kernelscope_analysis.metrics.collectives import match_ranks
from kernelscope_analysis.metrics.timeline import Timeline, timed_devices
from kernelscope_analysis.options import Options, Progress
from kernelscope_analysis.profile import Device, Profile
from kernelscope_analysis.report import Report
from kernelscope_analysis.result import Analysis
from kernelscope_analysis.validation import validate
from kernelscope_analysis.workload.step_groups import gather

READING_SHARE = 0.8  # of the time, for the progress bar

AnyPath = str | PathLike[str]


def analyze(
    paths: AnyPath | Iterable[AnyPath], options: Options | None = None, progress: Progress | None = None
) -> Analysis:
    """Analyse the files, folders and archives that make up one run. Raise InputError for input that it cannot use."""
    files = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    tell = progress or (lambda stage, share: None)
    profiles = readers.read(files, lambda stage, share: tell(stage, share * READING_SHARE))
    return analyze_profiles(profiles, options or Options(), tell)


def compare(
    baselines: AnyPath | Analysis | Iterable[AnyPath | Analysis], run: AnyPath | Analysis, threshold: float = THRESHOLD
) -> Comparison:
    """Judge a run against one or more others, oldest first. Each path is one run. A threshold of 0.02 is 2%."""
    earlier = [baselines] if isinstance(baselines, str | PathLike | Analysis) else baselines
    *digests, digest = ((each if isinstance(each, Analysis) else analyze(each)).digest for each in (*earlier, run))
    return judge(digests, digest, threshold)


def analyze_profiles(
    recorded: Sequence[Profile], options: Options, progress: Progress = lambda stage, share: None
) -> Analysis:
    progress("Replaying the step", READING_SHARE)
    profiles = [validate(profile) for profile in recorded]
    step_ms = options.step_ms or max((each.step_ms for each in profiles if each.step_ms), default=None)
    timelines = [Timeline(profile) for profile in profiles if timed_devices(profile)]
    world = match_ranks(timelines, step_ms, options.step_range) if timelines else None
    timeline = world.typical.timeline if world else None
    gpu = hardware.describe(_device(profiles, timeline), options)
    evidence, serving_run = gather(world, gpu, step_ms) if world else (None, None)

    progress("Pricing fixes", 0.9)
    sums = kernel_sums(profiles)
    counted = next((each for each in (timeline and timeline.profile, *profiles) if each and each.counters), None)
    diagnoses = counters.diagnose(counted, gpu) if counted else {}
    advice = advise(evidence, diagnoses, sums)

    progress("Ranking hotspots", 0.95)
    whole, ranks, say = totals(sums, timeline), describe_ranks(evidence) if evidence else None, gpu.platform.translate
    main = describe_details(evidence, advice, diagnoses, ranks) if evidence else None
    details = structs.asdict(main.details) if main else describe_sums(profiles, gpu, whole, sums, advice, diagnoses)
    read = {warning for profile in recorded for warning in profile.warnings}  # these name the user's files
    warnings = [each if each in read else say(each) for profile in profiles for each in profile.warnings]
    caveats = remarks.caveats(main.evidence, main.details.step) if main else []
    missing = remarks.missing(profiles, evidence, gpu.platform)
    report = Report(
        formats=_formats(profiles),
        device=gpu.name,
        warnings=list(dict.fromkeys([*warnings, *map(say, caveats)])),
        missing=[structs.replace(each, what=say(each.what)) for each in missing],
        totals=whole,
        hardware=gpu,
        **details,
        ranks=ranks,
        environment={label: text for each in reversed(profiles) for label, text in each.environment.items()},
    )
    groups = describe_groups(serving_run, main, diagnoses, sums) if serving_run and main else []
    if serving_run and main:
        report.step_kinds = describe_kinds(serving_run, groups)
        report.serving = describe_serving(serving_run, main.evidence)
        report.headline = say(serving_headline(report.serving, report.step_kinds, main))
    if any(each.memory or each.snapshots for each in profiles):
        from kernelscope_analysis.assembly.memory import describe_memory, with_memory  # most runs need none of it

        report.memory = describe_memory(profiles, evidence, _device(profiles, timeline), advice)
        report.headline = with_memory(report.headline, report.memory)
    return Analysis(report, recorded, main, serving_run, groups)


def _formats(profiles: Sequence[Profile]) -> list[str]:
    tools = [each.counters.tool for each in profiles if each.counters and each.counters.tool not in each.format]
    beside = [f"{tool} counters" for tool in tools] + [snapshot.FORMAT for each in profiles if each.snapshots]
    return list(dict.fromkeys([profile.format for profile in profiles] + beside))


def _device(profiles: Sequence[Profile], timeline: Timeline | None) -> Device:
    described = [device for profile in profiles for device in profile.devices.values()]
    device = (timeline.profile.devices.get(timeline.device) if timeline else None) or next(iter(described), Device())
    return hardware.with_vendor(device, profiles[0])
