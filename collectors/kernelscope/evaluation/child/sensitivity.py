"""How far rounding alone can move the reference's outputs, element by element."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from kernelscope.evaluation.child.arguments import put_together
from kernelscope.evaluation.child.comparison import as_real
from kernelscope.evaluation.child.drawing import Drawn
from kernelscope.evaluation.child.outputs import Output, as_output
from kernelscope.evaluation.child.tensors import chunks, leaves, mapped
from kernelscope.evaluation.child.weights import parameters_of
from kernelscope.gpus.memory import suppress_unless_retryable
from kernelscope.harness.task import set_seed

# Each is tried in both directions, so a value that is about to cross a threshold or win a tie does so in one.
PERTURBATIONS = 3

# Takes an input and whether its values are continuous, and gives a new tensor to use in its place.
Change = Callable[[torch.Tensor, bool], torch.Tensor]


class Sensitivity:
    """The results are the reference's outputs, and then the inputs that are numbered in `updated`."""

    def __init__(self, model: Any, drawn: Drawn, updated: Sequence[int], seed: int, device: str) -> None:
        self._model, self._drawn, self._updated, self._seed, self._device = model, drawn, updated, seed, device

    def spreads(
        self, expected: Sequence[Output], perturbation: float, break_ties: bool, with_float64: bool
    ) -> Iterator[list[torch.Tensor]]:
        """Yields the largest change so far after each run, so that the caller can stop once it explains an error.

        The runs are without TF32, with each input moved by the share `perturbation`, and in float64.
        """
        variants = [self.without_tf32] * (self._device == "cuda")
        for number in range(PERTURBATIONS if any(self._drawn.continuous) else 0):
            variants += [partial(self._perturbed, number, sign, perturbation, break_ties) for sign in (1, -1)]
        variants += [self._in_float64] * with_float64

        # Only a model with state gives other results this time. For any other, no second copy is kept.
        pairs = zip(expected, self._results(_fork(self._model), _copied), strict=False)
        base = [_either(as_real(output.values), again) for output, again in pairs]
        del pairs
        # A spread needs its output's range, and hardly any precision.
        spreads = [torch.zeros_like(x, dtype=x.dtype if x.dtype == torch.float64 else torch.bfloat16) for x in base]
        for variant in variants:
            # A perturbation may leave the reference's domain, and not every operator has float64.
            with suppress_unless_retryable(Exception):
                _widen(spreads, base, variant())
            yield spreads

    def without_tf32(self) -> list[torch.Tensor]:
        with _exact_convolutions() if torch.backends.cudnn.allow_tf32 else nullcontext():
            return self._results(_fork(self._model), _copied)

    def _results(self, model: Any, change: Change) -> list[torch.Tensor]:
        tensors = [change(*each) for each in zip(self._drawn.tensors, self._drawn.continuous, strict=True)]
        set_seed(self._seed)
        with torch.no_grad():
            returned = model(*put_together(self._drawn.structure, tensors))
        results = leaves([returned, [tensors[number - 1] for number in self._updated]])
        return [as_real(as_output(path, value, self._device).values) for path, value in results]

    def _perturbed(self, number: int, sign: int, share: float, break_ties: bool) -> list[torch.Tensor]:
        def move(part: torch.Tensor) -> torch.Tensor:
            noise = torch.rand_like(part).sub_(0.5).mul_(2 * sign)
            return part + noise * (part * share + break_ties * torch.finfo(part.dtype).tiny)

        set_seed(self._seed + 1 + number)
        return self._results(_fork(self._model), lambda x, moves: mapped(move if moves else torch.clone, x))

    def _in_float64(self) -> list[torch.Tensor]:
        def widen(tensor: torch.Tensor, moves: bool) -> torch.Tensor:
            return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)

        return self._results(copy.deepcopy(self._model).double(), widen)


def _copied(tensor: torch.Tensor, moves: bool) -> torch.Tensor:
    return mapped(lambda part: part, tensor)


def _either(expected: torch.Tensor, again: torch.Tensor) -> torch.Tensor:
    return expected if torch.equal(expected, again) else again.clone()


def _widen(spreads: Sequence[torch.Tensor], base: Sequence[torch.Tensor], variant: Sequence[torch.Tensor]) -> None:
    for spread, before, after in zip(spreads, base, variant, strict=False):
        for largest, old, new in chunks(spread, before, after) if before.shape == after.shape else ():
            largest.copy_(torch.maximum(largest, _change(old, new).to(largest.dtype)))


def _change(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    return (new.double() - old.double()).abs_().nan_to_num_(0, 0, 0)


@contextmanager
def _exact_convolutions() -> Iterator[None]:
    """By default, PyTorch runs float32 convolutions and recurrent layers in TF32."""
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = True


def _fork(model: Any) -> Any:
    """Copies the model but shares its weights. State that a call changes must stay in step with the submission's."""
    try:
        return copy.deepcopy(model, {id(weight): weight for weight in parameters_of(model)})
    except (RuntimeError, TypeError):
        return model
