"""Runs steps from a known state, and notes all that they produce."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

from kernelscope.harness.task import LoadedTask, TaskError, map_tensors, set_seed
from kernelscope.trials.child.sketches import sketch
from kernelscope.trials.fixes.step import Step, tensors_in

Sketch = tuple[dict[str, Any], memoryview]


class Observer:
    def __init__(self, task: LoadedTask, step: Step) -> None:
        """Saves the initial state. Call it before any fix, which may run steps of its own."""
        self._task, self._step = task, step
        self._initial = {name: tensor.detach().to("cpu", copy=True) for name, tensor in self._state()}

    def run_steps(self, seeds: list[int], perturbation: float = 0) -> list[Sketch]:
        """Takes a step on each seed's inputs. `perturbation` moves the weights and inputs by about that share."""
        self.reset()
        step, sketches = self._step, []
        for number, seed in enumerate(seeds, 1):
            self._restore(step.model.named_parameters())  # else each update would amplify the last step's rounding
            inputs = self._task.inputs(seed, step.device)
            if perturbation:
                inputs = map_tensors(torch.clone, inputs)  # the file may hand out the same tensors each time
                for tensor in (*step.model.parameters(), *tensors_in(inputs)):
                    perturb(tensor, perturbation)
            is_last_update = step.training and number == len(seeds)
            before = [weight.detach().clone() for weight in step.model.parameters()] if is_last_update else []
            sketches += self._outputs(inputs, seed, f" of step {number}")
        if step.training:
            weights = zip(step.model.named_parameters(), before, strict=True)
            sketches += [sketch_update(name, weight, old) for (name, weight), old in weights]
        buffers = [sketch("buffer", f"the buffer {name}", tensor) for name, tensor in step.model.named_buffers()]
        return sketches + self._gradients() + buffers

    def sample(self, input_seed: int, seed: int) -> list[Sketch]:
        """Takes one step on the same inputs as the other samples, with other random numbers."""
        self.reset()
        return self._outputs(self._task.inputs(input_seed, self._step.device), seed, "") + self._gradients()

    def reset(self) -> None:
        self._restore(self._state())
        for tensor in tensors_in(self._step.optimizer.state) if self._step.training else ():
            tensor.zero_()

    def _restore(self, tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
        """Restores the initial values in place, since a captured graph holds the addresses."""
        with torch.no_grad():
            for name, tensor in tensors:
                is_writable = tensor.is_sparse or 0 not in tensor.stride()  # an expanded tensor is not
                if is_writable and name in self._initial and self._initial[name].shape == tensor.shape:
                    tensor.copy_(self._initial[name])

    def _state(self) -> Iterator[tuple[str, torch.Tensor]]:
        yield from self._step.model.named_parameters()
        yield from self._step.model.named_buffers()

    def _outputs(self, inputs: list[Any], seed: int, when: str) -> list[Sketch]:
        set_seed(seed)
        if not (outputs := self._step.run(*inputs)):
            raise TaskError("The model returns no tensor, so a fix could not be checked.")
        names = [f"output {index}" for index in range(len(outputs))] if len(outputs) > 1 else ["the output"]
        return [sketch("output", name + when, output) for name, output in zip(names, outputs, strict=True)]

    def _gradients(self) -> list[Sketch]:
        weights = self._step.model.named_parameters() if self._step.training else ()
        return [sketch_gradient(name, weight) for name, weight in weights]


def sketch_gradient(name: str, weight: torch.Tensor) -> Sketch:
    """A missing gradient counts as zeros, which a compiled backward pass may give instead."""
    return sketch(
        "gradient", f"the gradient of {name}", torch.zeros_like(weight) if weight.grad is None else weight.grad
    )


def sketch_update(name: str, weight: torch.Tensor, old: torch.Tensor) -> Sketch:
    """Weighs the update by the gradient. Where that is mere rounding, Adam's full step has a direction by chance."""
    gradient = 0 if weight.grad is None else weight.grad.abs()
    return sketch("update", name, (weight.detach() - old).to(torch.promote_types(old.dtype, torch.float32)) * gradient)


def perturb(tensor: torch.Tensor, share: float) -> None:
    """Adds noise in place. Whole numbers stay, as masks and labels must, and as rounding would leave them."""
    if tensor.is_floating_point() and tensor.layout == torch.strided and 0 not in tensor.stride():
        values = tensor.detach()
        moved = values.double() * (1 + share * torch.randn_like(values, dtype=torch.float64))
        values.copy_(torch.where(values == values.round(), values, moved))
