"""Say what the report lacks of the kernels inside graphs."""

from kernelscope_analysis.calls import CAPTURE
from kernelscope_analysis.formatting import percent
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.report import Missing

MIN_SHARE = 0.05  # of kernel time


def missing_capture(timeline: Timeline) -> list[Missing]:
    if not (timeline.in_graph.any() and timeline.is_pytorch):
        return []
    time_ns, sites = timeline.gpu.duration_ns * timeline.is_kernel, timeline.sites
    share = time_ns[timeline.in_graph & ~sites.is_captured].sum() / max(time_ns.sum(), 1)
    if share < MIN_SHARE:
        return []
    what = f"The capture of the graphs that run {percent(share)} of the kernel time, for their operators and shapes"
    how = (
        "Record the graphs' capture with `torch.profiler.profile(record_shapes=True, with_stack=True)`, and add that "
        "trace to the run."
    )
    inferred = " Until then, those marked as inferred come from eager launches and from the kernels' names."
    return [Missing(key="capture", what=what, how=how + inferred * bool(sites.is_inferred.any()))]


def capture_caveats(timeline: Timeline) -> list[str]:
    profile = timeline.profile
    if profile.captures and not timeline.sites.is_captured.any():
        return [
            f"{profile.captures[0].source} is taken as a trace of graph captures, and adds nothing to the totals. No "
            "graph that this run replays could be matched to it exactly."
        ]
    if not timeline.in_graph.any() and where_text(profile.strings, profile.calls.name, CAPTURE.search).any():
        return [f"{profile.source} captures graphs and replays none. To see inside them, add a trace of their replays."]
    return []
