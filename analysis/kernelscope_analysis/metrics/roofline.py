"""Compute each kernel's FLOPs and bytes, and the minimum time that they could take."""

import re

import numpy as np

from kernelscope_analysis.kinds import PLAIN_FP32, TF32
from kernelscope_analysis.metrics.batches import batch_of, step_names
from kernelscope_analysis.metrics.grouping import distinct
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.stated import stated_costs
from kernelscope_analysis.metrics.timeline import KIND_KEYS, Timeline
from kernelscope_analysis.metrics.upper_bounds import did_less
from kernelscope_analysis.operators import SIZED_BY_GRID, cost_of, has_model
from kernelscope_analysis.operators.cost import MATRIX_KINDS, Cost
from kernelscope_analysis.operators.inputs import Inputs, parse_inputs
from kernelscope_analysis.operators.paged_attention import is_paged_attention
from kernelscope_analysis.operators.resizing import UNKNOWN_TOKENS, weight_bytes
from kernelscope_analysis.profile import ABSENT, Floats, Ints, Mask
from kernelscope_analysis.report import Hardware, RooflinePoint

MIN_KERNEL_NS = 850  # a one-block kernel on an H200: benchmarks/gpu/constants.py

# These reach the same result with fewer multiplications than the operator's formula counts.
_SHORTCUT = re.compile(r"winograd|fft|_cf32", re.IGNORECASE)
_WRAPPER = re.compile(r"aten::(_scaled_dot_product_flash_attention(_backward)?|embedding)$")


class RooflineModel:
    """This places each timeline row on the roofline. An operator's cost is shared among its kernels by their time."""

    def __init__(self, timeline: Timeline, hardware: Hardware) -> None:
        self._timeline, self._hardware = timeline, hardware
        sites, strings = timeline.sites, timeline.strings
        is_modelled = sites.operators.named(strings, has_model)
        # These call another modelled operator with the same work, and are the ones that users know.
        wrappers = sites.operators.nearest(sites.operator_node, sites.operators.named(strings, _WRAPPER.match))
        inner = sites.operators.nearest(sites.operator_node, is_modelled)
        self.node = np.where((wrappers != ABSENT) & timeline.is_kind("attention", "indexing"), wrappers, inner)
        self.node[~timeline.is_kernel | timeline.is_communication] = ABSENT
        # Each launch of a graph calls its operators anew.
        _, operator = distinct(self.node, np.where(timeline.in_graph, timeline.gpu.call, ABSENT))
        self.operator_codes, self.input_codes = sites.operators.column("name", self.node), sites.inputs_of(self.node)
        self.costs, self.cost_index = self._find_costs(operator)
        if len(timeline.profile.operators):
            operator = self._add_stated_costs(operator)

        def column(values: list[float]) -> Floats:
            return np.array(values, float)[self.cost_index]

        is_shortcut = np.bincount(operator, timeline.named(_SHORTCUT.search))[operator] > 0
        self.covered: Mask = (column([cost is not None for cost in self.costs]) > 0) & ~is_shortcut
        self.covered &= ~did_less(timeline, hardware, self.costs, self.cost_index, operator)
        kind = column([KIND_KEYS.index(cost.kind) if cost else ABSENT for cost in self.costs])
        self.is_matrix: Mask = np.isin(kind, [KIND_KEYS.index(key) for key in MATRIX_KINDS])
        # Transposes around a convolution belong to the operator, but do none of its work.
        helper = self.is_matrix & ~timeline.is_kind(*MATRIX_KINDS, "other")
        self.modelled: Mask = self.covered & ~(helper & (np.bincount(operator, ~helper)[operator] > 0))
        weight = np.where(self.modelled, timeline.gpu.duration_ns.clip(min=1), 0)
        self.share = weight / np.bincount(operator, weight).clip(min=1)[operator]
        self.flops = self.share * column([cost.flops if cost else 0 for cost in self.costs])
        self.bytes = self.share * column([cost.bytes if cost else 0 for cost in self.costs])
        if (sites.tokens == UNKNOWN_TOKENS).any():
            self._add_weights(operator)
        self.precision = self._precisions()

        self.compute_ns = self._compute_ns("attainable")
        bandwidth = hardware.bandwidth_gb_s
        self.memory_ns = self.bytes / (bandwidth.attainable if bandwidth else np.nan)
        # Without a bandwidth, only matrix work has a roofline worth the name.
        known = np.where(self.is_matrix, self.compute_ns, self.memory_ns)
        self.min_ns = np.where(np.isnan(known) | ~self.modelled, np.nan, np.fmax(self.compute_ns, self.memory_ns))

    def cost(self, row: int) -> Cost | None:
        """Return the cost of the whole operator that this kernel belongs to."""
        return self.costs[self.cost_index[row]] if self.covered[row] else None

    def inputs(self, row: int) -> Inputs:
        return parse_inputs(self._timeline.strings[self.input_codes[row]])

    def operator(self, row: int) -> str:
        return self._timeline.strings[self.operator_codes[row]].removeprefix("aten::")

    def modelled_share(self, rows: Mask) -> float:
        """Return the share of these rows' kernel time that has FLOPs and bytes."""
        duration = self._timeline.gpu.duration_ns * rows
        return float(duration[self.covered].sum() / max(duration[self._timeline.is_kernel].sum(), 1))

    def scale_at_roofline(self) -> Floats:
        """Return each kernel's time at the roofline over its present time, or 1 where it has no roofline."""
        duration = self._timeline.gpu.duration_ns.clip(min=1)
        shortest_ns = (self._hardware.shortest_kernel_us or 0) * 1e3 or MIN_KERNEL_NS
        return np.nan_to_num(np.maximum(self.min_ns, shortest_ns) / duration, nan=1.0).clip(max=1)

    def peak_ns(self, rows: Mask) -> float | None:
        """Return the time that the matrix work among the rows would take at datasheet peaks."""
        times = self._compute_ns("datasheet")[rows & self.is_matrix & self.modelled]
        return float(times.sum()) if len(times) and not np.isnan(times).any() else None

    def point(self, rows: Ints, with_helpers: bool = False) -> RooflinePoint | None:
        duration = self._timeline.gpu.duration_ns
        known = rows[(self.covered if with_helpers else self.modelled)[rows]]
        time, flops, moved = duration[known].sum(), self.flops[known].sum(), self.bytes[known].sum()
        if not (time and moved):
            return None
        main = known[self.modelled[known]]
        least = self.min_ns[main].sum()
        by_compute = np.nansum(self.compute_ns[main]) >= np.nansum(self.memory_ns[main])
        return RooflinePoint(
            precision=str(self.precision[main[np.argmax(self.flops[main])]]),
            intensity=float(flops / moved),
            tflops=float(flops / time / 1e3),
            gb_s=float(moved / time),
            limit=None if np.isnan(least) else "compute" if by_compute else "memory",
            of_roof=None if np.isnan(least) else float(least / time),
            modelled_share=float(time / duration[rows].sum()),
        )

    def _find_costs(self, operator: Ints) -> tuple[list[Cost | None], Ints]:
        gpu, strings = self._timeline.gpu, self._timeline.strings
        by_grid = self._timeline.named(SIZED_BY_GRID.search)
        blocks = np.where(by_grid, np.bincount(operator, gpu.grid_x.clip(min=0))[operator], 0).astype(np.int64)
        step = np.broadcast_to(ABSENT, len(gpu))
        if (is_paged := where_text(strings, self.operator_codes, is_paged_attention)).any():
            step = np.where(is_paged, step_names(self._timeline.profile, self._timeline.issued_ns), ABSENT)
        kernel = np.where(by_grid, gpu.name, ABSENT)
        first, index = distinct(self.operator_codes, self.input_codes, kernel, blocks, step)

        def cost(row: int, cache_size: int | None = None) -> Cost | None:
            name, lengths = strings[gpu.name[row]], batch_of(strings[step[row]]).lengths
            return cost_of(self.operator(row), self.inputs(row), name, int(blocks[row]), lengths, cache_size)

        costs = [cost(row) for row in first]
        # An engine's attention does not record the type of the KV cache. The operator that writes the cache does.
        if size := next((each.dtype.size for each in costs if each and each.kind == "kv_cache"), None):
            costs = [cost(row, size) for row in first]
        return costs, index

    def _add_weights(self, operator: Ints) -> None:
        """Give the GEMMs whose number of tokens is unknown the bytes of their weights. They stay unmodelled."""
        timeline = self._timeline
        rows = np.flatnonzero((timeline.sites.tokens == UNKNOWN_TOKENS) & timeline.is_kind("matmul"))
        first, each = distinct(self.cost_index[rows])
        sizes = [weight_bytes(timeline.strings[self.operator_codes[row]], self.inputs(row)) for row in rows[first]]
        time, call = timeline.gpu.duration_ns[rows].clip(min=1), operator[rows]
        self.bytes[rows] = np.array(sizes, float)[each] * time / np.bincount(call, time)[call]

    def _add_stated_costs(self, operator: Ints) -> Ints:
        """Prefer the costs that the file states. Each is of one kernel, which so counts as an operator by itself."""
        costs, row = stated_costs(self._timeline.profile), self._timeline.gpu.operator
        has_cost = np.array([cost is not None for cost in (*costs, None)])[row] & ~self._timeline.is_communication
        self.cost_index = np.where(has_cost, len(self.costs) + row, self.cost_index)
        self.costs += costs
        return np.where(has_cost, operator.max() + 1 + np.arange(len(row)), operator)

    def _precisions(self) -> np.ndarray:
        """Return each row's precision: the operands' type on matrix units, and FP32 or FP64 elsewhere."""
        names = [
            cost.dtype.name if cost and (cost.kind in MATRIX_KINDS or cost.dtype.name == "fp64") else "fp32"
            for cost in self.costs
        ]
        precision = np.array(names, "U5")[self.cost_index]
        fp32 = self._hardware.tflops.get("fp32")
        if fp32 and "tf32" in self._hardware.tflops:
            duration = self._timeline.gpu.duration_ns
            beyond_fp32 = (duration > 0) & (self.flops > fp32.datasheet * 1e3 * duration)
            is_tf32 = self._timeline.named(TF32.search) | (beyond_fp32 & ~self._timeline.named(PLAIN_FP32.search))
            precision[(precision == "fp32") & self.is_matrix & is_tf32] = "tf32"
        return precision

    def _compute_ns(self, ceiling: str) -> Floats:
        rate = np.full(len(self.flops), np.nan)
        for precision, peak in self._hardware.tflops.items():
            rate[self.precision == precision] = getattr(peak, ceiling) * 1e3
        return self.flops / rate
