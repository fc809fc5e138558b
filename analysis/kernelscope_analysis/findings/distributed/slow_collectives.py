"""Collectives move their data far more slowly than the link between the GPUs allows."""

from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.findings.distributed.replayed import transfers_of
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import figure, size
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.profile import Floats, Ints
from kernelscope_analysis.workload.bandwidth import expected_bandwidth

# Of the link's bandwidth. Compute that runs beside a collective, or a small group, can halve it.
SLOW_SHARE = 1 / 4
SLOW_NETWORK_SHARE = 1 / 8  # half of what 100 Gb/s gives, since the trace does not name the network

_CODE = """\
# Run once with NCCL_DEBUG=INFO, and read how each channel connects:
#   within a node "via P2P" is right, and "via SHM" is slow;
#   between nodes "GDRDMA" is right, and "NET/Socket" is slow.
# Then unset NCCL_P2P_DISABLE and NCCL_IB_DISABLE, and check NCCL_IB_HCA and NCCL_NET_GDR_LEVEL.
# A container needs all the node's GPUs, and --ipc=host."""


class SlowGroup(NamedTuple):
    calls: Ints  # the analysed rank's
    link: str
    reached_gb_s: Floats  # by call, as are the next two
    expected_gb_s: Floats
    saved_ns: Floats


def find(evidence: Evidence) -> Proposal | None:
    if not (slow := slow_groups(evidence)):
        return None
    own, transfers = evidence.world.typical, transfers_of(evidence)
    saved_ns = np.zeros(len(own.calls))
    for each in slow:
        saved_ns[each.calls] = each.saved_ns * evidence.real.time_scale.gpu
    worst = max(slow, key=lambda each: each.saved_ns.sum())
    at = int(worst.saved_ns.argmax())
    call, saved_ns = worst.calls[at], saved_ns[transfers.call]
    is_matched = own.has_all_peers[call]
    return Proposal(
        cause="slow_collectives",
        title="The collectives are far slower than the link",
        fix="Collectives at the link's speed",
        advice=f"Check that the library really uses {worst.link}, and has not fallen back to host memory or to "
        "sockets. If the ranks are joined by something slower, the gain takes placing them on such a link.",
        evidence=[
            f"The `{own.calls.names[call]}` of {size(own.calls.bytes[call])} among {own.calls.group_size[call]} ranks "
            f"reaches {figure(worst.reached_gb_s[at])} GB/s of bus bandwidth at best. At that size, {worst.link} gives "
            f"about {figure(worst.expected_gb_s[at])} GB/s.",
            "Waiting for other ranks is not counted."
            if is_matched
            else "A rank that is late for every collective would look the same. Add the other ranks' traces to tell.",
        ],
        code=_CODE,
        effort="medium",
        edits=[transfers.shortened(saved_ns * share) for share in (1, 0.75 if is_matched else 0)],
        rows=evidence.graph.work[transfers.row[saved_ns > 0]],
    )


@cached
def slow_groups(evidence: Evidence) -> list[SlowGroup]:
    """Return the process groups in which no large collective comes near the link's bandwidth."""
    own, found = evidence.world.typical, []
    calls, (expected_gb_s, links) = own.calls, expected_bandwidth(own, evidence.hardware)
    transfer_ns = (calls.duration_ns - np.nan_to_num(own.waiting_ns)).clip(min=1)
    # Without the other ranks, the fastest of like calls is the one that waited least.
    for same in groups(np.flatnonzero(~own.has_all_peers), calls.group, calls.bus_bytes.astype(np.int64)):
        transfer_ns[same] = transfer_ns[same].min()
    for same in groups(np.flatnonzero(~np.isnan(expected_gb_s)), calls.group, calls.group_size):
        link, reached = links[same[0]], calls.bus_bytes[same] / transfer_ns[same]
        if link and (reached < expected_gb_s[same] * (SLOW_NETWORK_SHARE if link.is_network else SLOW_SHARE)).all():
            saved_ns = transfer_ns[same] - calls.bus_bytes[same] / expected_gb_s[same]
            found.append(SlowGroup(same, link.name, reached, expected_gb_s[same], saved_ns))
    return found
