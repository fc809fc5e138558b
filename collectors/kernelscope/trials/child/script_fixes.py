"""Applies fixes to an unedited script's models, optimizers and loaders, as the script first uses each."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch.utils.data import DataLoader

from kernelscope.collection.recording.messages import tell
from kernelscope.harness.child.steps import StepFinder
from kernelscope.trials import fixes
from kernelscope.trials.child.placement import CallSite, Patch, call_site
from kernelscope.trials.registry import EVERY_FIX

WATCHED_STEPS = 3  # a model that is first called later, as for a validation, is left alone
_ABSENT = {
    "for_model": "The script calls no model.",
    "for_optimizer": "The script has no optimizer.",
    "for_loader": "The script has no DataLoader.",
}


def start(names: list[str], min_workers: int) -> None:
    """`kernelscope run` injects this."""
    script = FixedScript(names)
    script.min_workers = min_workers
    script.on_settled = script.tell_outcome  # type: ignore[method-assign]
    script.install()


class FixedScript(StepFinder):
    def __init__(self, names: Sequence[str] = (), mode: str | None = None) -> None:
        super().__init__(ignore_optimizers=mode == "inference")
        self.has_optimizer = mode == "training"
        self.names, self.steps, self.patch = tuple(names), 0, Patch(Path.cwd())
        self.surveyed: Sequence[str] = ()  # fixes that are only asked whether they apply
        self.min_workers = 0  # that `loader_workers` gives a loader
        self.models: list[Any] = []
        self.workers = self.prefetched = 0  # the most that a loader has, and the batches that they prepare ahead
        self._loaders: WeakSet[Any] = WeakSet()
        self._applicable: set[str] = set()
        self._reasons: dict[str, str] = {}
        self._optimizer_sites: WeakKeyDictionary[Any, CallSite | None] = WeakKeyDictionary()
        self._loader_sites: dict[int, CallSite | None] = {}  # by dataset, which a framework's own loader shares
        self._loader_keywords: dict[Any, dict[str, Any]] = {}  # by site, for a loader that each epoch makes anew

    def install(self) -> None:
        super().install()
        initialize, iterate = DataLoader.__init__, DataLoader.__iter__

        @functools.wraps(initialize)
        def note_loader(loader: Any, *args: Any, **kwargs: Any) -> None:
            initialize(loader, *args, **kwargs)
            key = id(loader.dataset)
            self._loader_sites[key] = call_site(loader) or self._loader_sites.get(key)

        @functools.wraps(iterate)
        def fix_loader(loader: Any) -> Any:
            if torch.utils.data.get_worker_info() is None:
                self.on_epoch(loader)
            return iterate(loader)

        DataLoader.__init__, DataLoader.__iter__ = note_loader, fix_loader

    def why_not(self, name: str) -> str | None:
        if name in self._applicable:
            return None
        return self._reasons.get(name) or next(
            text for part, text in _ABSENT.items() if hasattr(fixes.load(name), part)
        )

    def tell_outcome(self) -> None:
        for name in self.names:
            reason = self.why_not(name)
            tell(f"{name} was not applied. {reason}" if reason else f"applied {name}.")

    def on_settled(self) -> None:
        """The first steps are over, and with them the fixing."""

    def on_optimizer(self, optimizer: Any) -> None:
        self._optimizer_sites[optimizer] = call_site(optimizer)

    def on_step(self) -> None:
        self.steps += 1
        if self.steps == WATCHED_STEPS:
            self.narrow()
            self.on_settled()

    def on_model(self, model: Any) -> None:
        context = fixes.Context("cuda" if next(model.parameters()).is_cuda else "cpu", self.names)
        lines = [line for each in self._changes("for_model", model, context) for line in each]
        if lines := list(dict.fromkeys(lines)):
            self.patch.add_lines(model, lines)
            fixes.run(lines, model=model)

    def on_epoch(self, loader: Any) -> None:
        site = self._loader_sites.get(id(loader.dataset))
        if loader in self._loaders or (self.steps and site not in self._loader_keywords.keys() - {None}):
            return
        self._loaders.add(loader)
        if site is None or site not in self._loader_keywords:
            self._loader_keywords[site] = self._keywords("for_loader", loader, site, self.min_workers)
        vars(loader).update(self._loader_keywords[site])  # its `__setattr__` refuses some of them
        if loader.num_workers and loader.prefetch_factor is None:
            loader.prefetch_factor = 2  # the constructor's default
        self.workers = max(self.workers, loader.num_workers)
        self.prefetched = max(self.prefetched, loader.num_workers * (loader.prefetch_factor or 0))

    def call_model(self, model: Any, call: Callable[[], Any]) -> Any:
        if self.steps < WATCHED_STEPS and not any(model is part for each in self.models for part in each.modules()):
            self.models.append(model)
            self.on_model(model)
        return call()

    def update(self, optimizer: Any, step: Callable[[], Any]) -> Any:
        if optimizer in self._optimizer_sites:
            keywords = self._keywords("for_optimizer", optimizer, self._optimizer_sites.pop(optimizer))
            for group in optimizer.param_groups:
                group.update(keywords)
            for weight, state in optimizer.state.items() if keywords else ():
                if torch.is_tensor(state.get("step")):  # of a run that resumes; a fused update counts on the device
                    state["step"] = state["step"].to(weight.device)
        return step()

    def _keywords(self, function: str, part: Any, site: CallSite | None, *more: Any) -> dict[str, Any]:
        changes = self._changes(function, part, *more)
        if keywords := {name: value for each in changes for name, value in each.items()}:
            self.patch.add_keywords(part, site, keywords)
        return keywords

    def _changes(self, function: str, *arguments: Any) -> Iterator[Any]:
        """Yields what each of our fixes would change in this part, and notes why the others do not apply."""
        for name in (*self.names, *self.surveyed):
            try:
                if change := getattr(fixes.load(name), function, None):
                    if EVERY_FIX[name].needs_gpu and not torch.cuda.is_available():
                        raise fixes.NotApplicable("It needs a GPU.")
                    result = change(*arguments)
                    self._applicable.add(name)
                    yield from [result] * (name in self.names)
            except fixes.NotApplicable as refusal:
                self._reasons.setdefault(name, str(refusal))
