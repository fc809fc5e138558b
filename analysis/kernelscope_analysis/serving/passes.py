"""Find a model's forward passes from its kernels. Each runs the layers and the LM head, and then chooses a token."""

import re
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.calls import WHOLE_GRAPH
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import Direction, Ints, Mask

MIN_LAYERS = 2
ARGMAX = re.compile(r"ArgMax")
_TOP_K = re.compile(r"topk", re.IGNORECASE)
# `generate` ends each step with `unfinished & ~done`, and reads `unfinished.max() == 0` back.
_STOPPING_CHECK = ("bitwise_not", "BitwiseAnd", "MaxNan", "CompareEq")


class Parts(NamedTuple):
    """Each part selects timeline rows. What no part holds prepares the step's inputs."""

    layers: Mask
    head: Mask  # the GEMM that gives the logits
    sampler: Mask  # all that follows it
    in_graph: Mask


def cut_passes(timeline: Timeline) -> Ints | None:
    """Return the rows at which the passes begin, and at which the last one ends."""
    first = int(np.argmax(timeline.issued_ns >= 0))
    # A graph that is traced as a whole may hide several layers.
    layers = (timeline.is_kind("attention", "softmax") & timeline.is_kernel) + MIN_LAYERS * whole_graphs(timeline)
    attention = np.repeat(np.arange(first, len(timeline)), layers[first:])
    # Beam search takes the top k. So does an expert router, but in every layer.
    for chooses in (timeline.named(ARGMAX.search) | timeline.is_kind("sampling"), timeline.named(_TOP_K.search)):
        choices = np.flatnonzero(chooses)
        after_layer = np.searchsorted(attention, choices)
        is_last = np.diff(after_layer, append=len(attention) + 1) > 0
        choices = choices[is_last & (after_layer > 0)]
        if 0 < len(choices) <= len(attention) / MIN_LAYERS:
            return np.union1d(first, _read_back(timeline, choices))
    return None


def whole_graphs(timeline: Timeline) -> Mask:
    """Select the graphs whose kernels were not traced."""
    return timeline.named(lambda name: name.startswith(WHOLE_GRAPH))


def _read_back(timeline: Timeline, choices: Ints) -> Ints:
    """Return where each pass ends: once its tokens have gone to the host, if they do before the next pass."""
    downloads, gemms = (
        np.r_[np.flatnonzero(rows), len(timeline)]
        for rows in (timeline.gpu.direction == Direction.TO_HOST, timeline.is_kind("matmul") | whole_graphs(timeline))
    )
    download, gemm = (rows[np.searchsorted(rows[:-1], choices)] for rows in (downloads, gemms))
    return np.where(download < gemm, download, choices) + 1


def checks_stopping(timeline: Timeline, bounds: Ints) -> bool:
    """Return whether a pass ends with the kernels of the stopping check in Hugging Face's `generate`."""
    end = bounds[len(bounds) // 2]
    names = " ".join(timeline.strings[code] for code in timeline.gpu.name[max(end - 8, 0) : end])
    return bool(re.search(".*".join(_STOPPING_CHECK), names))


def find_parts(timeline: Timeline, bounds: Ints) -> Parts:
    gpu, is_graph = timeline.gpu, whole_graphs(timeline)
    layers, head, sampler = np.zeros((3, len(timeline)), bool)
    gemms = np.flatnonzero(timeline.is_kind("matmul") & timeline.is_kernel | is_graph)
    transfers = np.r_[-1, np.flatnonzero(np.isin(gpu.direction, (Direction.TO_DEVICE, Direction.TO_HOST)))]
    edges = np.searchsorted(gemms, bounds)
    for start, end, first, last in zip(bounds[:-1], bounds[1:], edges[:-1], edges[1:] - 1, strict=True):
        if first < last or (first == last and is_graph[gemms[last]]):
            # A split-K GEMM ends with a short kernel of its own.
            top = gemms[last - ("splitKreduce" in timeline.strings[gpu.name[gemms[last]]])]
            top += is_graph[top]  # the head is hidden in it
            layers[max(start, transfers[np.searchsorted(transfers, gemms[first]) - 1] + 1) : top] = True
            head[top : gemms[last] + 1] = sampler[gemms[last] + 1 : end] = True
    return Parts(layers, head, sampler & ~head, timeline.in_graph)
