"""Tell apart the ranks of a file that SGLang or TraceLens merged from several traces."""

import re
from collections.abc import Iterable
from typing import Generic

from kernelscope_analysis.errors import InputError
from kernelscope_analysis.profile import ABSENT
from kernelscope_analysis.readers.files.source import Source
from kernelscope_analysis.readers.formats.pytorch.kineto_schema import DistributedArgs, DistributedEvent, Id, Time

MAX_RANKS = 4096

# SGLang puts a label such as [TP01-PP00] before each pid. TraceLens adds the rank and the first pid to the arguments.
_MARKS = re.compile(rb'"pid"\s*:\s*"\[TP\d|"pid_raw"\s*:')
_LABEL = re.compile(r"\[(TP\d{1,6}(?:-[A-Z]{2}\d{1,6}){0,8})\]")

Label = int | str


class MergedArgs(DistributedArgs, frozen=True, gc=False):
    rank: Id = ABSENT


class MergedEvent(DistributedEvent[Time], Generic[Time], gc=False):
    pid: int | str = 0
    args: MergedArgs = MergedArgs()


def is_merged(source: Source) -> bool:
    return _MARKS.search(source.head) is not None


def by_label(events: Iterable[MergedEvent]) -> dict[Label, list[MergedEvent]]:
    """Split the events by their rank's label. Those without one only name and order the viewer's rows."""
    found: dict[Label, list[MergedEvent]] = {}
    for event in events:
        if isinstance(event.pid, str) and (label := _LABEL.match(event.pid)):
            found.setdefault(label[1], []).append(event)
        elif event.args.rank >= 0:
            found.setdefault(event.args.rank, []).append(event)
    return found


def check_count(ranks: int, source: Source) -> None:
    if ranks > MAX_RANKS:
        raise InputError(f"{source.name} merges over {MAX_RANKS:,} ranks, which is the most that one file may hold.")


def ranks_of(labels: list[Label]) -> list[int]:
    """Return each label's rank. SGLang counts through each pipeline stage's tensor-parallel ranks in turn."""
    if all(isinstance(label, int) for label in labels):
        return list(map(int, labels))
    places = [{kind: int(number) for kind, number in re.findall(r"([A-Z]{2})(\d+)", str(label))} for label in labels]
    width = 1 + max(place.get("TP", 0) for place in places)
    ranks = [place.get("PP", 0) * width + place.get("TP", 0) for place in places]
    # Whole replicas each count from 0 again.
    return ranks if len(set(ranks)) == len(ranks) else list(range(len(ranks)))
