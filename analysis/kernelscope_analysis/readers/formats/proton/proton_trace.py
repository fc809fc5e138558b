"""Read the Chrome trace that Proton writes with `data="trace"`. It holds kernels, each with its scopes."""

import re

from msgspec import Struct

from kernelscope_analysis.profile import GpuWork, Profile, Work
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.parsing.chrome import ChromeEvent, event_spans
from kernelscope_analysis.readers.parsing.columns import Memo, TableBuilder, finish_timeline
from kernelscope_analysis.readers.parsing.json_stream import EventStream
from kernelscope_analysis.readers.parsing.operators import Operator, OperatorRows

FORMAT = "Proton trace"


class _Args(Struct, frozen=True, gc=False):
    call_stack: tuple[str, ...] = ()  # from the root to the kernel itself


class _Event(ChromeEvent, gc=False):
    cat: str = ""
    args: _Args = _Args()


def recognises(source: Source) -> bool:
    return source.is_json and re.search(rb'"call_stack"\s*:\s*\[\s*"ROOT"', source.head) is not None


def read(source: Source) -> list[Profile]:
    profile, stream, work = Profile(FORMAT, source.name), EventStream(source, _Event), TableBuilder(GpuWork)
    operators, streams = OperatorRows(), dict[int | str, int]()
    operator = Memo(lambda stack: operators.row(Operator(scope="/".join(stack[1:-1]))))
    for events in stream:
        kernels = [event for event in events if event.ph == "X" and event.cat == "kernel"]
        work.add(
            **event_spans(kernels),
            name=profile.strings.codes(event.name or "unnamed kernel" for event in kernels),
            work=Work.KERNEL,
            device=0,
            stream=[streams.setdefault(event.tid, len(streams)) for event in kernels],
            operator=[operator[event.args.call_stack] for event in kernels],
        )
    profile.gpu, profile.operators = work.build(), operators.build(profile.strings)
    profile.warnings += stream.warnings
    return [finish_timeline(profile)]
