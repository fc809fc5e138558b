"""Some ranks reach the collectives late, and the others wait inside them. It may be other ranks in each step."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.evidence import Evidence, cached
from kernelscope_analysis.findings.distributed.replayed import ReplayedRank, replayed_ranks
from kernelscope_analysis.findings.distributed.uneven_experts import expert_rows
from kernelscope_analysis.findings.proposal import Proposal
from kernelscope_analysis.formatting import duration, list_numbered, plural
from kernelscope_analysis.metrics.collectives import RankCollectives
from kernelscope_analysis.metrics.grouping import groups
from kernelscope_analysis.metrics.timeline import KIND_KEYS
from kernelscope_analysis.profile import ABSENT, Floats, Mask
from kernelscope_analysis.replay.edit import Edit

# The graph's columns in each part of a rank's own time.
_PARTS = {"host": ("dispatch", "plain"), "input": ("input",), "gpu": ("duration",)}
_SET_BY_SHAPES = [KIND_KEYS.index(kind) for kind in ("matmul", "convolution")]

REASONS = {"host": "a slower host", "input": "slower input", "gpu": "a slower GPU", "work": "more work"}
_ADVICE = {
    "host": "Look for work that only this rank does, such as logging, and for other processes on its cores.",
    "input": "Give its loader as many workers and as fast a disk as the others have, and shards of the same cost.",
    "gpu": "Check that GPU for throttling and for other processes, and take it out of the job if it stays slow.",
    "work": "Deal out the samples so that every rank gets the same number of tokens, or split the model evenly.",
}
_MOVING_ADVICE = {
    "host": "Pauses that hit each rank at another time add up. Collect garbage on all ranks at once, and bind each "
    "rank to cores of its own.",
    "input": "Any rank's slow batch holds up all of them. Let the loaders work further ahead.",
    "gpu": "Check the GPUs for throttling that comes and goes, as under a shared power limit.",
    "work": "Every step lasts as long as its largest batch. Pack the sequences, or batch them by length.",
}
_BIND = "# torchrun --numa-binding=node ...   (PyTorch 2.9 or later; else start each rank under numactl)"
_CODE = {
    "host": f"gc.disable()\nif step % 100 == 0:  # in the loop, on every rank\n    gc.collect()\n{_BIND}",
    "input": "loader = DataLoader(dataset, num_workers=8, prefetch_factor=8, persistent_workers=True, pin_memory=True)",
    "work": "order = sorted(global_batch, key=len)\nown = order[rank::world_size]"
    "  # in Hugging Face's Trainer, group the samples by length",
}
_SERVING_CODE = {"host": "# Give each rank cores of its own, on its GPU's NUMA node: numactl --cpunodebind=N ..."}


@dataclass
class _Comparison:
    """The arrays are by place in the job and by replayed step."""

    ranks: list[ReplayedRank]
    is_late: Mask
    own: dict[str, Floats]  # real time, by the graph's column
    usual: dict[str, Floats]  # the median of the ranks in the same stage that are on time

    def excess_ns(self, part: str) -> Floats:
        return sum((self.own[column] - self.usual[column] for column in _PARTS[part]), np.zeros(1)) * self.is_late

    def caught_up(self, part: str, share: float = 1, cells: Mask | None = None) -> Edit:
        """Return an edit that takes this share of their excess off the late ranks, or off the given ones."""
        chosen = self.is_late if cells is None else cells
        excess = {
            column: (1 - self.usual[column] / self.own[column].clip(min=1)).clip(min=0) for column in _PARTS[part]
        }
        return self._edit({column: 1 - share * each * chosen for column, each in excess.items()})

    def shared_out(self, evidence: Evidence, share: float = 1) -> Edit:
        """Return an edit that spreads the late ranks' extra work over their stage."""
        stage, world = np.array([each.rank.stage or 0 for each in self.ranks]), evidence.world
        sizes = [sum((rank.stage or 0) == each for rank in world.ranks) for each in stage]
        excess, own = self.excess_ns("gpu").clip(min=0), self.own["duration"].clip(min=1)
        added = (stage[:, None] == stage) @ excess / np.array(sizes)[:, None]
        return self._edit({"duration": 1 + share * (added - excess) / own})

    def _edit(self, factors: dict[str, Floats]) -> Edit:
        def own(rank: ReplayedRank, column: str) -> Floats:
            factor = factors[column][rank.place, rank.step - rank.step.min()]
            return np.where(rank.computes, factor, 1) if column == "duration" else factor

        changed = [rank for rank in self.ranks if any((each[rank.place] != 1).any() for each in factors.values())]
        return Edit(
            by_rank={rank.place: Edit.of({column: own(rank, column) for column in factors}) for rank in changed}
        )


class Lateness(NamedTuple):
    rank: RankCollectives  # the latest one
    reason: str  # a key of REASONS
    facts: list[str]
    edits: list[Edit]


def find(evidence: Evidence) -> Proposal | None:
    if not (found := diagnose(evidence)):
        return None
    world, late, reason = evidence.world, found.rank, found.reason
    steps = plural(world.steady_steps.sum(), "steady step")
    if world.stragglers:
        whom = list_numbered("rank", [rank.rank for rank in world.stragglers])
        cause, title, fix = "straggler", f"The others wait for {whom}", f"Bringing {whom} up to speed"
        advice = f"A collective cannot end before its last rank arrives, and rank {late.rank} has {REASONS[reason]}."
        pattern = f"Rank {late.rank} is late in {world.is_late[world.index(late)].sum()} of {steps}."
    else:
        cause, title, fix = "rank_jitter", "Another rank is late in each step", "Evening out the ranks' steps"
        advice = f"No one rank is to blame: the late one has {REASONS[reason]} in that step."
        pattern = f"In {steps}, {list_numbered('rank', list(set(world.latest_ranks)))} take turns to be last."
    clocks = f"# On rank {late.rank}'s machine:\n# {evidence.hardware.platform.remedies['clocks']}"
    return Proposal(
        cause=cause,
        title=title,
        fix=fix,
        advice=f"{advice} {(_ADVICE if world.stragglers else _MOVING_ADVICE)[reason]}",
        evidence=[pattern, *found.facts],
        code=(_SERVING_CODE if evidence.serving else _CODE).get(reason, clocks),
        effort="medium",
        edits=found.edits,
        rows=evidence.replayed(evidence.timeline.is_communication),
        explains={"input": ["input_stall"], "host": ["host_work"]}.get(reason, []),
    )


@cached
def diagnose(evidence: Evidence) -> Lateness | None:
    """Find why ranks are late: the part of their own time whose excess costs the job most."""
    world, ranks = evidence.world, replayed_ranks(evidence)
    if not ranks or not (world.stragglers or world.lateness_moves) or not (compared := _compare(evidence, ranks)):
        return None
    gains = evidence.real.speedups(compared.caught_up(part) for part in _PARTS).round(3)
    part = max(zip(gains, (compared.excess_ns(part).sum() for part in _PARTS), _PARTS, strict=True))[-1]
    excess = compared.excess_ns(part)
    place, step = map(int, np.unravel_index(excess.argmax(), excess.shape))
    if excess.sum() <= 0 or (part == "gpu" and _is_in_experts(compared, place, step)):
        return None
    reason = "work" if part == "gpu" and not _is_slower(compared, place, step) else part

    def fixed(share: float, cells: Mask | None = None) -> Edit:
        # Moving lateness has one cause that a fix removes. The rest of it is noise.
        parts = [each for each in _PARTS if (each == part or world.stragglers) and (each, reason) != ("gpu", "work")]
        edits = [compared.caught_up(each, share, cells) for each in parts]
        return reduce(and_, edits + [compared.shared_out(evidence, share)] * (reason == "work"))

    late, cells = ranks[place].rank, slice(None) if world.stragglers else step
    own, usual = (
        duration(sum(each[column][place, cells].mean() for column in _PARTS[part]) / 1e6)
        for each in (compared.own, compared.usual)
    )
    doing = {"host": "host works", "input": "host waits for input", "gpu": "GPU computes"}[part]
    when = "per step" if world.stragglers else f"in step {ranks[0].step.min() + step + 1}"
    facts = [f"Rank {late.rank}'s {doing} for {own} {when}, and that of a usual rank for {usual}."]
    if reason == "work":
        facts.append("Like kernels take no longer there: it runs more of them, or larger ones.")
    elif reason == "gpu" and (late.timeline.sites.inputs != ABSENT).any():
        facts.append("It runs the same kernels on the same shapes.")
    elif reason == "gpu":
        facts.append("It runs the same kernels. Without shapes in the trace, larger inputs can look the same.")
    # The next slowest rank then sets the pace, unless the fix evens them all out.
    return Lateness(late, reason, facts, [fixed(1), fixed(0.5), fixed(1, np.ones_like(compared.is_late))])


def _compare(evidence: Evidence, ranks: list[ReplayedRank]) -> _Comparison | None:
    world, scale, steps = evidence.world, evidence.real.time_scale, np.unique(ranks[0].step)
    is_late = world.is_late[[world.index(each.rank) for each in ranks]][:, steps]
    if world.stragglers:
        is_late[:] = [[any(each.rank is late for late in world.stragglers)] for each in ranks]

    def by_step(rank: ReplayedRank, column: str) -> Floats:
        ns = getattr(rank.graph, f"{column}_ns") * (rank.computes if column == "duration" else 1)
        return np.bincount(rank.step - steps[0], ns, len(steps)).astype(float)

    scales = {"dispatch": scale.dispatch, "plain": scale.plain, "input": scale.plain, "duration": scale.gpu}
    own = {column: np.array([by_step(rank, column) for rank in ranks]) * each for column, each in scales.items()}
    usual = {column: times.copy() for column, times in own.items()}
    for places in groups(np.arange(len(ranks)), np.array([each.rank.stage or 0 for each in ranks])):
        for step in range(len(steps)):
            if len(on_time := places[~is_late[places, step]]):
                for column, times in own.items():
                    usual[column][places, step] = np.median(times[on_time, step])
    return _Comparison(ranks, is_late, own, usual) if is_late.any() else None


def _usual_rank(compared: _Comparison, place: int, step: int) -> ReplayedRank:
    alike = [
        each for each in compared.ranks if each.rank.stage == compared.ranks[place].rank.stage and each.place != place
    ]
    distance = np.abs(compared.own["duration"][:, step] - compared.usual["duration"][place, step])
    return min(alike, key=lambda each: distance[each.place])


def _in_step(rank: ReplayedRank, step: int) -> Mask:
    return rank.computes & (rank.step == rank.step.min() + step)


def _is_in_experts(compared: _Comparison, place: int, step: int) -> bool:
    """Return whether the extra time is that of experts, which another rule deals with."""
    pair = compared.ranks[place], _usual_rank(compared, place, step)
    late, usual = (each.graph.duration_ns[_in_step(each, step) & (expert_rows(each) != ABSENT)].sum() for each in pair)
    return bool(late - usual > compared.excess_ns("gpu")[place, step] / 2)


def _is_slower(compared: _Comparison, place: int, step: int) -> bool:
    """Return whether a slower GPU explains most of the extra time.

    It slows GEMMs, whose shapes set their time, or most kernels. The data can make a few others longer.
    """
    late, usual = (_by_kernel(each, step) for each in (compared.ranks[place], _usual_rank(compared, place, step)))
    if not (shared := [key for key in late if key in usual]):
        return False
    weights = np.array([sum(usual[key]) for key in shared])
    ratios = np.array([np.mean(late[key]) / np.maximum(np.mean(usual[key]), 1) for key in shared])
    order = np.argsort(ratios)
    median = ratios[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]
    explained = weights @ (np.where([key[0] in _SET_BY_SHAPES for key in shared], ratios, median) - 1)
    return bool(explained > (sum(map(sum, late.values())) - sum(map(sum, usual.values()))) / 2)


def _by_kernel(rank: ReplayedRank, step: int) -> dict[tuple[object, ...], list[int]]:
    """Return the step's durations by the kernel's kind, name, shapes and grid."""
    timeline, found = rank.rank.timeline, defaultdict[tuple[object, ...], list[int]](list)
    gpu, rows = timeline.gpu, rank.graph.work[_in_step(rank, step)]
    for same in groups(rows, gpu.name, timeline.sites.inputs, gpu.grid_x, gpu.grid_y, gpu.grid_z):
        row = same[0]
        key = timeline.kind[row], timeline.strings[gpu.name[row]], timeline.sites.shapes(row)
        found[*key, gpu.grid_x[row], gpu.grid_y[row], gpu.grid_z[row]] += gpu.duration_ns[same].tolist()
    return found
