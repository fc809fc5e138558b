"""Infer the operators of a graph that has no capture, from the trace's eager launches and from kernels' names."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from kernelscope_analysis.kinds import INDUCTOR_KERNEL, kernel_kind
from kernelscope_analysis.metrics.attribution import Sites
from kernelscope_analysis.metrics.graphs.launches import ReplayedGraph, kernel_configs
from kernelscope_analysis.metrics.graphs.pairing import Pairs
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.operators.resizing import is_linear
from kernelscope_analysis.profile import ABSENT, GpuWork, Ints, Mask, Strings

MIN_NODES = 4  # fewer kernels could follow each other by chance
MIN_BLOCKS = 16  # an elementwise kernel's grid gives its tensor's size to within one block
MAX_CANDIDATES = 64
MAX_TRIED = 1024  # of the eager layers at which a pass could begin

_GRID_FOLLOWS_SIZE = re.compile(r"elementwise_kernel|^triton_poi_")
_SUMS_PARTS = re.compile(r"splitKreduce|ReduceSplitK|PostGSU", re.IGNORECASE)  # these follow a GEMM that is split


class EagerLaunches:
    def __init__(self, gpu: GpuWork, rows: Ints, sites: Sites) -> None:
        self._gpu, self._rows, self._sites = gpu, rows, sites
        self._configs = kernel_configs(gpu)[rows].tobytes()
        self._is_gemm, self._is_attention = (
            _of_kind(sites.strings, gpu.name, kind) for kind in ("matmul", "attention")
        )
        self._is_sum = where_text(sites.strings, gpu.name, _SUMS_PARTS.search)
        is_layer = self._is_gemm[rows] & where_text(sites.strings, sites.operator[rows], is_linear)
        self._layers = self._without_repeats(rows[is_layer | self._is_attention[rows]])
        self._layer_attends = self._is_attention[self._layers].tobytes()

    def pair(self, graph: ReplayedGraph, pairs: Pairs) -> None:
        """Pair a graph with eager runs of the same kernels, or else its layers with those of an eager forward pass."""
        if len(graph.names) < MIN_NODES:
            return
        if starts := list(islice(_occurrences(graph.configs, self._configs), MAX_CANDIDATES)):
            runs = self._rows[np.add.outer(starts, np.arange(len(graph.names)))]
            follows_size = where_text(self._sites.strings, graph.names, _GRID_FOLLOWS_SIZE.search)
            is_same_size = bool((self._gpu.grid_x[graph.rows[0]][follows_size] >= MIN_BLOCKS).any())
            pairs.add(graph, runs, is_same_size, is_inferred=True)
        elif graph.is_ordered and (passes := list(islice(self._like_passes(graph, pairs.weights), MAX_CANDIDATES))):
            pairs.add(graph, np.stack(passes), is_same_size=False, is_inferred=True)

    def _like_passes(self, graph: ReplayedGraph, weights: Ints) -> Iterator[Ints]:
        """Yield, by node, the launches of each eager pass whose GEMMs and attention alternate as the graph's do."""
        rows = graph.rows[0]
        # A GEMM that runs only once, such as that of the rotary angles, is no layer. But the last is the model's head.
        is_gemm = self._is_gemm[rows] & ~self._is_sum[rows]
        is_layer = is_gemm & (np.bincount(graph.configs)[graph.configs] > 1)
        is_layer[np.flatnonzero(is_gemm)[-1:]] = True
        nodes = np.flatnonzero(np.isin(rows, self._without_repeats(rows[is_layer | self._is_attention[rows]])))
        attends = self._is_attention[rows[nodes]]
        if attends.sum() < 2:
            return
        # The further kernels of an operator go with its first.
        layer = np.searchsorted(nodes, np.arange(len(rows)), side="right") - 1
        is_paired = (layer >= 0) & (is_layer | self._is_attention[rows] | (self._is_sum[rows] & np.roll(is_layer, 1)))
        for start in islice(_occurrences(attends, self._layer_attends), MAX_TRIED):
            launches = self._layers[start : start + len(nodes)]
            shapes = np.c_[self._sites.operator[launches], weights[launches]][~attends]
            # A library picks its kernel by the shapes, so like weights must meet like kernels.
            if len(distinct(*shapes.T)[0]) != len(distinct(*shapes.T, graph.configs[nodes][~attends])[0]):
                continue
            # Where the layers go on beyond the match, the graph is of another, smaller model.
            around = self._layers[[at for at in (start - 1, start + len(nodes)) if 0 <= at < len(self._layers)]]
            if all((weights[launches] == weights[row]).sum() < 2 for row in around):
                yield np.where(is_paired, launches[layer], ABSENT)

    def _without_repeats(self, rows: Ints) -> Ints:
        """Keep the first kernel of each GEMM and of each attention."""
        attends = self._is_attention[rows]
        return rows[~self._is_sum[rows] & ~(attends & np.r_[False, attends[:-1]][: len(rows)])]


def _of_kind(strings: Strings, names: Ints, kind: str) -> Mask:
    return where_text(strings, names, lambda name: kernel_kind(name) == kind)


def _occurrences(part: Ints | Mask, whole: bytes) -> Iterator[int]:
    """Yield each position at which `whole`, the bytes of a like array, holds `part`."""
    wanted, at = part.tobytes(), -1
    while (at := whole.find(wanted, at + 1)) >= 0:
        if not at % part.itemsize:
            yield at // part.itemsize


def operators_by_name(gpu: GpuWork, sites: Sites, is_eager: Mask) -> Ints:
    """Return the one operator that launches each row's kernel eagerly. Inductor's has its kernel's name."""
    rows = np.flatnonzero(is_eager)
    rows = rows[distinct(gpu.name[rows], sites.operator[rows])[0]]
    operators = np.full(len(sites.strings.texts), ABSENT)
    is_sole = np.bincount(gpu.name[rows], minlength=1)[gpu.name[rows]] == 1
    operators[gpu.name[rows[is_sole]]] = sites.operator[rows[is_sole]]
    return np.where(where_text(sites.strings, gpu.name, INDUCTOR_KERNEL.match), gpu.name, operators[gpu.name])
