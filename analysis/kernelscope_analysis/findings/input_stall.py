"""The GPU runs dry while the host fetches a batch."""

import math
import re

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import duration
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import Profile
from kernelscope_analysis.replay.edit import Edit

HANDOVER_NS = 300_000  # taking a ready batch from a worker's queue
HEADROOM = 1.5  # workers beyond those that just keep up


def find(evidence: Evidence) -> Proposal | None:
    graph, real, profile = evidence.graph, evidence.real, evidence.timeline.profile
    loading_ms = real.per_step_ms(graph.input_ns.sum() * real.time_scale.plain)
    if not loading_ms:
        return None
    left = min(HANDOVER_NS * graph.steps / graph.input_ns.sum(), 1)
    edits = [Edit(input=left), Edit(input=max(left, 0.3)), Edit(input=0.0)]
    rest_ms = real.ms / real.speedups(edits[:1])[0]
    factor = max(math.ceil(HEADROOM * loading_ms / rest_ms), 2)

    def has_range(part: str) -> bool:
        return bool(where_text(profile.strings, profile.ranges.name, lambda name: part in name).any())

    if has_workers := has_range("_MultiProcessingDataLoaderIter"):
        workers, how = f"{factor} * workers_now", "The DataLoader has worker processes, but too few to keep up."
    elif has_range("_SingleProcessDataLoaderIter"):
        workers, how = str(factor), "The DataLoader runs in the training process (`num_workers=0`)."
    else:
        workers, how = str(factor), "The batch is prepared in the process that launches the kernels."
    fix = "More loader workers" if has_workers else "Loading in worker processes"
    facts = [f"Fetching a batch takes the host {evidence.describe_time(loading_ms)}.", how]
    # Behind workers, the time in the loader is only the wait, which does not tell how much work a batch takes.
    if not has_workers and (cores := _cores(profile)):
        least_ms = min(loading_ms / (cores - 1), real.ms) if cores > 1 else real.ms  # the loop keeps one core busy
        if least_ms > rest_ms:
            edits.append(Edit(input=min(max(1 - (real.ms - least_ms) / loading_ms, left), 1)))
            fix += " with enough cores"
            facts.append(
                f"If that time is computation and not I/O, the gain needs {1 + math.ceil(loading_ms / rest_ms)} cores. "
                f"The process may use {cores}, with which a step would still take {duration(least_ms)} or longer."
            )
    return Proposal(
        cause="input_stall",
        title=f"The {'step' if evidence.hardware.is_cpu else 'GPU'} waits for input",
        fix=fix,
        advice="Prepare batches in worker processes, ahead of the step that needs them. If the machine lacks the "
        "cores, cache the preprocessing or move it to the GPU.",
        evidence=facts,
        code=f"loader = DataLoader(\n    dataset,\n    batch_size=batch_size,\n    num_workers={workers},"
        f"  # a batch is needed every {duration(rest_ms)}\n    persistent_workers=True,\n    pin_memory=True,\n)",
        effort="low",
        edits=edits,
        explains=["launch_overhead", "host_sync"],
    )


def _cores(profile: Profile) -> int | None:
    text = profile.environment.get("CPU cores", "")
    return int(text) if re.fullmatch(r"\d{1,6}", text) else None
