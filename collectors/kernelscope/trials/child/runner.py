"""The model with some fixes, as the pool drives it."""

import gc
import random
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

import torch

from kernelscope.collection.environment import cpu_name
from kernelscope.collection.recording import Recorder, messages, profile, tracing
from kernelscope.harness.child.pytorch import choose_device, random_state
from kernelscope.harness.rpc import Reply, Service
from kernelscope.harness.task import TaskError, load_task, set_seed
from kernelscope.trials import fixes
from kernelscope.trials.child.batches import batch_size_of, load_at
from kernelscope.trials.child.observer import Observer, Sketch
from kernelscope.trials.child.task_fixes import lines_for
from kernelscope.trials.fixes.step import Step, tensors_in

WARMUP_STEPS = 3  # torch.compile's own graphs are recorded in the second, and first replayed in the third
# In these, training mode is more than randomness. cuDNN's RNNs have no backward pass without it.
STAY_IN_TRAINING = (torch.nn.modules.batchnorm._NormBase, torch.nn.RNNBase)


class VariantRunner(Service):
    action = "The step"

    def __init__(self, path: Path) -> None:
        self._path = path

    def ping(self) -> Reply:
        return None, []

    def open(self, device: str | None, training: bool, batch_size: int | None) -> Reply:
        self._device, self._training = choose_device(device), training
        set_seed(0)  # the file may draw numbers as it is imported
        self._task = load_at(self._path, batch_size) if batch_size else load_task(self._path)
        self._inputs = self._task.inputs(device=self._device)
        self._step, self._observer = self._build(disable_dropout=False)
        return device_name(self._device), []

    def batch_size(self) -> Reply:
        return batch_size_of(self._task), []

    def apply(self, names: list[str]) -> Reply:
        """Applies the fixes and warms up. Answers with the reason if one does not apply."""
        try:
            self._lines = lines_for(names, self._step, self._inputs)
            self._fix(self._step)
            for name in names:
                fixes.confirm(name, [self._step.model])
        except fixes.NotApplicable as refusal:
            frames = traceback.extract_tb(refusal.__cause__.__traceback__) if refusal.__cause__ else []
            lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
            return str(refusal) + (f" See line {lines[-1]} of {self._path.name}." if lines else ""), []
        return None, []

    def code(self) -> Reply:
        return {"lines": self._lines}, []

    def describe_model(self) -> Reply:
        """Reports whether a step draws random numbers, the types that it computes in, and the memory that it needs."""
        before = self._random_state()
        with Calls() as calls:
            self._step.run(*self._inputs)
        peak = share_of_gpu(torch.cuda.max_memory_reserved()) if self._device == "cuda" else 0
        return {
            "is_random": self._random_state() != before,
            "types": sorted(calls.types),
            "peak_memory_share": peak,
        }, []

    def run_steps(self, seeds: list[int], disable_dropout: bool, perturbations: list[float]) -> Reply:
        """Runs the steps. `disable_dropout` uses a copy without dropout, since no two kernels draw the same masks."""
        step, observer = self._build(disable_dropout) if disable_dropout else (self._step, self._observer)
        if disable_dropout:
            self._fix(step)
        runs, after = [observer.run_steps(seeds, perturbation) for perturbation in perturbations], self._random_state()
        set_seed(seeds[-1])  # as it was before the last step
        return pack(runs, is_random=self._random_state() != after)

    def sample(self, seeds: list[int]) -> Reply:
        return pack([self._observer.sample(seeds[0], seed) for seed in seeds])

    def settle(self) -> Reply:
        """Restores the first weights and frees spare memory. Answers with the share of GPU memory still held."""
        self._observer.reset()
        gc.collect()
        if self._device == "cpu":
            return 0, []
        torch.cuda.empty_cache()
        return share_of_gpu(torch.cuda.memory_reserved()), []

    def time(self, steps: int, warmup_calls: int) -> Reply:
        """Measures the milliseconds per step, when steps follow each other as in a real loop."""
        self._repeat(warmup_calls)
        began = time.perf_counter()
        self._repeat(steps)
        return (time.perf_counter() - began) * 1e3 / steps, []

    def profile(self, traced: int) -> Reply:
        messages.quiet.set()
        with tempfile.TemporaryDirectory(prefix="kernelscope-") as folder:
            device: Any = self._device
            return recorded(profile(lambda: self._step.run(*self._inputs), output=folder, device=device, traced=traced))

    def _build(self, disable_dropout: bool) -> tuple[Step, Observer]:
        model = self._task.build(device=self._device)
        if not isinstance(model, torch.nn.Module):
            raise TaskError("`Model` must be a torch.nn.Module.")
        if any(map(torch.nn.parameter.is_lazy, model.parameters())):
            model(*self._inputs)
        if self._training and not any(weight.requires_grad for weight in model.parameters()):
            raise TaskError("The model has no parameters to train. Try its inference instead.")
        step = Step(model, self._device, self._training)
        for module in model.modules() if disable_dropout else ():
            module.training = self._training and isinstance(module, STAY_IN_TRAINING)
            if isinstance(module, torch.nn.RNNBase):
                module.dropout = 0.0
        return step, Observer(self._task, step)

    def _fix(self, step: Step) -> None:
        fixes.run(self._lines, model=step.model, step=step, inputs=self._inputs)
        for seed in range(WARMUP_STEPS):  # on other inputs each time, in case their shapes differ
            step.run(*self._task.inputs(seed, self._device))

    def _repeat(self, steps: int) -> None:
        for _ in range(steps):
            self._step.run(*self._inputs)
        if self._device == "cuda":
            torch.cuda.synchronize()

    def _random_state(self) -> Any:
        return random_state(self._device), random.getstate()


class Calls(torch.overrides.TorchFunctionMode):
    """Notes the names of the functions that are called, and the types that they compute in."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()
        self.types: set[str] = set()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self.names.add(name := getattr(function, "__name__", ""))
        in_cudnn = name.startswith(("conv", "lstm", "gru", "rnn"))
        for tensor in tensors_in(result):
            self.types.add(str(tensor.dtype).removeprefix("torch."))
            if tensor.is_cuda and tensor.dtype == torch.float32 and _uses_tf32(in_cudnn):
                self.types.add("tf32")
        return result


def device_name(kind: str) -> dict[str, str]:
    return {"kind": kind, "name": torch.cuda.get_device_name() if kind == "cuda" else f"CPU ({cpu_name()})"}


def recorded(recorder: Recorder[Any]) -> Reply:
    """Answers with the bundle, and with whether the GPU's tracer has stayed, which slows every launch."""
    if not recorder.path:
        raise TaskError(f"It could not be profiled: {recorder.error}")
    return tracing.Trace.is_attached and torch.cuda.is_initialized(), [recorder.path.read_bytes()]


def share_of_gpu(size: int) -> float:
    return size / torch.cuda.get_device_properties(0).total_memory


def _uses_tf32(in_cudnn: bool) -> bool:
    """Returns whether TF32 is allowed. PyTorch refuses to read the older switches once the newer have been set."""
    try:
        return bool((torch.backends.cudnn if in_cudnn else torch.backends.cuda.matmul).allow_tf32)
    except RuntimeError:
        return True


def pack(runs: list[list[Sketch]], is_random: bool = False) -> Reply:
    answer = {"runs": [[header for header, _ in run] for run in runs], "is_random": is_random}
    return answer, [blob for run in runs for _, blob in run]
