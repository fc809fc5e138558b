"""The GPU runs dry while the host fetches a batch, or while a loader's workers hold its cores."""

import math
from dataclasses import replace

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.loader_cores import LoaderCores, loop_share
from kernelscope_analysis.findings.proposal import MIN_FIX_SPEEDUP, Proposal
from kernelscope_analysis.formatting import duration
from kernelscope_analysis.metrics.host_activity import WORKERS_RANGE
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import CpuUse, Profile
from kernelscope_analysis.replay.edit import Edit

HANDOVER_NS = 300_000  # taking a ready batch from a worker's queue
HEADROOM = 1.5  # workers beyond those that just keep up
LEFT_AT_WORST = 0.3  # of the time in the loader


def find(evidence: Evidence) -> Proposal | None:
    graph, real, profile = evidence.graph, evidence.real, evidence.timeline.profile
    loading_ms = real.per_step_ms(graph.input_ns.sum() * real.time_scale.plain)
    if not loading_ms:
        return None
    left = min(HANDOVER_NS * graph.steps / graph.input_ns.sum(), 1)
    has_workers = _has_range(profile, WORKERS_RANGE)
    share = loop_share(profile.cpu, real.ms, loading_ms) if profile.cpu and has_workers else 1.0
    own_cores = Edit(dispatch=share, plain=share, duration=share if graph.is_on_cpu else 1.0)
    edits = [replace(own_cores, input=left), Edit(input=max(left, LEFT_AT_WORST)), replace(own_cores, input=0.0)]
    rest_ms = real.ms / real.speedups(edits[:1])[0]
    # Workers that set the pace deliver a batch for each step, and are short of cores as much as the loop is.
    batch_ms = real.ms * share if has_workers else loading_ms
    cores = _limiting_cores(profile.cpu, real.ms, loading_ms, rest_ms)
    fixed_ms = cores.likely_ms if cores and not cores.are_too_few else rest_ms
    is_counted, now = not has_workers or bool(profile.loader_workers), profile.loader_workers or 1
    workers = max(math.ceil(HEADROOM * now * batch_ms / fixed_ms), now + 1)
    title, how = _describe(evidence, has_workers, share)
    proposal = Proposal(
        cause="input_stall",
        title=title,
        fix="More loader workers" if has_workers else "Loading in worker processes",
        advice="Prepare batches in worker processes, ahead of the step that needs them. If the machine lacks the "
        "cores, cache the preprocessing or move it to the GPU.",
        evidence=[f"Fetching a batch takes the host {evidence.describe_time(loading_ms)}.", how],
        code=_code(f"{workers}" if is_counted else f"{workers} * workers_now", fixed_ms),
        effort="low",
        edits=edits,
        explains=["launch_overhead", "host_sync"],
        loader_workers=workers if is_counted else None,
    )
    if not cores:
        return proposal
    proposal = replace(proposal, evidence=[*proposal.evidence, cores.describe()])
    return _with_more_cores(proposal, cores) if cores.are_too_few else _sharing_cores(proposal, cores, left)


def _limiting_cores(cpu: CpuUse | None, step_ms: float, loading_ms: float, rest_ms: float) -> LoaderCores | None:
    cores = cpu and LoaderCores(cpu, step_ms, loading_ms, rest_ms)
    return cores if cores and cores.worst_ms >= MIN_FIX_SPEEDUP * rest_ms else None


def _describe(evidence: Evidence, has_workers: bool, share: float) -> tuple[str, str]:
    """Return the finding's title, and how the batches are prepared."""
    profile = evidence.timeline.profile
    title = f"The {'step' if evidence.hardware.is_cpu else 'GPU'} waits for input"
    if share * MIN_FIX_SPEEDUP < 1:
        title = "The loader's workers take the loop's cores"
        how = f"The workers leave each of the loop's threads at most {share:.0%} of a core, so it runs more slowly."
    elif has_workers:
        how = "The DataLoader has worker processes, but they do not keep up."
        if profile.batch_wait_ms:
            how += " The wait was timed without the profiler. The timeline may not show it, since workers run ahead."
    elif _has_range(profile, "_SingleProcessDataLoaderIter"):
        how = "The DataLoader runs in the training process (`num_workers=0`)."
    else:
        how = "The batch is prepared in the process that launches the kernels."
    return title, how


def _with_more_cores(proposal: Proposal, cores: LoaderCores) -> Proposal:
    advice = (
        f"Give the process {cores.needed} cores or more, and prepare batches on them in worker processes. With "
        "the cores that it has, cache the preprocessing or move it to the GPU."
    )
    return replace(proposal, fix="More cores for the loader", advice=advice, effort="medium", loader_workers=None)


def _sharing_cores(proposal: Proposal, cores: LoaderCores, left: float) -> Proposal:
    code = proposal.code
    likely, worst = (max(1 - (cores.step_ms - ms) / cores.loading_ms, left) for ms in (cores.likely_ms, cores.worst_ms))
    if cores.threads_for_loop < cores.cpu.loop_threads:
        code = f"torch.set_num_threads({cores.threads_for_loop})  # leaves cores to the workers\n{code}"
    return replace(proposal, code=code, edits=[Edit(input=likely), Edit(input=max(worst, likely, LEFT_AT_WORST))])


def _code(workers: str, step_ms: float) -> str:
    return (
        f"loader = DataLoader(\n    dataset,\n    batch_size=batch_size,\n    num_workers={workers},"
        f"  # a batch is needed every {duration(step_ms)}\n    persistent_workers=True,\n    pin_memory=True,\n)"
    )


def _has_range(profile: Profile, part: str) -> bool:
    return bool(where_text(profile.strings, profile.ranges.name, lambda name: part in name).any())
