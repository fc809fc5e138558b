"""Price in step time the fixes that save memory, by replaying the step with the work that each one adds."""

from collections.abc import Sequence

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.memory.fixes import LOSS_CHUNKS
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.profile import Mask
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.replay.simulation import step_times_ns
from kernelscope_analysis.report import Finding
from kernelscope_analysis.workload.phases import backward_passes, in_phase

# These fixes also save time, and the finding of that name has priced it.
_SPEED_CAUSES = {"fused_optimizer": "unfused_optimizer", "mixed_precision": "mixed_precision"}


def step_ms_after(evidence: Evidence, cause: str, priced: Sequence[Finding]) -> float | None:
    if cause in _SPEED_CAUSES:
        return next((each.step_ms_after for each in priced if each.cause == _SPEED_CAUSES[cause]), None)
    if not backward_passes(evidence):
        return None
    forward, durations = in_phase(evidence, "forward"), evidence.timeline.gpu.duration_ns.clip(min=1)
    if cause == "smaller_micro_batch":
        halved = forward | evidence.timeline.sites.in_backward
        work, launches = 1 + halved * np.minimum(rates.KERNEL_OVERHEAD_NS / durations, 1), 1.0 + halved
    elif cause == "recomputation":
        again = forward & _is_repeated(evidence, forward)
        work, launches = 1.0 + again, 1 + again * (1 + rates.CHECKPOINT_HOOKS)
    elif cause == "chunked_loss":
        again = _from_output_layer(evidence, forward)
        work, launches = 1.0 + again, np.where(again, 3.0 * LOSS_CHUNKS, 1)  # forward, again, and backward
    else:
        return None
    edit = Edit.launches(evidence.graph.pick(work, 1), evidence.graph.pick(launches, 1))
    return float(step_times_ns(evidence.graph, [(evidence.real.time_scale, edit)])[0] / 1e6)


def _is_repeated(evidence: Evidence, forward: Mask) -> Mask:
    """Select the launches that a forward pass makes more than once with the same shapes, as its layers do."""
    timeline = evidence.timeline
    kind = distinct(timeline.gpu.name, timeline.sites.operator, timeline.sites.inputs)[1]
    counts = np.bincount(kind[evidence.replayed(forward)], minlength=kind.max() + 1)
    return counts[kind] > len(backward_passes(evidence))


def _from_output_layer(evidence: Evidence, forward: Mask) -> Mask:
    """Select each forward pass's last GEMM, and all that follows it up to the backward pass."""
    gemms = np.flatnonzero(forward & evidence.timeline.is_kind(*MATRIX_KINDS))
    chosen = np.zeros(len(forward), bool)
    for rows in backward_passes(evidence):
        if len(earlier := gemms[gemms < rows[0]]):
            chosen[earlier[-1] : rows[0]] = True
    return chosen & forward
