"""An update is accumulated from micro-batches that are too small to keep the GPU busy."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.memory_budget import free_memory, kept_bytes
from kernelscope_analysis.findings.proposal import Proposal, retimed
from kernelscope_analysis.formatting import duration
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.profile import Ints
from kernelscope_analysis.replay.edit import Edit
from kernelscope_analysis.workload.parameters import stored_gradients
from kernelscope_analysis.workload.phases import backward_passes, in_phase

MIN_SHARED_KERNELS = 0.9  # between one micro-batch and the next
CHECKPOINTED_SHARE = 0.25  # assumed: of checkpointed layers' activations, what is in memory at once


def find(evidence: Evidence) -> Proposal | None:
    timeline, count = evidence.timeline, count_micro_batches(evidence)
    if count < 2:
        return None
    repeated = in_phase(evidence, "forward") | timeline.sites.in_backward
    rows, room = evidence.replayed(repeated & ~timeline.is_communication), free_memory(evidence)
    # Checkpointed layers keep only their inputs, and the activations of the one that is being recomputed.
    forward, again = (
        kept_bytes(evidence, evidence.replayed(in_phase(evidence, key))) for key in ("forward", "recomputation")
    )
    each = (forward - again + again * CHECKPOINTED_SHARE) / len(backward_passes(evidence))
    factor = max(size for size in range(1, count + 1) if count % size == 0 and (size - 1) * each <= room.bytes)
    if factor < 2 or not each:  # without shapes, the memory that it needs is unknown
        return None

    # A launch's fixed cost is paid once for the larger micro-batch, on the host and on the GPU.
    def merged(start_up_ns: float, host_spread: float) -> Edit:
        durations = timeline.gpu.duration_ns[rows]
        left = np.where(repeated[evidence.launch_of_row], min(host_spread / factor, 1), 1.0)
        new_ns = durations - np.minimum(durations, start_up_ns) * (1 - 1 / factor)
        return Edit(gap=left, dispatch=left, plain=left) & retimed(evidence, rows, new_ns)

    launches = evidence.per_step(len(rows))
    return Proposal(
        cause="small_microbatches",
        title="The micro-batches are too small for the GPU",
        fix=f"Micro-batches {factor} times as large",
        advice="Fewer, larger micro-batches give the same update with fewer launches. With batch norm, the statistics "
        "are then those of the larger micro-batch.",
        evidence=[
            f"An update accumulates {count} micro-batches of {launches / count:,.0f} launches, which take the GPU "
            f"{duration(evidence.gpu_ms(rows) / launches)} each.",
            f"The same work could be done in {count // factor}. {room.describe((factor - 1) * each)}",
        ],
        code=f"micro_batch_size *= {factor}  # in Hugging Face's Trainer: per_device_train_batch_size\n"
        f"accumulation_steps = {count // factor}  # not {count}; there: gradient_accumulation_steps",
        effort="low",
        edits=[merged(rates.KERNEL_OVERHEAD_NS, 1), merged(0, 1.3), merged(3 * rates.KERNEL_OVERHEAD_NS, 1)],
        rows=rows,
        where=[],
        explains=["launch_overhead", "unfused_elementwise", "host_sync", "host_work"],
    )


def count_micro_batches(evidence: Evidence) -> int:
    """Count the alike backward passes per optimizer step. A pass for a higher derivative is not alike."""
    timeline, passes = evidence.timeline, backward_passes(evidence)
    updates = evidence.replayed(timeline.sites.in_optimizer)
    if len(passes) < 2 or not len(updates):
        return 1
    update = np.searchsorted(updates, [rows[0] for rows in passes]) % len(updates)
    counts = np.unique(update, return_counts=True)[1]
    if np.ptp(counts) or counts[0] < 2:
        return 1
    if _changes_weights(evidence, np.arange(passes[-2][-1], passes[-1][0])):
        return 1
    rows = np.r_[passes[-2], passes[-1]]
    kernel = distinct(timeline.sites.operator[rows])[1]
    one, other = (np.bincount(part, minlength=kernel.max() + 1) for part in np.split(kernel, [len(passes[-2])]))
    shorter, longer = sorted((one.sum(), other.sum()))
    are_alike = np.minimum(one, other).sum() >= MIN_SHARED_KERNELS * shorter > 0.6 * longer
    return int(counts[0]) if are_alike else 1


def _changes_weights(evidence: Evidence, rows: Ints) -> bool:
    """Return whether these launches write to a weight, as adversarial training does between its two passes."""
    sites, weights = evidence.timeline.sites, {each.dims for each in stored_gradients(evidence) if len(each.dims) > 1}
    operators = ((evidence.timeline.strings[sites.operator[row]], sites.tensors(row)) for row in rows[1:])
    return any(
        name.endswith(("add_", "sub_")) and ("_foreach" in name or any(each.dims in weights for each in tensors[:1]))
        for name, tensors in operators
    )
