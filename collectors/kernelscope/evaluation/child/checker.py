"""The trusted end of the shared buffers. It hands the submission its inputs, and checks what comes back."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import torch

from kernelscope.evaluation.child import shared
from kernelscope.evaluation.child.arguments import layout_of
from kernelscope.evaluation.child.comparison import compare, compare_forms, is_far_off, perturbation_for
from kernelscope.evaluation.child.drawing import Drawn
from kernelscope.evaluation.child.inputs import POISON, GuardedInputs, gate_of
from kernelscope.evaluation.child.outputs import Form, Output, form_of, offsets
from kernelscope.evaluation.child.runner import ModelRunner
from kernelscope.evaluation.child.sensitivity import Sensitivity
from kernelscope.evaluation.child.terms import Mismatch, Terms
from kernelscope.gpus.memory import suppress_unless_retryable
from kernelscope.harness.rpc import Reply

COPIES_WITH_FLOAT64 = 6  # of the inputs and outputs, which the GPU holds while the reference runs in float64
MISPLACED = Mismatch("its outputs do not lie where it claims")


class Checker(ModelRunner):
    drawn: Drawn
    expected: list[Output]  # the reference's outputs, and then the inputs that it updates
    updated: list[int]
    seed: int

    def forget(self) -> None:
        super().forget()
        self._placed: GuardedInputs | None = None
        self._taken: dict[int, torch.Tensor] = {}  # results that lay among the inputs, by their index

    def share(self, name: str, size: int) -> Reply:
        self.buffers.pop(name, None)
        buffer, file = shared.create(size, self.device.kind)
        self.buffers[name] = buffer
        has_gate = buffer.is_on_gpu and self.device.wait_for_value(gate_of(buffer.bytes).zero_(), 0)
        self.device.synchronize()
        return {"size": len(buffer.bytes), "is_on_gpu": buffer.is_on_gpu, "has_gate": has_gate}, [file]

    def place(self, shifted: bool, gate: int | None = None) -> Reply:
        """Copies the inputs into the shared buffer, and then lets a call start that is waiting for the value `gate`."""
        buffer, tensors = self.buffers["inputs"], self.drawn.tensors
        self._placed, self._taken = GuardedInputs(buffer.bytes, [*map(layout_of, tensors)], shifted), {}
        if gate is not None:
            self.device.keep_busy()  # so that no gap between these kernels gives the GPU to the submission
        self._placed.fill(tensors)
        if gate is not None:
            gate_of(buffer.bytes).fill_(gate)
        buffer.publish()
        return self.touch()

    def inspect_inputs(self) -> Reply:
        """Reports what the submission did to its inputs."""
        assert self._placed
        self.buffers["inputs"].refresh()
        return {"changed": [*self._placed.changed(self.drawn.tensors)], "overrun": self._placed.overrun()}, []

    def withdraw(self, forms: list[list[Any]], terms: dict[str, Any]) -> Reply:
        """Inspects the inputs, and then overwrites both buffers, so that no work can be left for later."""
        reply, memory = self.inspect_inputs(), self.buffers["inputs"].bytes
        claimed = [Form(*form) for form in forms]
        for index, form in enumerate([] if compare_forms(self.expected, claimed, Terms(**terms)) else claimed):
            if form.input_offset is not None:
                with suppress_unless_retryable(RuntimeError):
                    self._taken[index] = form.over(memory, form.input_offset).clone()
        for buffer in self.buffers.values():
            buffer.bytes.fill_(POISON)
            buffer.publish()
        self.touch()
        return reply

    def rehearse_withdrawal(self, forms: list[list[Any]], terms: dict[str, Any]) -> Reply:
        """Also describes each result, as an honest submission does before its inputs are withdrawn."""
        described = [form_of(output) for output in self.examine(self.expected)[1]]
        return {**self.withdraw(forms, terms)[0], "forms": described}, []

    def rehearse_delivery(self) -> Reply:
        """Reads and writes as many bytes, in as many kernels, as an honest submission does to deliver its results."""
        buffer = self.buffers["outputs"]
        for start, end in pairwise(offsets([*map(form_of, self.expected)])):
            buffer.bytes[start:end].view(torch.int64).bitwise_not_()
        buffer.publish()
        return self.touch()

    def touch(self) -> Reply:
        """Runs a kernel to its end, for which the GPU must have left the submission's process."""
        torch.zeros(1, device=self.device.kind)
        self.device.synchronize()
        return None, []

    def check(self, forms: list[list[Any]], terms: dict[str, Any], with_checksum: bool) -> Reply:
        """Compares the submission's results with those of the reference's last call."""
        claimed, rules = [Form(*form) for form in forms], Terms(**terms)
        mismatch, self._is_far_off = compare_forms(self.expected, claimed, rules), False
        if not mismatch:
            actual = self._received(claimed)
            mismatch = MISPLACED if actual is None else self._compare(actual, rules)
        checksum = None
        if with_checksum and not mismatch:
            checksum = int(self.buffers["outputs"].bytes[: offsets(claimed)[-1]].view(torch.int64).sum())
        return {"mismatch": mismatch, "checksum": checksum, "is_far_off": self._is_far_off}, []

    def _received(self, forms: Sequence[Form]) -> list[torch.Tensor] | None:
        buffer = self.buffers["outputs"]
        buffer.refresh()
        with suppress(RuntimeError, KeyError):
            return [
                form.over(buffer.bytes, offset) if form.input_offset is None else self._taken[index]
                for index, (form, offset) in enumerate(zip(forms, offsets(forms), strict=False))
            ]
        return None

    def _compare(self, actual: Sequence[torch.Tensor], terms: Terms) -> Mismatch | None:
        mismatch = compare(self.expected, actual, terms)
        if not (mismatch and mismatch.is_numeric):
            return mismatch
        # More calls of the reference, so they are made only while the tolerance is not enough.
        size = sum(tensor.nbytes for tensor in (*self.drawn.tensors, *actual))
        with_float64 = self.device.has_room_for(COPIES_WITH_FLOAT64 * size)
        sensitivity = Sensitivity(self.models["model"], self.drawn, self.updated, self.seed, self.device.kind)
        perturbation = perturbation_for(self.expected, terms)
        with suppress_unless_retryable(Exception):
            for spreads in sensitivity.spreads(self.expected, perturbation, terms.has_ties, with_float64):
                if not (mismatch := compare(self.expected, actual, terms, spreads)):
                    break
            if not mismatch and is_far_off([values for _, values in self.expected], actual):
                self._is_far_off = is_far_off(sensitivity.without_tf32(), actual)
        return mismatch
