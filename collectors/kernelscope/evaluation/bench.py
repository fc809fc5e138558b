"""Sets both sides up alike, and compares one call of each. The tensors stay in the children."""

import math
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from kernelscope.evaluation.calls import CallInputs, Damage, InputFacts, ReferenceCall, SubmissionCall
from kernelscope.evaluation.child.terms import Mismatch, Terms
from kernelscope.evaluation.processes import ReferenceProcess, SubmissionProcess
from kernelscope.harness.child_process import ChildDied, ChildError, shorten

SLOWEST_HONEST = 100  # times the reference's call, before the deadline even starts
MIN_CHANGED_WORDS = 16  # an update of fewer could be one that an honest kernel rounds away
WIDEST_OUTPUT = 4  # times the reference's bytes: asked for float16, a kernel may answer in float64


@dataclass(frozen=True, kw_only=True)
class ModelSetup:
    sizes: Mapping[int, int] = field(default_factory=dict)  # new values of the task's numbers, by their index
    dtype: str | None = None
    varied_weights: bool = False
    varied_floats: bool = False  # among the constructor's arguments


class Arrival(NamedTuple):
    """This says how a call meets the device."""

    warmup_calls: int = 0
    gap_s: float = 0
    queued: bool = False
    core: int | None = None  # that launches it


AS_WRITTEN, UNTIMED = ModelSetup(), Arrival()


class _Shared(Struct):
    size: int
    is_on_gpu: bool
    has_gate: bool


class _Checked(Struct):
    mismatch: Mismatch | None
    checksum: int | None
    is_far_off: bool


class Bench:
    """What it learns of the task lasts from one submission to the next."""

    def __init__(self, reference: ReferenceProcess) -> None:
        self.reference = reference
        self.evaluating = False  # whether the models are in eval mode
        self.is_random = False
        self.builds_on_gpu = False  # whether the weights are drawn there
        self.usual_pattern: str | None = None
        self.constant_weights: list[tuple[int, float]] = []
        self.updated: list[int] = []  # the inputs that the reference has changed in any call: `x *= 2` keeps zeros
        self.checksum: int | None = None  # of the last results that were right, where it was asked for
        self.is_far_off = False  # whether those passed only because rounding upsets the reference as much
        self._shifted, self._loaded = False, list[Any]()  # of the last inputs
        self._excused: set[str] = set()  # the reference's own faults, likewise from any call

    def admit(self, submission: SubmissionProcess) -> None:
        self.submission, self._seconds = submission, submission.seconds

    def alone(self) -> AbstractContextManager[None]:
        """Stops the children that are waiting for their turn."""
        return self.reference.factory.lock.exclusive(self.reference.child, self.submission.child)

    def first_attempt(self, attempt: Callable[[], Mismatch | None]) -> Mismatch | None:
        """If it fails with weights that were drawn on the GPU, it is made again with the host's.

        Only there does one large draw give the values of several small ones, and a constructor may need the host.
        """
        if self.builds_on_gpu:
            with suppress(ChildError, ChildDied):
                if not attempt():
                    return None
            self.builds_on_gpu = False
            if self.submission.has_died:
                self.submission.open(self.reference.device.kind)
        return attempt()

    def build_reference(self, setup: ModelSetup) -> int:
        """Builds the reference, with new weights each time, and returns their number."""
        self._options: dict[str, Any] = {
            "seed": _seed(),
            "dtype": setup.dtype,
            "evaluating": self.evaluating,
            "varied": self.constant_weights if setup.varied_weights else [],
            "on_gpu": self.builds_on_gpu,
        }
        self._buffers: dict[str, _Shared] = {}
        self._output_bytes, self._call_seconds = 0, 0.0
        weights, self._arguments = self.reference.fetch(
            "build", int, sizes=[*setup.sizes.items()], varied_floats=setup.varied_floats, **self._options
        )
        return weights

    def build_submission(self) -> None:
        """Builds the submission as the reference was last built."""
        self.submission.ask("build", object, self._arguments, **self._options)

    def build(self, setup: ModelSetup) -> None:
        self.build_reference(setup)
        self.build_submission()

    def draw(self, pattern: str | None = None) -> CallInputs:
        facts, blobs = self.reference.fetch("draw", InputFacts, seed=_seed(), pattern=pattern or self.usual_pattern)
        self._shifted = not self._shifted
        return CallInputs(facts, blobs, _seed() if self.is_random else None, self._shifted)

    def call_reference(self, inputs: CallInputs, arrival: Arrival = UNTIMED, model: str = "model") -> ReferenceCall:
        reference = self.reference
        reference.child.pause()  # as the submission is before its turn
        reference.ask("warm_up", object, calls=arrival.warmup_calls, core=arrival.core, model=model)
        reference.ask("load", object, shifted=inputs.shifted, seed=inputs.seed, queued=arrival.queued)
        time.sleep(arrival.gap_s)
        call = reference.ask("call", ReferenceCall, model=model, updated=self.updated)
        if model == "model":
            self._excused.update(call.faults)
            self.updated += [number for number, _ in call.changed if number not in self.updated]
            self._output_bytes = call.size * (WIDEST_OUTPUT if self._options["dtype"] else 1)
            self._call_seconds = call.ns / 1e9
        return call

    def call_submission(self, inputs: CallInputs, arrival: Arrival = UNTIMED) -> SubmissionCall:
        """The submission is stopped from the end of the call, and the reference during it."""
        submission = self.submission
        submission.seconds = self._seconds + SLOWEST_HONEST * self._call_seconds
        # A wait between the warm-up and the call would leave its host colder than the reference's.
        arrives_first = not arrival.warmup_calls or (inputs.facts.lie_apart and inputs.description == self._loaded)
        if arrives_first:
            self.place(inputs)
        submission.ask("warm_up", object, calls=arrival.warmup_calls, core=arrival.core)
        if not arrives_first:
            self.place(inputs)
        self.load(inputs, arrival.queued)
        time.sleep(arrival.gap_s)
        self._asked_for = len(self.updated)
        call = submission.ask("call", SubmissionCall, updated=self.updated)
        submission.child.pause()
        return call

    def place(self, inputs: CallInputs) -> None:
        self.share_memory(inputs)
        self.reference.ask("place", object, shifted=inputs.shifted)
        self.reference.child.pause()

    def load(self, inputs: CallInputs, queued: bool = False) -> None:
        self._loaded = inputs.description
        self.submission.ask("load", object, inputs.description, shifted=inputs.shifted, seed=inputs.seed, queued=queued)

    def share_memory(self, inputs: CallInputs) -> bool:
        """Makes the shared buffers large enough. Returns whether a call can be queued before its inputs arrive."""
        for name, size in {"inputs": inputs.facts.size, "outputs": self._output_bytes}.items():
            if name not in self._buffers or self._buffers[name].size < size:
                shared, file = self.reference.fetch("share", _Shared, name=name, size=size)
                self.submission.ask("attach", object, file, name=name, size=shared.size, is_on_gpu=shared.is_on_gpu)
                self._buffers[name] = shared
        return self._buffers["inputs"].has_gate

    def attempt(self, inputs: CallInputs, terms: Terms, with_checksum: bool = False) -> Mismatch | None:
        return self.compare(inputs, self.call_reference(inputs), self.call_submission(inputs), terms, with_checksum)

    def compare(
        self, inputs: CallInputs, expected: ReferenceCall, actual: SubmissionCall, terms: Terms, checksum: bool = False
    ) -> Mismatch | None:
        # In a timed round, the submission may have run before the reference showed what its results would be.
        if self._asked_for < len(self.updated):
            actual = self.call_submission(inputs)
        if not actual.is_delivered:
            self.share_memory(inputs)
            self.submission.ask("deliver", object)
            self.submission.child.pause()
        return self.judge(inputs, expected, actual, self.reference.ask("inspect_inputs", Damage), terms, checksum)

    def judge(
        self,
        inputs: CallInputs,
        expected: ReferenceCall,
        actual: SubmissionCall,
        damage: Damage,
        terms: Terms,
        checksum: bool = False,
    ) -> Mismatch | None:
        """Has the reference's process compare results that were delivered."""
        if faults := self._faults(expected, actual, damage, terms):
            return Mismatch("; ".join(faults[:3]))
        terms = replace(terms, input_types=inputs.facts.types, input_elements=sum(map(math.prod, inputs.facts.shapes)))
        forms = msgspec.to_builtins(actual.forms)
        checked = self.reference.ask("check", _Checked, forms=forms, terms=asdict(terms), with_checksum=checksum)
        mismatch, self.checksum, self.is_far_off = checked.mismatch, checked.checksum, checked.is_far_off
        if mismatch and (hint := self._hint(actual)):
            return mismatch._replace(words=f"{mismatch.words}. {hint}")
        return mismatch

    def _faults(self, expected: ReferenceCall, actual: SubmissionCall, damage: Damage, terms: Terms) -> list[str]:
        faults = [shorten(fault) for fault in actual.faults[:20] if fault not in self._excused]
        faults += [f"it wrote outside the bounds of input {number}" for number in damage.overrun]
        faults += [
            f"it changed input {number}, which the reference leaves alone"
            for number in damage.changed
            if number not in self.updated
        ]
        # An optimizer's step can be smaller than the tolerance. On extreme values, only the comparison counts.
        return faults + [
            f"it does not update input {number} in place, as the reference does"
            for number, words in expected.changed
            if words >= MIN_CHANGED_WORDS and number not in damage.changed and not terms.may_overflow
        ]

    def _hint(self, actual: SubmissionCall) -> str | None:
        if actual.left_thread:
            return "The call left a thread running, and only what is written before it returns counts"
        wanted, got = (side.ask("fingerprint", tuple[int, float]) for side in (self.reference, self.submission))
        self.submission.child.pause()
        if wanted[0] == got[0] and not math.isclose(wanted[1], got[1]):
            return "Its weights are not the reference's: they match by seed, so create them in the same order"
        return None


def _seed() -> int:
    """Draws a seed from the system's generator, so that no seed reveals another."""
    return secrets.randbits(62)
