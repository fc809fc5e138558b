"""The task's side: it draws inputs at any size, gives the expected outputs, and runs the baselines."""

import copy
import math
from typing import Any

import torch

from kernelscope.evaluation.child.arguments import describe, layout_of, put_together
from kernelscope.evaluation.child.checker import Checker
from kernelscope.evaluation.child.comparison import as_real, compare, compare_forms, extreme_of, scale_of
from kernelscope.evaluation.child.cores import current_core
from kernelscope.evaluation.child.drawing import Drawn, ResizableTask, has_floats, has_scalars
from kernelscope.evaluation.child.flops import FlopCounter
from kernelscope.evaluation.child.inputs import GuardedInputs, bytes_needed, lie_apart
from kernelscope.evaluation.child.outputs import Output, form_of, offset_within, offsets
from kernelscope.evaluation.child.patterns import is_constant_mask
from kernelscope.evaluation.child.tensors import chunks, tensors_in, type_name
from kernelscope.evaluation.child.terms import Terms
from kernelscope.evaluation.child.weights import constant_of, parameters_of, weights_of
from kernelscope.harness.child.pytorch import random_state, span_of
from kernelscope.harness.privacy import set_private
from kernelscope.harness.rpc import Reply
from kernelscope.harness.task import to_device

NOTHING = Drawn(b"", [], [])


class ReferenceRunner(Checker):
    prints_tracebacks = False

    def open(self, private: bool) -> Reply:
        if private:
            set_private(True)
        self._task = ResizableTask(self.path, self.device.kind)
        return self.clear()

    def forget(self) -> None:
        super().forget()
        self.drawn, self.expected, self._remembered = NOTHING, [], (NOTHING, list[Output]())
        self._inputs: GuardedInputs | None = None
        self._memory = torch.empty(0, device="cpu")  # holds the reference's own copy of the inputs

    def dimensions(self) -> Reply:
        self.clear()
        return self._task.dimensions(), []

    def build(self, sizes: list[tuple[int, int]], varied_floats: bool, **setup: Any) -> Reply:
        """Returns the number of weights, and the constructor's arguments."""
        self.clear()
        self._task.resize(dict(sizes))
        self._dtype = setup["dtype"]
        arguments, packed = self._task.constructor_arguments(setup["seed"], varied_floats)
        self._takes_floats = has_floats(arguments)
        model = self.make_model(self._task.model_class, to_device(arguments, self.device.kind), **setup)
        return sum(weight.numel() for weight in parameters_of(model)), packed

    def constant_weights(self) -> Reply:
        return [constant for weight in weights_of(self.models["model"]) if (constant := constant_of(weight))], []

    def compile(self) -> Reply:
        self.models["compiled"] = torch.compile(copy.deepcopy(self.models["model"]), dynamic=False)
        return None, []

    def draw(self, seed: int, pattern: str | None) -> Reply:
        self.drawn, self.expected = NOTHING, []
        structure, tensors, _ = self.drawn = self._task.draw(seed, pattern, self._dtype)
        answer = {
            "shapes": [list(tensor.shape) for tensor in tensors],
            "types": [type_name(tensor) for tensor in tensors],
            "size": bytes_needed(layouts := [*map(layout_of, tensors)]),
            "lie_apart": lie_apart(layouts),
            "core": current_core() if self.device.kind == "cuda" else None,
        }
        return answer, [describe(structure, tensors)]

    def load(self, shifted: bool, seed: int | None, queued: bool) -> Reply:
        layouts, self.seed = [*map(layout_of, self.drawn.tensors)], seed or 0
        if len(self._memory) < (size := bytes_needed(layouts)):
            self._memory = torch.empty(size, dtype=torch.uint8, device=self.device.kind)
        self._inputs = GuardedInputs(self._memory, layouts, shifted)
        self._inputs.fill(self.drawn.tensors)
        self.use(self._inputs, self.drawn.structure, seed, queued)
        return None, []

    def call(self, model: str, updated: list[int]) -> Reply:
        """Times one call. Any input that it changes is a result, as are those that earlier calls have `updated`."""
        assert self._inputs
        if model != "model":
            return self.timed_call(model)[0], []
        self.expected = []
        facts, outputs = self.timed_call(model)
        changed = self._inputs.changed(self.drawn.tensors)
        self.updated = [number for number in dict.fromkeys([*updated, *changed]) if number <= len(self.tensors)]
        self.expected = [
            Output(path, values if offset_within(self._memory, values) is None else values.clone())
            for path, values in outputs + self.updated_inputs(self.updated)
        ]
        forms = [*map(form_of, self.expected)]
        return {**facts, "forms": forms, "size": offsets(forms)[-1], "changed": [*changed.items()]}, []

    def summarize(self) -> Reply:
        """Describes the last call's inputs and results."""
        results = [as_real(output.values) for output in self.expected]
        extremes = [abs(extreme_of(values)) for values in results]
        return {
            "scales": [min(scale_of(values), 1e300) for values in results],
            "has_finite": any(part.isfinite().any() for values in results for (part,) in chunks(values)),
            "largest": max(extremes, default=0) if all(map(math.isfinite, extremes)) else None,
            "has_continuous": any(self.drawn.continuous),
            "has_constant_mask": any(map(is_constant_mask, self.drawn.tensors)),
            "has_scalars": has_scalars(put_together(self.drawn.structure, self.drawn.tensors)),
            "takes_floats": self._takes_floats,
        }, []

    def remember(self) -> Reply:
        self._remembered = self.drawn, [Output(path, values.clone()) for path, values in self.expected]
        return None, []

    def repeats_inputs(self) -> Reply:
        old, new = self._remembered[0], self.drawn
        is_alike = describe(old.structure, old.tensors) == describe(new.structure, new.tensors)
        return is_alike and all(map(torch.equal, map(span_of, old.tensors), map(span_of, new.tensors))), []

    def repeats_outputs(self, tolerance: float) -> Reply:
        old, terms = self._remembered[1], Terms(at_least=tolerance)
        is_alike = not compare_forms(old, [*map(form_of, self.expected)], terms)
        return is_alike and not compare(old, [output.values for output in self.expected], terms), []

    def draws_random_numbers(self) -> Reply:
        before = random_state(self.device.kind)
        self.warm_up(calls=1)
        return random_state(self.device.kind) != before, []

    def work(self) -> Reply:
        """Counts the matrix FLOPs of a call, and its bytes if each input, weight and output moves once."""
        model, self.expected = self.models["model"], []
        with torch.no_grad(), FlopCounter() as counter:
            tensors = tensors_in([self.tensors, parameters_of(model), model(*self.arguments)])
        flops = counter.flops
        return {
            "flops": sum(flops.values()),
            "convolution_flops": sum(count for operator, count in flops.items() if "conv" in str(operator)),
            "bytes": sum(tensor.numel() * tensor.element_size() for tensor in tensors),
        }, []
