"""Builds a model and times a call of it. Both sides use this code, so both are timed alike."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from kernelscope.evaluation.child.arguments import put_together
from kernelscope.evaluation.child.cores import Pin
from kernelscope.evaluation.child.device import Cpu, open_device
from kernelscope.evaluation.child.inputs import POISON, GuardedInputs, Sample
from kernelscope.evaluation.child.outputs import Output, as_output, name_of
from kernelscope.evaluation.child.shared import SharedBuffer
from kernelscope.evaluation.child.tensors import leaves
from kernelscope.evaluation.child.weights import fingerprint, varying_constants
from kernelscope.harness.rpc import Reply, Service
from kernelscope.harness.task import construct, explained, set_seed


class ModelRunner(Service):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.device, self._pin = Cpu(), Pin()

    def start(self, device: str | None) -> Reply:
        self.device = open_device(device)
        return self.device.describe(), []

    def is_healthy(self) -> bool:
        return self.device.is_healthy()

    def clear(self) -> Reply:
        """Frees all that belongs to one build of the model."""
        self.forget()
        self.device.release_memory()
        return None, []

    def forget(self) -> None:
        self.models: dict[str, Any] = {}
        self.buffers: dict[str, SharedBuffer] = {}  # for the inputs, and for the outputs
        self.arguments, self.tensors, self._samples = list[Any](), list[torch.Tensor](), list[Sample]()
        self._output_sizes: list[int] = []

    def make_model(
        self,
        model_class: Callable[..., Any],
        arguments: list[Any],
        seed: int,
        dtype: str | None,
        evaluating: bool,
        varied: list[list[float]],
        on_gpu: bool,
    ) -> Any:
        with explained("Building the model", self.path):
            with (
                torch.device("cuda") if on_gpu else nullcontext(),
                varying_constants(varied, seed) if varied else nullcontext(lambda model: None) as finish,
            ):
                model = construct(model_class, arguments, seed, self.device.kind)
                finish(model)
            if isinstance(model, torch.nn.Module):
                if dtype:
                    model.to(getattr(torch, dtype))
                if evaluating:
                    model.eval()
        self.models["model"] = model
        return model

    def fingerprint(self) -> Reply:
        return fingerprint(self.models["model"]), []

    def warm_up(self, calls: int, core: int | None = None, model: str = "model") -> Reply:
        """Makes untimed calls on the last inputs, before the next ones arrive."""
        self._pin.hold(core)
        with torch.no_grad(), explained("forward()", self.path):
            for _ in range(calls):
                self.models[model](*self.arguments)
            # Freed at once, this is what the allocator hands out next: an element that is never written stays NaN.
            [torch.full((size,), POISON, dtype=torch.uint8, device=self.device.kind) for size in self._output_sizes]
            self.device.synchronize()
        return None, []

    def use(self, inputs: GuardedInputs, structure: bytes, seed: int | None, queued: bool) -> None:
        """Readies a call. A `queued` one waits behind other GPU work, whose last kernel completes its inputs."""
        self.tensors = inputs.tensors()
        self.arguments = put_together(structure, self.tensors)
        if seed is not None:
            set_seed(seed)
        self._is_queued = queued and self.device.kind != "cpu"
        self._samples = inputs.samples() if self._is_queued else []
        for sample in self._samples:
            sample.flip()
        self.device.prepare()

    def timed_call(self, model: str) -> tuple[dict[str, Any], list[Output]]:
        """Returns the call's times and faults, and its outputs."""
        forward, arguments, threads = self.models[model], self.arguments, threading.active_count()
        with torch.no_grad(), explained("forward()", self.path):
            if self._is_queued:
                self.device.keep_busy()
                for sample in self._samples:
                    sample.flip()
            # The clock also covers unpacking the result, since a container can be lazy too.
            timed = self.device.time(lambda: list(leaves(forward(*arguments))))
        self._pin.release()
        facts = {"ns": timed.ns, "stream_ns": timed.stream_ns, "left_thread": threading.active_count() > threads}
        faults, outputs = self.examine(timed.result)
        self._output_sizes = [output.values.nbytes for output in outputs]
        return {**facts, "faults": faults}, outputs

    def examine(self, returned: Sequence[tuple[str, Any]]) -> tuple[list[str], list[Output]]:
        faults = [fault for path, value in returned if (fault := self._fault_of(path, value))]
        return faults, [as_output(path, value, self.device.kind) for path, value in returned]

    def updated_inputs(self, numbers: Sequence[int]) -> list[Output]:
        return [
            Output(f"input {number}", self.tensors[number - 1]) for number in numbers if number <= len(self.tensors)
        ]

    def _fault_of(self, path: str, value: Any) -> str | None:
        if not isinstance(value, torch.Tensor):
            return None
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or any(map(callable, vars(value).values())):
            return f"{name_of(path)} is a {type(value).__name__} with methods of its own, which could put off its work"
        if value.device.type != self.device.kind or value.layout != torch.strided:
            return f"{name_of(path)} is not a dense tensor on the {self.device.kind} device"
        return None
