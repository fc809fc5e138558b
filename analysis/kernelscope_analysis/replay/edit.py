"""Define what can differ between the recording and a replay."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.profile import Floats

Factor = Floats | float  # a factor for each row of the graph, or one for all
FACTORS = ("duration", "gap", "dispatch", "plain", "input", "waits")


@dataclass(frozen=True)
class Edit:
    """An edit changes the program: a factor of 1 leaves a time as it is, and 0 removes it.

    Its factors are by the analysed rank's rows, and other ranks get them where they do the same work.
    """

    duration: Factor = 1.0
    gap: Factor = 1.0
    dispatch: Factor = 1.0
    plain: Factor = 1.0
    input: Factor = 1.0
    waits: Factor = 1.0  # 0: the host no longer waits at this row
    by_rank: Mapping[int, "Edit"] = field(default_factory=dict)  # on top, by a rank's place in the job and its own rows

    @classmethod
    def of(cls, factors: Mapping[str, Factor], by_rank: Mapping[int, "Edit"] | None = None) -> "Edit":
        return cls(**factors, by_rank=by_rank or {})

    @classmethod
    def launches(cls, duration: Factor, kept: Factor) -> "Edit":
        """Return an edit in which work takes `duration` times as long, in `kept` times as many launches."""
        return cls(duration=duration, gap=kept, dispatch=kept)

    def __and__(self, other: "Edit") -> "Edit":
        """Combine two fixes. Where both speed up the same work, the better one counts, since time is saved once.
        What either one adds stays."""
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in FACTORS}
        factors = {
            name: np.minimum(np.minimum(a, b), 1) * np.maximum(np.maximum(a, b), 1) for name, (a, b) in pairs.items()
        }
        both = {place: edit & other.by_rank[place] for place, edit in self.by_rank.items() if place in other.by_rank}
        return Edit.of(factors, {**self.by_rank, **other.by_rank, **both})


class TimeScale(NamedTuple):
    """A time scale changes the machine: it multiplies each kind of recorded time by a factor."""

    dispatch: float = 1.0
    plain: float = 1.0  # and input
    gpu: float = 1.0
    profiler: float = 1.0


UNCHANGED = Edit()
AS_RECORDED = TimeScale()
