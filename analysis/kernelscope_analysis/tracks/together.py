"""Lay out the GPU work of several ranks on one clock, with the waiting inside collectives set apart."""

import numpy as np

from kernelscope_analysis.metrics.collectives import RankCollectives
from kernelscope_analysis.profile import Strings, mapped
from kernelscope_analysis.tracks.layout import Layout
from kernelscope_analysis.tracks.model import SPAN, SpanArray, Track
from kernelscope_analysis.tracks.styles import CODES


class Together:
    """This collects the ranks one at a time, so that only one's whole layout is in memory."""

    def __init__(self, analysed: RankCollectives, stragglers: list[int]) -> None:
        none = np.zeros(0, SPAN)
        self._layout = Layout(none, none, none, none, none, none, np.zeros(0, np.int64), Strings())
        self._analysed, self._stragglers = analysed, stragglers
        self._parts: list[tuple[Track, SpanArray]] = []

    def add(self, rank: RankCollectives, layout: Layout) -> None:
        if rank is self._analysed:
            self._parts.insert(0, (Track("steps", "Steps", 0, 0), self._copy(rank, layout, layout.steps)))
        work = self._copy(rank, layout, layout.work)
        waiting_ns = np.nan_to_num(rank.waiting_ns).astype(np.int64)
        waits = work[rank.rows]
        waits["duration"], waits["style"] = waiting_ns, CODES["waiting"]
        work["start"][rank.rows] += waiting_ns
        work["duration"][rank.rows] -= waiting_ns
        spans = np.concatenate([work, waits[waiting_ns > 0]])
        spans["busy"] = spans["duration"]
        notes = [f"stage {rank.stage}"] * (rank.stage is not None) + ["straggler"] * (rank.rank in self._stragglers)
        self._parts.append((Track("stream", ", ".join([f"Rank {rank.rank}", *notes]), 0, 0), spans))

    def finish(self) -> Layout:
        layout = self._layout
        layout.spans = np.concatenate([spans for _, spans in self._parts])
        parts = np.split(layout.spans, np.cumsum([len(spans) for _, spans in self._parts])[:-1])
        layout.steps = parts[0]
        for (track, _), spans in zip(self._parts, parts, strict=True):
            # Compute goes above communication, under one title.
            is_communication = np.isin(spans["style"], (CODES["communication"], CODES["waiting"]))
            first = len(layout.tracks)
            for rows in filter(len, map(np.flatnonzero, (~is_communication, is_communication))):
                layout.add_track(spans, rows, Track(track.role, track.title, 0, 0))
            layout.tracks[first].rows = sum(each.rows for each in layout.tracks[first:])
            del layout.tracks[first + 1 :]
        return layout

    def _copy(self, rank: RankCollectives, layout: Layout, spans: SpanArray) -> SpanArray:
        copy, own = spans.copy(), self._layout
        copy["start"] += rank.clock_ns - self._analysed.clock_ns
        copy["name"] = mapped(spans["name"], lambda code: own.names.code(layout.names[code]))
        copy["details"] = mapped(spans["details"], lambda code: own.details.code(layout.details[code]))
        copy["launch"] = copy["marks"] = 0
        return copy
