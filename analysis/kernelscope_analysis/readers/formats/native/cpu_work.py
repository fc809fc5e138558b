"""Let the innermost operators stand in for kernels, for a program that was recorded on the CPU."""

import re

import numpy as np

from kernelscope_analysis.metrics.host_activity import FETCH_RANGE
from kernelscope_analysis.metrics.nesting import Nest, where_text
from kernelscope_analysis.profile import ABSENT, INLINE_WAIT, Calls, GpuWork, Ints, Mask, Profile, RangeKind, Work
from kernelscope_analysis.readers.formats.native import gloo

# Views, allocations and bookkeeping, which touch no data.
_NO_WORK = re.compile(
    r"aten::(_?(unsafe_)?(view|reshape|split)\w*|(new_)?empty\w*|as_strided_?|t|transpose_?|permute|expand(_as)?|slice"
    r"|select|narrow|(un)?squeeze_?|(un)?flatten|unbind|chunk|alias|detach_?|resize_(as_)?|resolve_(conj|neg)|set_|item"
    r"|_local_scalar_dense|lift_fresh|result_type|is_\w+|to|type_as|contiguous|numpy_T|m[TH]|broadcast_tensors|dropout"
    r"|_nnpack_available|_has_compatible_shallow_copy_type)$|(torch::)?autograd::|profiler::|c10d::|torch::distributed"
)
# Work of their own only outside other work: a matrix multiply copies its bias, and a sum zeroes its result.
_MINOR = re.compile(r"aten::(copy_|fill_|zero_|zeros\w*|ones\w*|clone|_to_copy|scalar_tensor)$")
_COMPILED = re.compile(r"Torch-Compiled Region|CompiledFunction(Backward)?$")
# An operator does its own work if those that it calls take less of its time than this. In 14 recordings of training
# and inference, that share was under 0.5% for an LSTM's layer, and 10% or more for operators that only dispatch.
MAX_CALLED_SHARE = 0.05


def from_operators(profile: Profile) -> None:
    """Turn operators into kernels, each launched and waited for at once, so that the replay stays sequential."""
    strings, nest = profile.strings, Nest(profile.ranges, _step_operators(profile))
    is_minor = nest.named(strings, _MINOR.match)
    is_work = nest.named(strings, lambda name: _COMPILED.match(name) or ("::" in name and not _NO_WORK.match(name)))
    major = _working(nest, is_work & ~is_minor)
    is_alone = nest.nearest(np.arange(len(major)), major) == ABSENT
    chosen = major | _innermost(nest, is_minor & is_alone)
    ranges = profile.ranges.take(nest.rows[chosen] if chosen.any() else _whole_calls(profile))
    ranges = ranges.take(np.argsort(ranges.start_ns, kind="stable"))
    count = len(ranges)
    names = np.where(ranges.kind == RangeKind.STEP, strings.codes(["The whole step"])[0], ranges.name)
    profile.gpu = GpuWork(
        start_ns=ranges.start_ns,
        duration_ns=ranges.duration_ns,
        name=names,
        work=Work.KERNEL,
        device=0,
        stream=ranges.thread,
        call=np.arange(count),
    )
    profile.calls = Calls(
        start_ns=np.tile(ranges.start_ns, 2),
        duration_ns=np.r_[np.zeros(count, np.int64), ranges.duration_ns],
        name=np.repeat(strings.codes(["Operator call", INLINE_WAIT]), count),
        thread=np.tile(ranges.thread, 2),
    )
    gloo.add_communication(profile)


def _step_operators(profile: Profile) -> Mask:
    """Return the operators outside DataLoaders. Preparing a batch is input, as it is beside a GPU."""
    is_operator = profile.ranges.kind == RangeKind.OPERATOR
    is_fetch = where_text(profile.strings, profile.ranges.name, lambda name: FETCH_RANGE in name)
    nest = Nest(profile.ranges, is_operator | is_fetch)
    is_operator[nest.rows[nest.nearest(np.arange(len(nest.rows)), is_fetch[nest.rows]) != ABSENT]] = False
    return is_operator


def _whole_calls(profile: Profile) -> Ints:
    """Return the modules, or else the steps, for a program whose extension or NumPy does all the work."""
    kinds = profile.ranges.kind
    nest = Nest(profile.ranges, kinds == (RangeKind.MODULE if RangeKind.MODULE in kinds else RangeKind.STEP))
    return nest.rows[_innermost(nest, np.ones(len(nest.rows), bool))]


def _working(nest: Nest, among: Mask) -> Mask:
    """Return the operators that do the work themselves. Times are summed by name, so one slow call changes nothing."""
    nodes = np.flatnonzero(among)
    names, ns = (nest.column(column, np.arange(len(among))) for column in ("name", "duration_ns"))
    callers = nest.nearest(nest.parent[nodes], among)
    count, is_called = names.max(initial=0) + 1, callers != ABSENT
    called_ns = np.bincount(names[callers[is_called]], ns[nodes[is_called]], count)
    works = among & (called_ns < MAX_CALLED_SHARE * np.bincount(names[nodes], ns[nodes], count))[names]
    return _innermost(nest, among & (nest.nearest(nest.parent, works) == ABSENT))


def _innermost(nest: Nest, among: Mask) -> Mask:
    outer, found = nest.nearest(nest.parent[among], among), among.copy()
    found[outer[outer != ABSENT]] = False
    return found
