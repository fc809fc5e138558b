"""Give a replay what it needs of the other ranks: when they reach each collective, and their share of a fix."""

import numpy as np

from kernelscope_analysis.profile import Floats
from kernelscope_analysis.replay.edit import FACTORS, Edit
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

    def without_waiting(self, place: int, duration_ns: Floats) -> Floats:
        if not self._job:
            return duration_ns
        own = self._job.place == place
        return duration_ns - np.bincount(self._job.row[own], self._job.waiting_ns[own], len(duration_ns))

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
    for name, factor in factors.items():
        if place and np.ndim(factor):
            peer, rows = graph.job.peers[place - 1], graph.job.counterparts[place - 1]
            factors[name] = np.append(factor, 1)[rows]
            if name != "waits" and factor.max() > 1:
                # What a fix adds takes the same time on every rank, however short the row is there.
                own_ns, peer_ns = (np.abs(getattr(each, f"{name}_ns")).clip(min=1) for each in (graph, peer))
                factors[name] = factors[name].clip(max=1) + (factors[name] - 1).clip(min=0) * own_ns[rows] / peer_ns
    if own := edit.by_rank.get(place):
        factors = {name: factor * getattr(own, name) for name, factor in factors.items()}
    return Edit.of(factors)
