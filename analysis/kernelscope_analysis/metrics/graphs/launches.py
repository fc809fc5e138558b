"""Group the launches of graphs by the kernels that they replay."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelscope_analysis.kinds import kernel_kind
from kernelscope_analysis.metrics.grouping import distinct, groups
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import ABSENT, GpuWork, Ints, Mask, Strings, Work


@dataclass(eq=False)
class ReplayedGraph:
    """This holds the launches that replay the same kernels, with the same grids, for the same number of tokens."""

    rows: Ints  # of the timeline, by launch and node
    names: Ints  # by node
    configs: Ints  # by node, as `kernel_configs` numbers them
    tokens: int  # 0 where the step's range does not say
    first_ns: int
    is_ordered: bool  # False where parallel branches may have run in another order than they were captured in

    @cached_property
    def kernels(self) -> bytes:
        """Identify the graph, whatever order its branches ran in."""
        return np.sort(self.configs).tobytes()


def runs_kernel(strings: Strings, gpu: GpuWork) -> Mask:
    """Select the kernels, without those as which a graph may run its copies and memsets."""
    return (gpu.work == Work.KERNEL) & ~where_text(strings, gpu.name, lambda name: kernel_kind(name) == "copy")


def kernel_configs(gpu: GpuWork) -> Ints:
    """Number the distinct combinations of a kernel, its grid and its block."""
    return distinct(gpu.name, gpu.grid_x, gpu.grid_y, gpu.grid_z, gpu.block_x)[1]


def replayed_graphs(gpu: GpuWork, chosen: Mask, issued_ns: Ints, tokens: Ints) -> list[ReplayedGraph]:
    configs, alike = kernel_configs(gpu), defaultdict(list)
    for rows in groups(np.flatnonzero(chosen), gpu.call):
        # Nodes are numbered as they are captured. In one stream, they also run in that order.
        has_ids = bool((gpu.graph_node[rows] != ABSENT).all())
        rows = rows[np.argsort(gpu.graph_node[rows], kind="stable")] if has_ids else rows
        is_ordered = has_ids or not np.ptp(gpu.stream[rows])
        alike[configs[rows].tobytes(), int(tokens[rows[0]]), is_ordered].append(rows)
    graphs = []
    for (_, count, is_ordered), launches in alike.items():
        rows = np.stack(sorted(launches, key=lambda rows: rows[0]))
        first = rows[0]
        graphs.append(ReplayedGraph(rows, gpu.name[first], configs[first], count, int(issued_ns[first[0]]), is_ordered))
    return graphs
