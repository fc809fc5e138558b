"""Find when the host loaded data or compiled, from the names of its ranges."""

import re

import numpy as np

from kernelscope_analysis.metrics.intervals import Intervals
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.profile import RangeKind, Ranges

_LOADER = re.compile(r"DataLoader|DataPipe|data.?load|next.?batch|get.?batch", re.IGNORECASE)
FETCH_RANGE = "DataLoaderIter."  # in the name of a fetch from one of PyTorch's DataLoaders
WORKERS_RANGE = "_MultiProcessingDataLoaderIter"  # in the name of a fetch from a DataLoader's workers
_COMPILING = re.compile(r"^dynamo$|compile_inner|entire_frame_compile")


def loader_time(timeline: Timeline) -> Intervals:
    named = _loading(timeline)
    return Intervals.union(named.start_ns, named.end_ns)


def batch_fetches(timeline: Timeline) -> Intervals:
    """Return when the loop asked one of PyTorch's DataLoaders for a batch."""
    named = _loading(timeline)
    fetches = named.take(where_text(timeline.strings, named.name, lambda name: FETCH_RANGE in name))
    return Intervals.union(fetches.start_ns, fetches.end_ns)


def _loading(timeline: Timeline) -> Ranges:
    """Return the ranges that load data on threads that launch kernels. A background thread delays nothing."""
    ranges, calls = timeline.profile.ranges, timeline.profile.calls
    is_loader = where_text(timeline.strings, ranges.name, _LOADER.search)
    named = ranges.take(is_loader & (ranges.kind == RangeKind.ANNOTATION))
    launching = calls.thread[timeline.gpu.call[timeline.launched & timeline.is_kernel]]
    return named.take(np.isin(named.thread, launching))


def compilations(timeline: Timeline) -> Ranges:
    ranges = timeline.profile.ranges
    return ranges.take(where_text(timeline.strings, ranges.name, _COMPILING.search))
