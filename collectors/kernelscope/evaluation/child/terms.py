"""The terms on which outputs are compared. The judge sets them, and the reference's process applies them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernelscope.harness.rounding import TOLERANCE, tolerance_of

EPSILON = 2.0**-23  # of float32, in which long sums are kept
LONG_SUM_TOLERANCE = 2.0**-13
GARBAGE = 0.25  # of an output's scale; a smaller error can be a lack of precision, and not a wrong answer
WEAK = 0.01  # the tolerance of common harnesses
WHOLE_NUMBERS_UP_TO = {"float16": 1024, "bfloat16": 128}  # half of what each holds exactly


@dataclass(frozen=True, kw_only=True)
class Terms:
    input_types: Sequence[str] = ()
    input_elements: int = 0
    factor: float = 1
    at_least: float = 0  # a tolerance for any type
    usual_scales: Sequence[float] = ()  # of each output on the task's own inputs; far less than that is noise
    may_overflow: bool = False  # where the reference overflows, only what both sides keep finite is compared
    any_float_type: bool = False
    whole_numbers: bool = False  # if the reference gives small whole numbers, they must be met
    has_ties: bool = False  # many inputs are equal, and rounding could break such a tie either way

    def tolerance(self, output_type: str, elements: int) -> float:
        if not (own := tolerance_of(output_type)):
            return 0
        tolerance = max([own, *map(tolerance_of, self.input_types)])
        if tolerance >= TOLERANCE["float32"]:
            # The roundings of a sum add up as a random walk.
            terms_summed = self.input_elements / max(elements, 1)
            tolerance = max(tolerance, min(2 * EPSILON * math.sqrt(terms_summed), LONG_SUM_TOLERANCE))
        return tolerance

    def perturbation(self, tolerances: Sequence[float]) -> float:
        """Returns how far inputs are moved to see how sensitive the reference is, given its outputs' tolerances."""
        # A sum that cancels needs the looser tolerance here too. A quarter of it excuses nothing more in a GEMM.
        return max([self.at_least / 2, *tolerances, *map(tolerance_of, self.input_types)]) / 2


class Mismatch(NamedTuple):
    words: str
    is_numeric: bool = False  # the reference's own sensitivity could excuse it
    is_finite: bool = True
