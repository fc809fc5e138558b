"""Give a replay what it needs of the other ranks: when they reach each collective, and their share of a fix."""

import numpy as np

from kernelscope_analysis.metrics.timeline import KIND_KEYS
from kernelscope_analysis.profile import Floats
from kernelscope_analysis.replay.edit import FACTORS, Edit, Factor
from kernelscope_analysis.replay.graph import Graph, Job


class Arrivals:
    """This holds when each joined call began, by cycle and scenario, as far as the replay has come."""

    def __init__(self, job: Job | None, cycles: int, scenarios: int) -> None:
        self._job, count = job, len(job.row) if job else 0
        self._start, self._is_known = np.zeros((cycles, count, scenarios)), np.zeros((cycles, count), bool)
        waiting, awaited = job.waits[:, np.argsort(job.waits[0], kind="stable")] if job else np.zeros((2, 0), int)
        self._awaited = np.split(awaited, np.searchsorted(waiting, np.arange(1, count)))
        self.progress, self.is_stuck = 0, False

    def calls_of(self, place: int) -> dict[int, int]:
        """Return a rank's joined calls, by their rows."""
        calls = np.flatnonzero(self._job.place == place).tolist() if self._job else []
        return {int(self._job.row[call]): call for call in calls} if self._job else {}

    def add(self, cycle: int, call: int, start: Floats) -> None:
        self._start[cycle, call], self._is_known[cycle, call] = start, True
        self.progress += 1

    def latest(self, cycle: int, call: int) -> Floats | None:
        """Return when the call's transfer can begin, or None while that is unknown."""
        assert self._job is not None
        if self._is_known[cycle, self._awaited[call]].all():
            self.progress += 1
            return self._start[cycle, self._awaited[call]].max(axis=0)
        if not self.is_stuck:
            return None
        # Ranks are replayed in launch order, so two that launch in opposite orders can block each other.
        self.progress, self.is_stuck = self.progress + 1, False
        return self._start[cycle, call] + self._job.waiting_ns[call]


def edit_of(graph: Graph, place: int, edit: Edit) -> Edit:
    """Return the edit by the rows of the rank at this place."""
    if not graph.job or not (place or edit.by_rank):
        return edit
    factors = {name: getattr(edit, name) for name in FACTORS}
    if place:
        factors = {name: _on_peer(graph, place, name, factor) for name, factor in factors.items()}
    if own := edit.by_rank.get(place):
        factors = {name: factor * getattr(own, name) for name, factor in factors.items()}
    return Edit.of(factors)


def _on_peer(graph: Graph, place: int, name: str, factor: Factor) -> Factor:
    if not graph.job or not isinstance(factor, np.ndarray) or not factor.ndim:
        return factor
    peer, rows = graph.job.peers[place - 1], graph.job.counterparts[place - 1]
    factor = np.append(factor, 1)[rows]
    # What a fix adds takes the same time on every rank. So does what it takes off a collective, which on one rank
    # may also hold a long wait for a rank that is not replayed.
    is_absolute = factor > 1
    if name == "duration":
        is_absolute |= peer.kind == KIND_KEYS.index("communication")
        own_ns, peer_ns = graph.own_durations_ns[0], graph.own_durations_ns[place]
    elif name != "waits" and is_absolute.any():
        own_ns, peer_ns = (np.abs(getattr(each, f"{name}_ns")) for each in (graph, peer))
    else:
        return factor
    return np.where(
        is_absolute, (1 + (factor - 1) * own_ns[rows].clip(min=1) / peer_ns.clip(min=1)).clip(min=0), factor
    )
