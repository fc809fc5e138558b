"""Record which launch each replayed kernel is paired with, and how much of that launch holds for it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kernelscope_analysis.metrics.attribution import Sites
from kernelscope_analysis.metrics.graphs.launches import ReplayedGraph
from kernelscope_analysis.operators.resizing import UNKNOWN_TOKENS
from kernelscope_analysis.profile import ABSENT, Ints, Mask


class Pairs:
    def __init__(self, launches: Sites, rows: int) -> None:
        self.launches = launches  # the timeline's rows come first
        self.launch = np.full(rows, ABSENT)  # an index into `launches`
        self._tokens = np.full(rows, ABSENT)  # as Sites.tokens
        self._is_inferred = np.zeros(rows, bool)

    @cached_property
    def weights(self) -> Ints:
        """Return each launch's shapes without their token count."""
        launches = replace(self.launches, tokens=np.full(len(self.launches.node), UNKNOWN_TOKENS))
        return launches.shapes_of(launches.operator_node)

    def add(self, graph: ReplayedGraph, candidates: Ints, is_same_size: bool, is_inferred: bool) -> None:
        """Pair a graph's nodes with launches, given by candidate and node. Only what all candidates agree on holds."""

        def agree(column: Ints) -> Mask:
            return np.all(column[candidates] == column[candidates[0]], axis=0)

        launches = self.launches
        is_known = (candidates != ABSENT).all(axis=0) & agree(launches.operator) & agree(launches.module)
        is_exact = is_known & agree(launches.inputs) & is_same_size
        # In the backward pass, both operands of a GEMM may count tokens.
        is_known &= is_exact | (agree(self.weights) & ~launches.in_backward[candidates[0]])
        rows = graph.rows[:, is_known]
        # Like layers that are graphs of their own are launched in turn.
        self.launch[rows] = candidates[np.arange(len(rows)) % len(candidates)][:, is_known]
        self._tokens[rows] = np.where(is_exact, ABSENT, graph.tokens)[is_known]
        self._is_inferred[rows] = (is_inferred | ~is_exact)[is_known]

    def sites(self) -> Sites:
        """Return the timeline's sites. What concerns the host's time stays that of the graph's launch."""
        is_paired, own = self.launch != ABSENT, slice(len(self.launch))
        paired = self.launches.take(np.where(is_paired, self.launch, np.arange(len(self.launch))))
        sites = replace(
            paired,
            node=self.launches.node[own],
            annotation=np.where(paired.in_optimizer, paired.annotation, self.launches.annotation[own]),
            forward_ns=self.launches.forward_ns[own],
            tokens=self._tokens,
            is_captured=is_paired & ~self._is_inferred,
            is_inferred=self._is_inferred,
        )
        return replace(sites, inputs=sites.shapes_of(sites.operator_node))
