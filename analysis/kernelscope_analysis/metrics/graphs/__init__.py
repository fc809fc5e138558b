"""Find the operator, shapes and module of each kernel that a CUDA or HIP graph replays.

A replayed kernel has only the graph's launch call. So it is paired with another launch of the same kernel: the one that
was captured, or else an eager one. Attribution then treats it as that launch.
"""

from dataclasses import replace

import numpy as np

from kernelscope_analysis.metrics.attribution import Sites, attribute
from kernelscope_analysis.metrics.batches import batch_of, step_names
from kernelscope_analysis.metrics.graphs.captures import find_captures, with_capture_traces
from kernelscope_analysis.metrics.graphs.inference import EagerLaunches, operators_by_name
from kernelscope_analysis.metrics.graphs.join import join_captures
from kernelscope_analysis.metrics.graphs.launches import replayed_graphs, runs_kernel
from kernelscope_analysis.metrics.graphs.pairing import Pairs
from kernelscope_analysis.profile import ABSENT, GpuWork, Ints, Mask, Profile, mapped


def attribute_with_graphs(profile: Profile, gpu: GpuWork, issued_ns: Ints, in_graph: Mask) -> Sites:
    """Attribute a timeline's rows, of which some were launched by graphs."""
    combined = with_capture_traces(profile)
    calls, captures = find_captures(combined, own_calls=len(profile.calls), first_index=len(gpu))
    launches = attribute(combined, np.r_[gpu.call, calls])  # the timeline's rows, then the captured launches
    tokens = mapped(step_names(profile, issued_ns), lambda name: max(batch_of(profile.strings[name]).tokens, 0))
    is_kernel = runs_kernel(profile.strings, gpu)
    graphs = replayed_graphs(gpu, in_graph & is_kernel, issued_ns, tokens)

    pairs = Pairs(launches, len(gpu))
    unjoined = join_captures(graphs, captures, pairs)
    is_eager = is_kernel & ~in_graph & (launches.node[: len(gpu)] != ABSENT)
    if unjoined and is_eager.any():
        eager = EagerLaunches(gpu, np.flatnonzero(is_eager), launches)
        for graph in unjoined:
            eager.pair(graph, pairs)

    sites = pairs.sites()
    named = operators_by_name(gpu, launches, is_eager)
    is_named = in_graph & is_kernel & (pairs.launch == ABSENT) & (named != ABSENT)
    return replace(
        sites,
        operator_node=np.where(is_named, ABSENT, sites.operator_node),
        operator=np.where(is_named, named, sites.operator),
        inputs=np.where(is_named, ABSENT, sites.inputs),
        is_inferred=sites.is_inferred | is_named,
    )
