"""What can differ between the recording and a replay."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from kernelscope_analysis.profile import Floats

Scale = Floats | float  # a factor for each row of the graph, or one for all


@dataclass(frozen=True)
class Edit:
    """A change to the program. 1 leaves a time as it is, and 0 removes it."""

    duration: Scale = 1.0
    gap: Scale = 1.0
    dispatch: Scale = 1.0
    plain: Scale = 1.0
    input: Scale = 1.0
    waits: Scale = 1.0  # 0: the host no longer waits at this row

    @classmethod
    def launches(cls, duration: Scale, kept: Scale) -> "Edit":
        """Work takes `duration` times as long, in `kept` times as many launches."""
        return cls(duration=duration, gap=kept, dispatch=kept)

    def __and__(self, other: "Edit") -> "Edit":
        """Both fixes. Where two speed up the same work, the better one counts: the time can be saved only once.
        What either one adds stays."""
        pairs = ((getattr(self, part.name), getattr(other, part.name)) for part in fields(self))
        return Edit(*(np.minimum(np.minimum(a, b), 1) * np.maximum(np.maximum(a, b), 1) for a, b in pairs))


class Pace(NamedTuple):
    """A change to the machine: factors for the recorded times."""

    dispatch: float = 1.0
    plain: float = 1.0  # and input
    gpu: float = 1.0
    profiler: float = 1.0


UNCHANGED = Edit()
AS_RECORDED = Pace()
