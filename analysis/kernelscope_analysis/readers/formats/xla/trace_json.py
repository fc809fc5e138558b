"""Read the `trace.json.gz` that is made from an XPlane file. Every argument is text, and no event has a category."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kernelscope_analysis.profile import ABSENT, Profile, Work
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.xla import xplane
from kernelscope_analysis.readers.formats.xla.assembly import Assembly
from kernelscope_analysis.readers.formats.xla.events import Event, Line, Stats
from kernelscope_analysis.readers.parsing.chrome import ChromeEvent, event_spans, whole_number
from kernelscope_analysis.readers.parsing.json_stream import EventStream

FORMAT = "JAX trace"
MAX_EVENTS = 1_000_000  # XLA leaves out those that follow

_COMPARED_KERNELS = 50


class _Event(ChromeEvent, gc=False):
    args: Stats = Stats()


def recognises(source: Source) -> bool:
    marks = rb'"(highres-ticks|kernel_details|/device:[GT]PU:\d+)"'
    return source.is_json and re.search(marks, source.head) is not None


def read(source: Source) -> list[Profile]:
    assembly, stream, count = Assembly(Profile(FORMAT, source.name)), EventStream(source, _Event), 0
    names: dict[tuple[int | str, ...], str] = {}  # of planes and lines
    for events in stream:
        lines = defaultdict(list)
        for event in events:
            if event.ph == "M" and event.name in ("process_name", "thread_name"):
                names[(event.pid,) if event.name == "process_name" else (event.pid, event.tid)] = str(event.args.name)
            elif event.ph in ("X", "i"):
                event.dur = 0 if event.ph == "i" else event.dur
                lines[event.pid, event.tid].append(event)
        for (pid, tid), own in lines.items():
            plane = names.get((pid,)) or ("/device:GPU:0" if own[0].args.kernel_details else "")
            times = zip(*(column.tolist() for column in event_spans(own).values()), strict=True)
            line = Line(plane, names.get((pid, tid), ""), whole_number(tid))
            assembly.add(line, [Event(e.name, at, ns, e.args) for e, (at, ns) in zip(own, times, strict=True)])
            count += len(own)
    assembly.profile.warnings += stream.warnings
    if MAX_EVENTS <= count <= 1.001 * MAX_EVENTS:  # it may keep a few more that start at the same time
        assembly.profile.warnings.append(
            f"{source.name} holds only the first {MAX_EVENTS:,} events. Give the `.xplane.pb` file that lies beside it."
        )
    return assembly.finish()


def without_copies(profiles: Sequence[Profile]) -> list[Profile]:
    """Leave out the JSON of an XPlane file that is given too. It has another clock, and may stop early."""
    originals = [_first_durations(each) for each in profiles if each.format == xplane.FORMAT]

    def is_copy(profile: Profile) -> bool:
        own = _first_durations(profile)
        return any(len(each) >= len(own) and np.allclose(each[: len(own)], own, rtol=0, atol=1) for each in originals)

    return [each for each in profiles if not (each.format == FORMAT and is_copy(each))]


def _first_durations(profile: Profile) -> np.ndarray:
    gpu = profile.gpu
    kernels = gpu.take((gpu.work == Work.KERNEL) & (gpu.start_ns != ABSENT) & (gpu.duration_ns > 10))
    return kernels.duration_ns[np.lexsort((kernels.duration_ns, kernels.start_ns))][:_COMPARED_KERNELS]
