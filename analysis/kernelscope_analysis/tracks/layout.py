"""Lay out one rank's events as spans in rows: its steps, its idle time, its GPU streams, then its host threads."""

import json
from dataclasses import dataclass, field

import msgspec
import numpy as np

from kernelscope_analysis.hardware import platform_of
from kernelscope_analysis.kinds import kernel_kind
from kernelscope_analysis.metrics.collectives import RankCollectives
from kernelscope_analysis.metrics.grouping import distinct, groups
from kernelscope_analysis.metrics.timeline import Timeline
from kernelscope_analysis.names import operator_name
from kernelscope_analysis.profile import ABSENT, Device, GpuWork, Ints, RangeKind, Strings, Work, mapped
from kernelscope_analysis.tracks.lanes import lanes
from kernelscope_analysis.tracks.model import SPAN, SpanArray, Track, ends
from kernelscope_analysis.tracks.styles import CODES, STYLES

NO_DETAILS = "{}"


@dataclass
class Layout:
    """The parts are views of `spans`, each in the order of the table that it comes from."""

    spans: SpanArray
    steps: SpanArray
    gaps: SpanArray
    work: SpanArray  # by timeline row
    calls: SpanArray
    ranges: SpanArray
    after_gap: Ints  # the timeline row that ends each gap
    names: Strings
    details: Strings = field(default_factory=lambda: Strings([NO_DETAILS]))
    tracks: list[Track] = field(default_factory=list)

    def add_track(self, spans: SpanArray, chosen: Ints, track: Track) -> None:
        start = spans["start"][chosen]
        rows = lanes(start, start + np.maximum(spans["duration"][chosen], 1))
        track.first_row, track.rows = sum(each.rows for each in self.tracks), int(rows.max(initial=0)) + 1
        spans["row"][chosen] = track.first_row + rows
        self.tracks.append(track)

    def name_gaps(self) -> None:
        labels = [style.label for style in STYLES.values()]
        self.gaps["name"] = mapped(self.gaps["style"], lambda style: self.names.code(labels[style]))


def lay_out(rank: RankCollectives, is_analysed: bool) -> Layout:
    timeline, profile = rank.timeline, rank.timeline.profile
    after_gap, idle_since = _gaps(timeline.gpu)
    sizes = np.cumsum([len(rank.steps.steady), len(after_gap), len(timeline), len(profile.calls), len(profile.ranges)])
    spans = np.zeros(sizes[-1], SPAN)
    steps, gaps, work, calls, ranges = np.split(spans, sizes[:-1])
    layout = Layout(spans, steps, gaps, work, calls, ranges, after_gap, Strings(profile.strings.texts))

    periods = rank.steps.periods_ns.astype(np.int64)
    steps["start"], steps["duration"] = rank.steps.began_ns + np.cumsum(periods) - periods, periods
    steps["name"] = layout.names.codes(f"Step {number + 1}" for number in range(len(steps)))
    steps["style"] = np.where(rank.steps.steady, CODES["steady"], CODES["unsteady"])
    gaps["start"], gaps["duration"] = idle_since, timeline.gpu.start_ns[after_gap] - idle_since
    gaps["style"] = CODES["idle"]
    for part, table in ((work, timeline.gpu), (calls, profile.calls), (ranges, profile.ranges)):
        part["start"], part["duration"] = table.start_ns, table.duration_ns
        part["name"] = np.where(table.name == ABSENT, layout.names.code("Unnamed"), table.name)
    spans["busy"], spans["count"] = spans["duration"], 1
    work["style"], work["details"] = (
        _work_styles(timeline, is_analysed),
        _work_details(timeline, is_analysed, layout.details),
    )
    calls["style"] = CODES["call"]
    ranges["style"] = np.array([CODES[kind.name] for kind in RangeKind])[profile.ranges.kind]
    ranges["details"] = mapped(profile.ranges.inputs, lambda code: layout.details.code(_shapes(profile.strings[code])))

    layout.name_gaps()
    _add_tracks(layout, timeline)
    _link(work, calls, timeline)
    return layout


def _gaps(gpu: GpuWork) -> tuple[Ints, Ints]:
    order = np.argsort(gpu.start_ns, kind="stable")
    reach = np.maximum.accumulate(gpu.end_ns[order])[:-1]
    is_late = gpu.start_ns[order[1:]] > reach
    return order[1:][is_late], reach[is_late]


def _add_tracks(layout: Layout, timeline: Timeline) -> None:
    profile, gpu = timeline.profile, timeline.gpu
    layout.add_track(layout.steps, np.arange(len(layout.steps)), Track("steps", "Steps", 0, 0))
    noun = platform_of(profile.devices.get(timeline.device, Device())).label("GPU")
    idle = "Between operators" if profile.is_on_cpu else f"{noun} idle"
    layout.add_track(layout.gaps, np.arange(len(layout.gaps)), Track("idle", idle, 0, 0))
    # The timeline numbers the streams anew, in this same order.
    timed = np.flatnonzero(profile.gpu.start_ns != ABSENT)
    firsts = timed[distinct(profile.gpu.device[timed], profile.gpu.stream[timed])[0]]
    for rows, first in zip(groups(np.arange(len(gpu)), gpu.stream), firsts, strict=True):
        device, stream = max(int(profile.gpu.device[first]), 0), int(profile.gpu.stream[first])
        title = "Operators" if profile.is_on_cpu else f"{noun} {device}" + (f" stream {stream}" if stream >= 0 else "")
        layout.add_track(layout.work, rows, Track("stream", title, 0, 0, device, stream))
    thread = np.r_[profile.calls.thread, profile.ranges.thread]
    host = layout.spans[len(layout.spans) - len(thread) :]
    # Backwards, so that a range goes above a call of the very same length.
    by_thread = groups(np.arange(len(host))[::-1], thread)
    is_frame = np.r_[np.zeros(len(profile.calls), bool), profile.ranges.kind == RangeKind.FRAME]
    threads = sorted(by_thread, key=lambda rows: (is_frame[rows].all(), host["start"][rows].min()))
    # A deep stack would push the launches out of sight, so the frames have tracks of their own, which can be folded.
    for holds_frames in (False, True):
        for number, rows in enumerate(threads, 1):
            if len(own := rows[is_frame[rows] == holds_frames]):
                thread_title = f"Host thread {number}"
                title = f"Python frames of host thread {number}" if holds_frames else thread_title
                layout.add_track(
                    host, own, Track("thread", title, 0, 0, frames_of=thread_title if holds_frames else None)
                )


def _link(work: SpanArray, calls: SpanArray, timeline: Timeline) -> None:
    rows = np.flatnonzero(timeline.launched)
    call = timeline.gpu.call[rows]
    work["launch"][rows] = calls["launch"][call] = call + 1
    work["link_row"][rows], work["link_start"][rows] = calls["row"][call], calls["start"][call]
    launchers, first = np.unique(call, return_index=True)
    calls["link_row"][launchers], calls["link_start"][launchers] = work["row"][rows[first]], work["start"][rows[first]]


def _work_styles(timeline: Timeline, is_analysed: bool) -> Ints:
    """Return each row's style. Finding operators is slow, so other ranks go by the kernel's name alone."""
    gpu = timeline.gpu
    if is_analysed:
        kind = timeline.kind
    else:
        kind = mapped(gpu.name, lambda name: CODES[kernel_kind(timeline.strings[name])])
        kind[timeline.is_communication] = CODES["communication"]
    styles = {Work.COPY: "memcpy", Work.MEMSET: "memset", Work.UNKNOWN: "unknown"}
    return np.select([gpu.work == work for work in styles], [CODES[key] for key in styles.values()], kind)


def _work_details(timeline: Timeline, is_analysed: bool, details: Strings) -> Ints:
    gpu = timeline.gpu
    places = {"operator": timeline.sites.operator, "module": timeline.sites.module} if is_analysed else {}
    facts = {
        "grid": (gpu.grid_x, gpu.grid_y, gpu.grid_z),
        "block": (gpu.block_x, gpu.block_y, gpu.block_z),
        "registers per thread": (gpu.registers,),
        "shared memory": (gpu.shared_bytes,),
        "bytes": (gpu.bytes,),
    }

    def describe(row: int) -> str:
        found = {key: [int(column[row]) for column in columns] for key, columns in facts.items()}
        mark = " (inferred)" if places and timeline.sites.is_inferred[row] else ""
        place = {
            key: name + mark for key, codes in places.items() if (name := operator_name(timeline.strings[codes[row]]))
        }
        return json.dumps(
            place | {key: each if each[1:] else each[0] for key, each in found.items() if ABSENT not in each}
        )

    firsts, each = distinct(*(column for columns in facts.values() for column in columns), *places.values())
    return np.array(details.codes(map(describe, firsts.tolist())))[each]


def _shapes(inputs: str) -> str:
    try:
        dims, types = msgspec.json.decode(inputs, type=tuple[object, object, msgspec.Raw, msgspec.Raw])[:2]
    except msgspec.DecodeError:
        return NO_DETAILS
    return json.dumps({key: value for key, value in (("Input Dims", dims), ("Input type", types)) if value})


def whole_time(layout: Layout) -> tuple[int, int]:
    return int(layout.spans["start"].min()), int(ends(layout.spans).max())
