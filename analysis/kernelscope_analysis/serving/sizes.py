"""Read how many tokens and requests a step holds from its operators' shapes, or else from its kernels' grids."""

import numpy as np

from kernelscope_analysis.metrics.roofline import RooflineModel
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import ABSENT, Ints, Mask
from kernelscope_analysis.serving.passes import ARGMAX, Parts

# An engine captures sizes that double up to 8, and then lie closer together.
MAX_PADDING_FACTOR = 2


class Sizes:
    """Each method returns a count for each step, or ABSENT."""

    def __init__(self, timeline: Timeline, roofline: RooflineModel, bounds: Ints, parts: Parts) -> None:
        self._timeline, self._roofline, self._bounds, self._parts = timeline, roofline, bounds, parts
        rows = [cost.gemm.m if cost and cost.gemm and cost.gemm.batch == 1 else ABSENT for cost in roofline.costs]
        is_linear = roofline.modelled & ~timeline.sites.is_inferred
        self._gemm_rows = np.where(is_linear, np.array(rows, np.int64)[roofline.cost_index], ABSENT)

    def tokens(self) -> Ints:
        """Return the rows of the layers' GEMMs, or the blocks of the KV cache's writes, one for each token."""
        eager, grid = self._parts.layers & ~self._parts.in_graph, self._timeline.gpu.grid_x
        writes = self._timeline.named(lambda name: "and_cache" in name)
        return _first(self._usual(self._gemm_rows, eager, self._roofline.flops), self._usual(grid, eager & writes))

    def requests(self) -> Ints:
        """Return the rows of the logits. A sampler's reductions over the vocabulary launch a block for each."""
        timeline, parts = self._timeline, self._parts
        by_row = timeline.named(lambda name: ARGMAX.search(name) or "cunn_SoftMax" in name or "SamplingFrom" in name)
        blocks = self._usual(timeline.gpu.grid_x, parts.sampler & by_row)
        return _first(blocks, self._usual(self._gemm_rows, parts.head))

    def captured(self, tokens: Ints) -> Ints:
        """Return the size that each step's graph was captured for. Its norms launch a block for each token."""
        timeline, replayed = self._timeline, self._parts.layers & self._parts.in_graph
        by_token = replayed & timeline.is_kind("kv_cache", "norm", "reduction")
        least = np.zeros(len(timeline), np.int64)
        least[self._bounds[0] : self._bounds[-1]] = np.repeat(tokens, np.diff(self._bounds))
        found = []
        for sizes, rows in ((self._gemm_rows, replayed), (timeline.gpu.grid_x, by_token)):
            found.append(self._usual(sizes, rows & (sizes >= least) & (sizes < MAX_PADDING_FACTOR * least)))
        return _first(*found)

    def kv_tokens(self) -> Ints:
        """Return the keys that attention reads in one layer, where its operator has each request's."""
        roofline = self._roofline
        keys = np.full(len(roofline.costs), ABSENT)
        indices, first = np.unique(roofline.cost_index, return_index=True)
        for index, row in zip(indices.tolist(), first.tolist(), strict=True):
            if (cost := roofline.costs[index]) and cost.attention and len(key := roofline.inputs(row)[1].dims) == 4:
                keys[index] = key[0] * key[2 if roofline.operator(row).startswith("_scaled_dot") else 1]
        return self._usual(keys[roofline.cost_index], self._parts.layers & ~self._parts.in_graph)

    def _usual(self, values: Ints, rows: Mask, weights: np.ndarray | None = None) -> Ints:
        """Return the value that has most weight among each step's chosen rows."""
        chosen = np.flatnonzero(rows & (values > 0))
        found = np.full(len(self._bounds) - 1, ABSENT)
        for step, own in enumerate(np.split(chosen, np.searchsorted(chosen, self._bounds))[1:-1]):
            if len(own):
                distinct, each = np.unique(values[own], return_inverse=True)
                found[step] = distinct[np.bincount(each, None if weights is None else weights[own]).argmax()]
        return found


def _first(best: Ints, fallback: Ints) -> Ints:
    return np.where(best != ABSENT, best, fallback)
