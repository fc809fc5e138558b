"""Copies from ordinary memory are staged through a small pinned buffer, and hold up the host."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import transfers
from kernelscope_analysis.findings.proposal import Proposal, retimed
from kernelscope_analysis.formatting import duration, figure, size
from kernelscope_analysis.profile import Direction
from kernelscope_analysis.replay.edit import Edit

UPLOAD = """\
loader = DataLoader(dataset, batch_size, num_workers=4, pin_memory=True)  # or pin a buffer once, and refill it
for batch in loader:
    batch = batch.to("cuda", non_blocking=True)"""

DOWNLOAD = """\
staging = torch.empty(result.shape, dtype=result.dtype, pin_memory=True)  # once
staging.copy_(result, non_blocking=True)
torch.cuda.current_stream().synchronize()  # before reading it"""


def find(evidence: Evidence) -> Proposal | None:
    gpu, graph = evidence.timeline.gpu, evidence.graph
    pageable = transfers.bulk(evidence, Direction.TO_DEVICE, Direction.TO_HOST) & (gpu.pageable == 1)
    rows = evidence.replayed(pageable)
    if not len(rows):
        return None
    uploads, rate = transfers.pageable_uploads(evidence), transfers.pinned_gb_s(evidence)
    # An upload no longer blocks. A download's reader must still wait for it.
    staging = np.where(graph.is_wait & np.isin(graph.call, gpu.call[rows]), 0.0, 1.0)
    unblocked = Edit(
        waits=np.where(transfers.waits_after(evidence, uploads), 0.0, 1.0),
        plain=staging,
        dispatch=staging,
        gap=np.where(graph.pick(pageable, False) & (graph.delay_ns > 0), 0.0, 1.0),
    )
    moved, time = gpu.bytes[rows].sum(), max(gpu.duration_ns[rows].sum(), 1)
    return Proposal(
        cause="pageable_copy",
        title="Copies use pageable memory",
        fix="Pinned memory",
        advice="Keep the host's side of these copies in pinned memory, and copy asynchronously. The GPU "
        "then reads it directly, at the full speed of the link, while the host goes on.",
        evidence=[
            f"A step copies {size(evidence.per_step(moved))} to or from pageable memory, "
            f"which takes {duration(evidence.gpu_ms(rows))} at {figure(moved / time)} GB/s.",
            f"Pinned memory reaches about {rate:.0f} GB/s on this GPU's link.",
        ],
        code=UPLOAD if gpu.bytes[rows[uploads[rows]]].sum() >= moved / 2 else DOWNLOAD,
        effort="low",
        edits=[
            retimed(evidence, rows, transfers.COPY_START_NS + gpu.bytes[rows] / (rate * share)) & unblocked
            for share in (1, 0.5, 1.1)  # half, where the slot is a generation older than the GPU
        ],
        rows=rows,
    )
