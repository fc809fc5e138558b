"""Make one run out of what its files hold, counting each kernel execution once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

import numpy as np

from kernelscope_analysis.counters.names import function_name
from kernelscope_analysis.counters.passes import merge_passes
from kernelscope_analysis.errors import InputError
from kernelscope_analysis.formatting import plural
from kernelscope_analysis.profile import ABSENT, Device, Profile, Work

_SAME_TIME = 0.25  # by how much the passes of a counter tool may differ


def has_kernels(profile: Profile) -> bool:
    return _has_timeline(profile) or bool(len(profile.sums) or profile.counters)


def merge(found: Sequence[Profile]) -> list[Profile]:
    """Return one profile per process. Totals come from the timelines, or else the summaries, or the counters."""
    warnings: list[str] = []
    timelines = _distinct([profile for profile in found if _has_timeline(profile)], _timeline_fingerprint)
    timelines = _once_each(timelines)
    summaries = _distinct([profile for profile in found if len(profile.sums)], _sums_fingerprint)
    measured = _merged_counters([profile for profile in found if profile.counters is not None], warnings)
    processes = timelines or summaries or ([measured] if measured else [])
    if timelines:
        warnings += _check_one_run(timelines) + _check_summaries(timelines, summaries)
    elif len(summaries) > 1:
        warnings.append(_taken_as_processes(summaries))
    elif measured and measured.counters and not summaries:
        measured.sums = measured.counters.sums(measured.strings)
    if measured and (timelines or summaries):
        warnings += _attach(measured, processes)
    processes = sorted(processes, key=lambda profile: (profile.rank is None, profile.rank or 0))
    kept = {id(profile) for profile in processes}
    others = [warning for profile in found if id(profile) not in kept for warning in profile.warnings]
    processes[0].warnings = list(dict.fromkeys(processes[0].warnings + others + warnings))
    return processes


def _has_timeline(profile: Profile) -> bool:
    return bool((profile.gpu.work == Work.KERNEL).any())


def _distinct(profiles: Sequence[Profile], fingerprint: Callable[[Sequence[Profile]], Hashable]) -> list[Profile]:
    """Keep the fullest of the files that hold one recording, such as an export and the CSV made from it."""
    by_file: dict[str, list[Profile]] = defaultdict(list)
    for profile in profiles:
        by_file[profile.source].append(profile)
    if len(by_file) < 2:
        return list(profiles)
    kept: dict[Hashable, list[Profile]] = {}
    for held in sorted(by_file.values(), key=_detail, reverse=True):
        kept.setdefault(fingerprint(held), held)
    chosen = {held[0].source for held in kept.values()}
    return [profile for profile in profiles if profile.source in chosen]


def _once_each(profiles: Sequence[Profile]) -> list[Profile]:
    """Drop a merged file's ranks where their own files are there too, as SGLang saves both in one folder."""
    held = Counter(profile.source for profile in profiles)
    if len(held) in (1, len(profiles)):
        return list(profiles)
    alone = {_timeline_fingerprint([each])[1:] for each in profiles if held[each.source] == 1}
    return [each for each in profiles if held[each.source] == 1 or _timeline_fingerprint([each])[1:] not in alone]


def _detail(profiles: Sequence[Profile]) -> tuple[int, ...]:
    links = sum(int((profile.gpu.call != ABSENT).sum()) for profile in profiles)
    return links, sum(len(p.gpu) + len(p.calls) + len(p.ranges) + len(p.devices) for p in profiles)


def _timeline_fingerprint(profiles: Sequence[Profile]) -> tuple[int | None, int, int]:
    """Identify a recording by its kernels' times, since names and clocks differ between its forms."""
    starts, durations = [], []
    for profile in profiles:
        is_kernel = profile.gpu.work == Work.KERNEL
        starts.append(profile.gpu.start_ns[is_kernel] + (profile.origin_ns - profiles[0].origin_ns))
        durations.append(profile.gpu.duration_ns[is_kernel])
    start, duration = np.sort(np.concatenate(starts)), np.sort(np.concatenate(durations))
    # Ranks that run in lockstep can agree to the microsecond.
    rank = profiles[0].rank if profiles[0].world_size else None
    return rank, hash((start - start[0]).tobytes()), hash(duration.tobytes())


def _sums_fingerprint(profiles: Sequence[Profile]) -> Hashable:
    return sum(int(p.sums.calls.sum()) for p in profiles), sum(int(p.sums.total_ns.sum()) for p in profiles)


def _check_one_run(timelines: Sequence[Profile]) -> list[str]:
    files = list({profile.source: profile for profile in timelines}.values())
    if len(files) < 2:
        return []
    ranked = sorted((profile for profile in timelines if profile.rank is not None), key=lambda p: p.rank or 0)
    for one, other in pairwise(ranked):
        if one.rank == other.rank and one.source != other.source:
            raise _separate_runs(one, other, f"both are of rank {one.rank}")
        if one.world_size != other.world_size:
            raise _separate_runs(one, other, "they are of jobs with different numbers of ranks")
    apart = _apart_in_time(timelines)
    if len(ranked) == len(timelines):
        sources = " and ".join(profile.source for profile in apart or ())
        return [f"{sources} do not overlap in time, so they may be of different runs."] if apart else []
    if apart:
        raise _separate_runs(*apart, "they do not overlap in time")
    for one, other in pairwise(files):
        if one.format != other.format:
            raise _separate_runs(one, other, "they are of different profilers or forms, and their kernels differ")
    return [_taken_as_processes(files)]


def _apart_in_time(timelines: Sequence[Profile]) -> tuple[Profile, Profile] | None:
    """Return two profiles of different files with a gap between them that no other bridges."""

    def end(profile: Profile) -> int:
        return profile.origin_ns + max(
            int(table.end_ns.max(initial=0)) for table in (profile.gpu, profile.calls, profile.ranges)
        )

    latest, *later = sorted(timelines, key=lambda profile: profile.origin_ns)
    for profile in later:
        if profile.origin_ns > end(latest) and profile.source != latest.source:
            return latest, profile
        latest = max(latest, profile, key=end)
    return None


def _separate_runs(one: Profile, other: Profile, reason: str) -> InputError:
    return InputError(
        f"{one.source} and {other.source} are separate recordings, not the ranks of one run: {reason}. "
        "Analyse one at a time, or compare them."
    )


def _taken_as_processes(profiles: Sequence[Profile]) -> str:
    return (
        f"{profiles[0].source} and {plural(len(profiles) - 1, 'other file')} do not name their ranks. They are taken "
        "as processes of one run, and their totals are added. If they are separate runs, analyse one at a time."
    )


def _check_summaries(timelines: Sequence[Profile], summaries: Sequence[Profile]) -> list[str]:
    counts = [int((profile.gpu.work == Work.KERNEL).sum()) for profile in timelines]
    foreign = [profile.source for profile in summaries if profile.sums.calls.sum() not in (*counts, sum(counts))]
    return [f"{foreign[0]} counts other kernels than the timeline does, and is left out."] if foreign else []


def _merged_counters(profiles: Sequence[Profile], warnings: list[str]) -> Profile | None:
    profiles = sorted(profiles, key=lambda profile: -len(profile.counters.values if profile.counters else ()))
    tables = [profile.counters for profile in profiles if profile.counters is not None]
    if not any(tables):
        return None
    fullest = profiles[0]
    for profile, table in zip(profiles, tables, strict=True):
        if table.vendor != tables[0].vendor:
            raise _separate_runs(fullest, profile, "they are of different vendors' GPUs")
    merged = merge_passes(tables) if len(tables) > 1 else tables[0]
    for profile, table in zip(profiles[1:], tables[1:], strict=True):
        fullest.devices = fullest.devices or profile.devices
        if len(table) == len(merged) and abs(table["duration_ns"].sum() / merged["duration_ns"].sum() - 1) > _SAME_TIME:
            warnings.append(
                f"{profile.source} times the same kernels differently from {fullest.source}. They count once, with "
                "the latter's figures. To see a change, analyse each by itself."
            )
    fullest.counters = merged
    return fullest


def _attach(measured: Profile, processes: Sequence[Profile]) -> list[str]:
    for profile in processes:
        profile.counters = measured.counters
    host = processes[0]
    kernels = np.unique(np.concatenate([host.gpu.name[host.gpu.work == Work.KERNEL], host.sums.name]))
    functions = {function_name(host.strings[code]) for code in kernels}
    if functions.isdisjoint(map(function_name, set(measured.counters.kernels if measured.counters else ()))):
        return [f"No kernel of {measured.source} is in {host.source}, so its counters are not used."]
    theirs = next(iter(measured.devices.values()), None)
    ours = next(iter(host.devices.values()), None)
    if theirs and not ours:
        for profile in processes:
            profile.devices = dict.fromkeys(np.unique(profile.gpu.device).tolist() or [0], theirs)
    elif theirs and ours and _are_different(theirs, ours):
        return [f"{measured.source} was measured on another GPU than {host.source}, so its gains may not carry over."]
    return []


def _are_different(one: Device, other: Device) -> bool:
    return any(a and b and a != b for a, b in ((one.name, other.name), (one.architecture, other.architecture)))
