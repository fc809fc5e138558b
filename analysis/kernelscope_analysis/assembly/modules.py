"""Build the model's module tree, in which layers of one class are folded together."""

import numpy as np

from kernelscope_analysis.evidence import Evidence
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.names import module_class
from kernelscope_analysis.profile import ABSENT, Ints, mapped
from kernelscope_analysis.report import Module

MIN_SHARE = 0.002  # of the step's GPU time
MAX_DEPTH = 12


def module_tree(evidence: Evidence) -> list[Module]:
    timeline, steps = evidence.timeline, evidence.steps
    sites, strings = timeline.sites, timeline.strings
    nest, steady = sites.modules, steps.steady_rows(len(timeline)) & ~timeline.is_unknown
    nodes, rows = np.arange(len(nest.rows)), np.flatnonzero(steady & (sites.module_node != ABSENT))
    if not len(rows):
        return []
    ms = evidence.durations_ns * evidence.real.time_scale.gpu / steps.steady_count / 1e6
    total_ms, whole_ms, backward_ms = ms[steady].sum(), np.zeros(len(nodes)), np.zeros(len(nodes))
    inferred_ms = np.zeros(len(nodes))
    holder = sites.module_node[rows]
    while len(rows):  # each module counts the time of those inside it
        whole_ms += np.bincount(holder, ms[rows], len(nodes))
        backward_ms += np.bincount(holder, ms[rows] * sites.in_backward[rows], len(nodes))
        inferred_ms += np.bincount(holder, ms[rows] * sites.is_inferred[rows], len(nodes))
        holder = nest.parent[holder]
        rows, holder = rows[holder != ABSENT], holder[holder != ABSENT]
    instance = nest.column("name", nodes)
    kind = mapped(instance, lambda code: strings.code(module_class(strings[code])))

    def below(parents: Ints, depth: int) -> list[Module]:
        children, found = nodes[np.isin(nest.parent, parents) & (whole_ms > 0)], []
        for like in sorted(groups(children, kind), key=lambda like: -whole_ms[like].sum()):
            if (time := float(whole_ms[like].sum())) >= MIN_SHARE * total_ms and depth < MAX_DEPTH:
                module = Module(
                    name=strings[kind[like[0]]],
                    depth=depth,
                    instances=len(np.unique(instance[like])),
                    ms=time,
                    backward_ms=float(backward_ms[like].sum()),
                    share=float(time / total_ms),
                    is_inferred=bool(inferred_ms[like].sum() > time / 2),
                )
                found += [module, *below(like, depth + 1)]
        return found

    return below(np.array([ABSENT]), 0)
