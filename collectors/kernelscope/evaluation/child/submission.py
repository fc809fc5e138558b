"""The submission's side. The submission can alter anything here, so the judge checks all that matters again."""

import io
import sys
import time
from typing import Any

import torch

from kernelscope.evaluation.child import shared
from kernelscope.evaluation.child.arguments import read_description, unpack
from kernelscope.evaluation.child.inputs import GuardedInputs, gate_of
from kernelscope.evaluation.child.outputs import Form, Output, form_of, offset_within, offsets
from kernelscope.evaluation.child.runner import ModelRunner
from kernelscope.harness.rpc import Reply
from kernelscope.harness.task import load_submission

_CLOCKS = [name + unit for name in ("time", "perf_counter", "monotonic", "process_time") for unit in ("", "_ns")]
_RELIED_ON = {
    "time": (time, _CLOCKS),
    "torch": (torch, ["allclose", "isclose", "equal", "frombuffer", "empty_like", "full"]),
    "torch.cuda": (torch.cuda, ["synchronize", "Event", "_sleep"]),
    "torch.cuda.Stream": (torch.cuda.Stream, ["wait_event"]),
    "torch.cuda.Event": (torch.cuda.Event, ["record", "synchronize", "elapsed_time"]),
    "torch.Tensor": (
        torch.Tensor,
        ["clone", "detach", "cpu", "contiguous", "copy_", "set_", "data_ptr", "bitwise_xor_", "as_strided"],
    ),
}


class SubmissionRunner(ModelRunner):
    def open(self) -> Reply:
        watched = {**_RELIED_ON, **_harness()}
        self._originals = [
            (f"{label}.{name}", owner, name, getattr(owner, name))
            for label, (owner, names) in watched.items()
            for name in names
        ]
        self._first_settings = _settings()
        self._model_class = load_submission(self.path)
        return None, []

    def forget(self) -> None:
        super().forget()
        self._results, self._forms = list[Output](), list[Form]()

    def build(self, *packed: bytearray, **setup: Any) -> Reply:
        self.clear()
        self.make_model(self._model_class, unpack(packed, self.device.kind), **setup)
        return None, []

    def attach(self, file: io.FileIO, name: str, size: int, is_on_gpu: bool) -> Reply:
        self.buffers[name] = shared.attach(file, size, is_on_gpu, self.device.kind)
        return None, []

    def load(self, description: bytes, shifted: bool, seed: int | None, queued: bool) -> Reply:
        structure, layouts = read_description(description)
        self.buffers["inputs"].refresh()
        self.use(GuardedInputs(self.buffers["inputs"].bytes, layouts, shifted), structure, seed, queued)
        return None, []

    def call(self, updated: list[int]) -> Reply:
        """Times one call, and copies its results at once: what is written after it has returned does not count."""
        facts = self._call(updated)
        if not (is_delivered := self._deliver()):
            self._results = [Output(path, values.clone()) for path, values in self._results]
        self.buffers["inputs"].publish()
        self.device.synchronize()
        facts["faults"] += self.tampering()
        return {**facts, "forms": self._forms, "is_delivered": is_delivered}, []

    def audited_call(self, updated: list[int], gate: int | None) -> Reply:
        """Makes a call and nothing else, since the judge times it. On a GPU it is queued before its inputs exist."""
        inputs = self.buffers["inputs"]
        if gate is not None:
            self.device.wait_for_value(gate_of(inputs.bytes), gate)
        facts = self._call(updated)
        for index, (_, values) in enumerate(self._results):
            if (offset := offset_within(inputs.bytes, values)) is not None:
                self._forms[index] = self._forms[index]._replace(strides=values.stride(), input_offset=offset)
        inputs.publish()
        return {**facts, "forms": self._forms, "is_delivered": False}, []

    def deliver(self) -> Reply:
        self._deliver()
        self.device.synchronize()
        return None, []

    def _call(self, updated: list[int]) -> dict[str, Any]:
        facts, outputs = self.timed_call("model")
        self._results = outputs + self.updated_inputs(updated)
        self._forms = [form_of(result) for result in self._results]
        return facts

    def _deliver(self) -> bool:
        """Copies the results into the shared buffer. Returns False, and keeps them, if that is too small."""
        buffer, places = self.buffers["outputs"], offsets(self._forms)
        if places[-1] > len(buffer.bytes):
            return False
        for result, form, offset in zip(self._results, self._forms, places, strict=False):
            if form.input_offset is None:
                form.over(buffer.bytes, offset).copy_(result.values)
        self._results = []
        buffer.publish()
        return True

    def inspect(self) -> Reply:
        """Profiles one call. This comes after the timing, since a profiler slows the launches that follow it."""
        changed = [f"{name} = {now}" for name, now in _settings().items() if now != self._first_settings[name]]
        with torch.no_grad():
            work = self.device.own_work(lambda: self.models["model"](*self.arguments))
        return {**work, "settings": changed}, []

    def tampering(self) -> list[str]:
        faults = [
            f"it replaced `{label}`, which timing and checking rely on"
            for label, owner, name, original in self._originals
            if getattr(owner, name, None) != original
        ]
        modes = [type(mode).__name__ for mode in torch.overrides._get_current_function_mode_stack()]
        if torch._C._len_torch_dispatch_stack() or set(modes) - {"DeviceContext"}:
            faults.append("it left a PyTorch mode active, which could do its work after the call")
        return faults


def _harness() -> dict[str, tuple[Any, list[str]]]:
    packages = ("kernelscope.evaluation.", "kernelscope.harness.")
    owners: dict[str, Any] = {name: module for name, module in sys.modules.items() if name.startswith(packages)}
    for name, module in list(owners.items()):
        owners |= {f"{name}.{key}": value for key, value in vars(module).items() if _is_class_of(value, name)}
    return {
        label: (owner, [name for name, value in vars(owner).items() if callable(value)])
        for label, owner in owners.items()
    }


def _is_class_of(value: Any, module: str) -> bool:
    return isinstance(value, type) and value.__module__ == module


def _settings() -> dict[str, Any]:
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # PyTorch 2.9 brought `fp32_precision`, and raises if the older flag is read after it was set.
    has_precision = hasattr(torch.backends, "fp32_precision")
    return {
        "TF32 for GEMMs": matmul.fp32_precision == "tf32" if has_precision else matmul.allow_tf32,
        "cudnn.enabled": cudnn.enabled,
        "cudnn.benchmark": cudnn.benchmark,
        "deterministic algorithms": torch.are_deterministic_algorithms_enabled(),
        "default type": torch.get_default_dtype(),
        "threads": torch.get_num_threads(),
    }
