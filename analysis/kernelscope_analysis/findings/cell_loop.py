"""A recurrent layer runs as a Python loop over its cell."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import rates
from kernelscope_analysis.findings.proposal import Proposal, replaced
from kernelscope_analysis.formatting import duration, plural
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.operators.cost import MATRIX_KINDS
from kernelscope_analysis.workload.phases import in_phase, with_backward
from kernelscope_analysis.workload.syncs import find_syncs

MIN_TIME_STEPS = 8

_LAYERS = {3: "GRU", 4: "LSTM"}  # by the number of gates
_GATING = re.compile(r"aten::(sigmoid_?|_thnn_fused_(lstm|gru)_cell)$")
_CANDIDATE = re.compile(r"aten::(tanh_?|_thnn_fused_(lstm|gru)_cell)$")


class CellLoop(NamedTuple):
    first: int  # timeline rows
    last: int
    time_steps: int
    layer: str
    width: int


def find(evidence: Evidence) -> Proposal | None:
    timeline, tflops, loops = evidence.timeline, evidence.hardware.tflops, list(_loops(evidence))
    if not (loops and "fp32" in tflops):
        return None
    rows = with_backward(evidence, *np.array([loop[:2] for loop in loops]).T)
    time_steps, main = sum(loop.time_steps for loop in loops), max(loops, key=lambda loop: loop.time_steps)
    passes = 3 if timeline.sites.in_backward[rows].any() else 1  # the backward pass is twice the forward one
    peak = tflops.get("tf32", tflops["fp32"]).attainable * 1e3 * rates.RECURRENT_GEMM
    gpu_ns = max(passes * time_steps * rates.RECURRENT_STEP_NS, evidence.roofline.flops[rows].sum() / peak)
    gpu_ns = min(gpu_ns, timeline.gpu.duration_ns[rows].sum())
    calls = passes * (rates.RECURRENT_CALLS[0] * len(loops) + rates.RECURRENT_CALLS[1] * time_steps)
    return Proposal(
        cause="cell_loop",
        title="A recurrent cell runs in a Python loop",
        fix=f"`nn.{main.layer}`",
        advice="The library's layer multiplies all time steps' inputs in one GEMM, and loops without Python. It needs "
        "the whole input sequence in advance, so it cannot feed an output back in. It may use TF32.",
        evidence=[
            f"The gates of {'an' if main.layer == 'LSTM' else 'a'} {main.layer} of width {main.width:,} are computed "
            f"for {plural(main.time_steps, 'time step')} in a row, with no other layer or sync between them.",
            f"That makes {evidence.per_step(len(rows)):,.0f} launches per step, for {duration(evidence.gpu_ms(rows))} "
            "of GPU work.",
        ],
        code=f"layer = nn.{main.layer}(input_size, {main.width})  # in place of the cell, with the same weights\n"
        "outputs, state = layer(inputs)  # inputs: (time, batch, input_size)",
        effort="low",
        changes_numerics=True,
        edits=[replaced(evidence, rows, gpu_ns * spread, calls * spread) for spread in rates.REWRITE_SPREAD],
        rows=rows,
        explains=["launch_overhead", "unfused_elementwise", "no_tensor_cores"],
    )


def _loops(evidence: Evidence) -> Iterator[CellLoop]:
    """Yield runs of GEMMs that give three or four gates of one width, each followed by sigmoids and a tanh."""
    timeline, sites, forward = evidence.timeline, evidence.timeline.sites, in_phase(evidence, "forward")
    forward &= ~timeline.in_graph  # a graph has no loop on the host
    gating, candidates = (
        evidence.replayed(forward & where_text(timeline.strings, sites.operator, pattern.match))
        for pattern in (_GATING, _CANDIDATE)
    )
    if min(len(gating), len(candidates)) < MIN_TIME_STEPS:
        return
    layers = evidence.replayed(forward & timeline.is_kind(*MATRIX_KINDS))
    results = [
        (cost.gemm.m, cost.gemm.n) if (cost := evidence.roofline.cost(row)) and cost.gemm else (0, 0) for row in layers
    ]
    # The library's cells have no norms and no dropout.
    is_foreign = timeline.is_kind("norm", "softmax", "reduction", "indexing")
    is_foreign |= where_text(timeline.strings, sites.operator, re.compile("dropout|bernoulli").search)
    syncs = find_syncs(evidence)
    cuts = np.union1d(evidence.launch_of_row[syncs.rows[syncs.is_needed]] + 1, evidence.steps.bounds)
    other_layers = np.cumsum(~forward & timeline.is_kind(*MATRIX_KINDS))[layers]
    piece = np.searchsorted(cuts, layers, side="right") + other_layers
    changes = np.flatnonzero(np.diff(np.c_[results, piece], axis=0).any(axis=1)) + 1
    for first, run in zip(np.r_[0, changes], np.split(layers, changes), strict=True):
        inside = [rows[(rows > run[0]) & (rows < run[-1])] for rows in (gating, candidates)] if len(run) else [run]
        # Each time step's gates follow its last GEMM.
        time_steps = 1 + min(len(np.unique(np.searchsorted(run, rows))) for rows in inside)
        if time_steps < MIN_TIME_STEPS or is_foreign[run[0] : run[-1]].any():
            continue
        width = min((tensor.dims[-1] for tensor in sites.tensors(inside[1][0]) if len(tensor.dims) == 2), default=0)
        if width and (layer := _LAYERS.get(results[first][1] / width)):
            tail = int(np.diff(run).max()) - 1  # the launches after the last GEMM, as in each time step before
            yield CellLoop(int(run[0]), min(int(run[-1]) + tail, len(timeline) - 1), time_steps, layer, width)
