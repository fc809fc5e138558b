"""The reference and the submission, as objects in the judge."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from kernelscope.evaluation.process import Answer, Child, Host, Lost, Refused, shorten
from kernelscope.evaluation.sandboxes import Role
from kernelscope.evaluation.tolerance import Output
from kernelscope.evaluation.wire import TooLarge
from kernelscope.task import TaskError

STARTUP_SECONDS = 300  # to import torch, which is not the submission's doing
SPARE_BYTES = 1 << 28
HELD_AT_ONCE = 4  # by the judge, outside any sandbox: the inputs, and the outputs of three contenders
Stored = Literal[
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "float32", "float64"
]  # fmt: skip
Words = Annotated[str, Meta(max_length=300)]


class Rejected(TaskError):
    """The reference cannot run this case."""


class DeviceFacts(Struct):
    kind: Literal["cpu", "cuda"]
    name: str
    architecture: str | None = None
    processors: int | None = None
    memory_bytes: int | None = None
    uuid: str = ""


class Drawn(Struct):
    shapes: list[list[int]]
    types: list[str]
    continuous: bool  # whether any input can be rescaled


class Inputs(NamedTuple):
    facts: Drawn
    packed: list[bytearray]  # never opened here
    seed: int | None  # for a model that draws random numbers; unrelated to the seed of the inputs


class Clocks(Struct):
    """What the child says of its call."""

    ns: Annotated[float, Meta(ge=0)]
    stream_ns: Annotated[float, Meta(ge=0)]
    left_thread: bool


@dataclass(frozen=True)
class Call:
    outputs: list[Output]
    faults: list[str]
    clocks: Clocks
    call_ns: int  # by the judge's clock, from asking for the call to hearing that it is done
    exchange_ns: int  # and from sending the first byte of input to receiving the last of output


class _Layout(Struct):
    path: Words
    type: Words
    stored: Stored
    shape: list[Annotated[int, Meta(ge=0)]]


class _Fetched(Struct):
    outputs: list[_Layout]
    faults: list[str] = []


class Contender:
    def __init__(self, host: Host, role: Role, path: Path, seconds: float) -> None:
        self.seconds = seconds
        self.most_bytes: float = SPARE_BYTES
        self.child = Child(host, role, path)

    def start(self, device: str | None) -> DeviceFacts:
        return self.child.request("start", DeviceFacts, seconds=STARTUP_SECONDS, device=device)[0]

    def ask(
        self, method: str, answer_type: type[Answer], blobs: Sequence[bytearray] = (), **arguments: Any
    ) -> tuple[Answer, list[bytearray]]:
        options: dict[str, Any] = {"seconds": self.seconds, "most_bytes": self.most_bytes, **arguments}
        return self.child.request(method, answer_type, blobs, **options)

    def run(
        self, inputs: Inputs, model: str = "model", idle_seconds: float = 0, rehearsals: int = 0, queued: bool = False
    ) -> Call:
        self.ask("rehearse", object, model=model, calls=rehearsals)
        began = time.perf_counter_ns()
        self.ask("load", object, inputs.packed, shifted=bool(secrets.randbits(1)), seed=inputs.seed, queued=queued)
        loaded = time.perf_counter_ns()
        if idle_seconds:
            time.sleep(idle_seconds)
        asked = time.perf_counter_ns()
        clocks, _ = self.ask("call", Clocks, model=model)
        answered = time.perf_counter_ns()
        fetched, blobs = self.ask("fetch", _Fetched)
        exchange_ns = time.perf_counter_ns() - asked + loaded - began
        faults = [shorten(fault) for fault in fetched.faults[:20]]
        return Call(_outputs(fetched, blobs), faults, clocks, answered - asked, exchange_ns)

    def updated_inputs(self) -> list[Output]:
        """Those that the last call changed, and did not return."""
        return _outputs(*self.ask("updated_inputs", _Fetched))


class Reference(Contender):
    """Whatever goes wrong here is `Rejected`. A failed assertion on a GPU ends the process, so it is started again."""

    def __init__(self, host: Host, path: Path, seconds: float) -> None:
        super().__init__(host, "reference", path, seconds)
        self.most_bytes = self.child.limits.memory_bytes / HELD_AT_ONCE
        self._host, self._path, self._is_lost = host, path, False

    def open(self, device: str | None) -> DeviceFacts:
        try:
            self.device = self.start(device)
            self.child.request("open", object, seconds=self.seconds, private=not self.child.isolated)
        except (Refused, Lost) as error:
            raise TaskError(_with_remedy(str(error))) from error
        return self.device

    def ask(
        self, method: str, answer_type: type[Answer], blobs: Sequence[bytearray] = (), **arguments: Any
    ) -> tuple[Answer, list[bytearray]]:
        if self._is_lost:
            self.child, self._is_lost = Child(self._host, "reference", self._path), False
            self.open(self.device.kind)
        try:
            return super().ask(method, answer_type, blobs, **arguments)
        except Refused as error:
            raise Rejected(str(error)) from error
        except Lost as error:
            self._is_lost = True
            self.child.close()
            hint = " That is a quarter of the memory limit." if isinstance(error.__cause__, TooLarge) else ""
            raise Rejected(f"{error}{hint}") from error

    def spread(self, nudge: float, break_ties: bool) -> list[np.ndarray]:
        """For the inputs that it ran last."""
        fetched, blobs = self.ask("spread", _Fetched, nudge=nudge, break_ties=break_ties)
        return [output.values for output in _outputs(fetched, blobs)]


def _outputs(fetched: _Fetched, blobs: list[bytearray]) -> list[Output]:
    try:
        return [
            Output(layout.path, layout.type, np.frombuffer(blob, layout.stored).reshape(layout.shape))
            for layout, blob in zip(fetched.outputs, blobs, strict=True)
        ]
    except (ValueError, OverflowError) as error:
        raise Lost("Its outputs do not have the sizes that it claims.") from error


def _with_remedy(message: str) -> str:
    if "No module named 'torch'" in message:
        return "Evaluation needs PyTorch: `pip install torch`."
    return message
