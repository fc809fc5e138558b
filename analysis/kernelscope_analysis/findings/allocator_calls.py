"""Memory is taken from the driver, or given back, in every step."""

from collections import Counter

import numpy as np

from kernelscope_analysis.calls import ALLOCATION
from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.findings import host_time
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import duration, plural
from kernelscope_analysis.metrics.attribution import attribute
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.replay.edit import Edit


def find(evidence: Evidence) -> Proposal | None:
    profile, graph = evidence.timeline.profile, evidence.graph
    rows = np.flatnonzero(where_text(profile.strings, profile.calls.name, ALLOCATION.search))
    rows = rows[host_time.in_replay(evidence, profile.calls.take(rows))]
    # A first step fills the allocator's cache, as it should.
    if not len(rows) or evidence.steps.steady[0]:
        return None
    calls = profile.calls.take(rows)
    counts = Counter(profile.strings[name] for name in calls.name).most_common()
    listed = ", ".join(f"{plural(evidence.per_step(count), 'call')} of `{name}`" for name, count in counts)
    no_waits = Edit(waits=np.where(np.isin(graph.call, rows), 0.0, 1.0))
    return Proposal(
        cause="allocator_calls",
        title="Steps allocate memory from the driver",
        fix="Reusing memory",
        advice="Past warm-up, the caching allocator should serve every request. Calls to the driver mean that the "
        "cache is emptied, that shapes keep changing, or that memory is nearly full. Freeing also waits for the GPU.",
        evidence=[f"A step makes {listed}, which take {duration(evidence.real.per_step_ms(calls.duration_ns.sum()))}."],
        code="# Remove torch.cuda.empty_cache() from the step. If shapes vary, set this before importing torch:\n"
        'os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"',
        effort="low",
        edits=[host_time.without(evidence, calls) & no_waits, host_time.without(evidence, calls, 0.5)],
        where=attribute(profile, rows, evidence.timeline.sites.operators).callers(
            np.arange(len(rows)), calls.duration_ns
        ),
    )
