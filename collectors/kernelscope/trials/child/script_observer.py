"""Notes what a script's first steps produce, under conditions that every variant of it can repeat."""

import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from kernelscope.harness.child.pytorch import random_state
from kernelscope.harness.child.steps import StepFinder
from kernelscope.harness.task import set_seed
from kernelscope.trials.child.observer import Sketch, perturb, sketch_gradient, sketch_update
from kernelscope.trials.child.sketches import sketch
from kernelscope.trials.fixes.step import tensors_in

RUNS, STEPS = 2, 3  # a slight fault in the first run must recur in the second


class ScriptObserver:
    """While it is open, dropout is off, each step and batch has its own seed, and each update is undone."""

    def __init__(self, script: StepFinder) -> None:
        self._script = script
        self.runs: list[list[Sketch]] = [[]]
        self.is_open, self.perturbation = True, 0.0
        self.has_dropout = self.draws = False  # whether a model draws random numbers even without its dropout
        self._steps, self._is_in_backward = 0, False
        self._models: list[Any] = []
        self._initial: dict[int, torch.Tensor] = {}  # by the weight's id
        self._undo = ExitStack()

    def install(self) -> None:
        set_seed(0)
        backward, fetch = torch.autograd.backward, _MapDatasetFetcher.fetch

        def note_loss(losses: Any, *args: Any, **kwargs: Any) -> None:
            is_nested, self._is_in_backward = self._is_in_backward, True  # checkpointing calls it too
            try:
                self._note_outputs("the loss", [] if is_nested else tensors_in(losses))
                backward(losses, *args, **kwargs)
            finally:
                self._is_in_backward = is_nested
            if self._script.updates_by_hand and not is_nested:
                self._note_gradients()

        def fetch_seeded(fetcher: Any, indices: Any) -> Any:
            with _seeded(zlib.crc32(repr(indices).encode())):  # so a batch is the same in whichever process
                return fetch(fetcher, indices)

        self._undo.enter_context(patch.object(torch.autograd, "backward", note_loss))
        self._undo.enter_context(patch.object(_MapDatasetFetcher, "fetch", fetch_seeded))

    def close(self) -> None:
        self.is_open = False
        self._undo.close()
        self._initial.clear()

    def draw_eagerly(self) -> None:
        """Makes compiled code draw the random numbers that eager PyTorch draws."""
        from torch._inductor import config

        self._undo.callback(setattr, config, "fallback_random", config.fallback_random)
        config.fallback_random = True

    def add_model(self, model: Any) -> None:
        self._models.append(model)
        for module in model.modules():
            for name, value in list(vars(module).items()):
                is_rate = "drop" in name or (
                    name == "p" and any(map(type(module).__name__.count, ("Drop", "Stochastic")))
                )
                if is_rate and isinstance(value, float) and 0 < value < 1:
                    self.has_dropout = True
                    setattr(module, name, 0.0)
                    self._undo.callback(setattr, module, name, value)
        with _seeded(0), torch.random.fork_rng(enabled=torch.cuda.is_initialized()):
            for weight in model.parameters() if self.perturbation else ():
                perturb(weight, self.perturbation)

    def start_epoch(self, loader: Any) -> None:
        if loader._iterator is not None:  # persistent workers skip this draw, which would shift the shuffle's
            torch.empty((), dtype=torch.int64).random_(generator=loader.generator)

    def call_model(self, model: Any, call: Callable[[], Any]) -> Any:
        device = next(model.parameters()).device.type
        before = random_state(device)
        result = call()
        self.draws |= random_state(device) != before
        self._note_outputs("the output", [] if self._script.has_optimizer else tensors_in(result))
        return result

    def update(self, optimizer: Any, step: Callable[[], Any]) -> Any:
        weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]
        for weight in (weight for weight in weights if id(weight) not in self._initial):
            self._initial[id(weight)] = weight.detach().to("cpu", copy=True)
        result = step()
        names = {id(weight): name for model in self._models for name, weight in model.named_parameters()}
        with torch.no_grad():
            for number, weight in enumerate(weights):
                initial, name = self._initial[id(weight)].to(weight.device), names.get(id(weight), f"weight {number}")
                if self._steps % STEPS == STEPS - 1:
                    self.runs[-1] += [sketch_gradient(name, weight), sketch_update(name, weight, initial)]
                weight.copy_(initial)  # else each update would amplify the last step's rounding
        return result

    def end_step(self) -> bool:
        """Returns whether more steps are needed."""
        self._steps += 1
        set_seed(self._steps)
        if self._steps % STEPS == 0:
            buffers = (each for model in self._models for each in model.named_buffers())
            self.runs[-1] += [sketch("buffer", f"the buffer {name}", tensor) for name, tensor in buffers]
            self.runs += [[]] * (self._steps < RUNS * STEPS)
        return self._steps < RUNS * STEPS

    def _note_gradients(self) -> None:
        """Without an optimizer, the update cannot be seen or undone. It shows in the next step's outputs."""
        if self._steps % STEPS == STEPS - 1:
            weights = (each for model in self._models for each in model.named_parameters())
            self.runs[-1] += [sketch_gradient(name, weight) for name, weight in weights if weight.requires_grad]

    def _note_outputs(self, name: str, tensors: list[torch.Tensor]) -> None:
        self.runs[-1] += [sketch("output", f"{name} of step {self._steps + 1}", tensor) for tensor in tensors]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the host's generators, and afterwards puts them back."""
    numpy = sys.modules.get("numpy")
    states = random.getstate(), torch.get_rng_state(), numpy and numpy.random.get_state()
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if numpy:
        numpy.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        torch.set_rng_state(states[1])
        if numpy:
            numpy.random.set_state(states[2])
