"""Finds the steps of an unedited PyTorch program: its optimizer's updates, or else the calls of its model."""

import functools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

MIN_CALLS = 3  # before a model's calls count as steps; a summary or a check of shapes makes one or two


class StepFinder:
    """Tells a subclass where each step ends. A model is a module with parameters that no such module has called.

    In a program that has made an optimizer, a step ends with an update. If several optimizers take turns, the one
    that joined last ends it. In any other program, a step ends with a call of the largest model. If such a
    program keeps running backward passes, it updates its weights by hand, and evaluating a trained model is no step.
    """

    def __init__(self, ignore_optimizers: bool = False) -> None:
        self.source: Any = None  # the optimizer, model or CUDA graph that ends each step
        self.has_optimizer = self.is_in_model = False
        self.calls: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # of each model, while they are watched
        self._ignores_optimizers = ignore_optimizers
        self._optimizers: WeakSet[Any] = WeakSet()
        self._is_updating = self._has_captured_update = self._is_closed = False
        self._watched: Any = None  # the class whose `__call__` is ours
        self._own_call: Any = None
        self._note_backward: Any = None
        self._backward_passes, self._trained = 0, WeakSet[Any]()  # the models that were called with gradients
        self._lock, self._backward = threading.Lock(), torch.Tensor.backward

    def install(self) -> None:
        self._watch(torch.nn.Module)
        if self._ignores_optimizers:
            return
        optimizer, graph = torch.optim.Optimizer, torch.cuda.CUDAGraph
        annotate, initialize, capture_end = optimizer.profile_hook_step, optimizer.__init__, graph.capture_end
        # PyTorch's own hooks run inside the update's range in a trace, where no step can end.
        optimizer.profile_hook_step = staticmethod(lambda step: self._wrap_update(annotate(step)))

        @functools.wraps(initialize)
        def note_optimizer(*args: Any, **kwargs: Any) -> None:
            initialize(*args, **kwargs)
            self.has_optimizer = True
            self._restore_backward()
            self.on_optimizer(args[0])
            if isinstance(self.source, torch.nn.Module):  # those calls were only an evaluation before the training
                self._set_source(None)
                self._watch(torch.nn.Module)

        def note_graph(captured: Any) -> None:
            capture_end(captured)
            if self._has_captured_update and not self._is_closed:
                self._has_captured_update, replay = False, captured.replay
                captured.replay = lambda: self._end_step_after(captured, replay())
                self._set_source(captured)

        @functools.wraps(self._backward)
        def note_backward(*args: Any, **kwargs: Any) -> Any:
            self._backward_passes += 1
            if self._backward_passes >= MIN_CALLS:
                self._restore_backward()
            return self._backward(*args, **kwargs)

        optimizer.__init__, graph.capture_end = note_optimizer, note_graph
        torch.Tensor.backward = self._note_backward = note_backward

    def close(self) -> None:
        self._is_closed = True
        self._watch(None)
        self._restore_backward()

    @property
    def updates_by_hand(self) -> bool:
        return self._backward_passes >= MIN_CALLS and not self.has_optimizer

    @property
    def description(self) -> str:
        kind = "call" if isinstance(self.source, torch.nn.Module) else "update"
        name = type(getattr(self.source, "_orig_mod", self.source)).__name__
        return "replay of a CUDA graph" if isinstance(self.source, torch.cuda.CUDAGraph) else f"{kind} of {name}"

    def on_step(self) -> None:
        """A step has ended."""

    def on_new_source(self) -> None:
        """From now on something else ends the steps, so those before were of another kind."""

    def on_optimizer(self, optimizer: Any) -> None:
        """The program has made an optimizer."""

    def call_model(self, model: Any, call: Callable[[], Any]) -> Any:
        return call()

    def update(self, optimizer: Any, step: Callable[[], Any]) -> Any:
        return step()

    def narrow(self) -> None:
        """Stops watching the models that end no step, which costs every call a little time."""
        self._watch(type(self.source) if isinstance(self.source, torch.nn.Module) else None)

    def _restore_backward(self) -> None:
        if torch.Tensor.backward is self._note_backward:  # the program may have wrapped it in turn
            torch.Tensor.backward = self._backward

    def _watch(self, owner: Any) -> None:
        """Moves our `__call__` to that class. Unlike a hook, it stays out of copies, pickles and compiled graphs."""
        with self._lock:
            if self._watched and self._own_call:
                self._watched.__call__ = self._own_call
            elif self._watched:
                del self._watched.__call__
            self._watched = None if self._is_closed else owner
            if self._watched:
                self._own_call, plain = vars(owner).get("__call__"), owner.__call__

                def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
                    if torch.compiler.is_compiling() or self.is_in_model:
                        return plain(module, *args, **kwargs)
                    return self._call(module, partial(plain, module, *args, **kwargs))

                owner.__call__ = call

    def _call(self, module: Any, call: Callable[[], Any]) -> Any:
        if module is not self.source and (next(module.parameters(), None) is None or _is_loader_worker()):
            return call()
        if hides := self._watched is torch.nn.Module:  # so that torch.compile traces PyTorch's own `__call__`
            self._watch(None)
        self.is_in_model, self.calls[module] = True, self.calls.get(module, 0) + 1
        try:
            result = self.call_model(module, call)
        finally:
            self.is_in_model = False
            if hides:
                self._watch(torch.nn.Module)
        if self.source is None and not self.has_optimizer and self.calls[module] >= MIN_CALLS:
            repeated = [model for model, count in self.calls.items() if count >= MIN_CALLS - 1]
            self._set_source(max(repeated, key=lambda model: sum(each.numel() for each in model.parameters())))
        if torch.is_grad_enabled():
            self._trained.add(module)
        elif self.updates_by_hand and module in self._trained:
            return result
        return self._end_step_after(module, result)

    def _wrap_update(self, step: Callable[..., Any]) -> Callable[..., Any]:
        after_update = torch.compiler.disable(self._after_update)

        @torch.compiler.disable(recursive=False)
        def observe(optimizer: Any, update: Callable[[], Any]) -> Any:
            self._is_updating = True  # a subclass may call its parent's `step`, and a wrapper its optimizer's
            try:
                result = self.update(optimizer, update)
            finally:
                self._is_updating = False
            after_update(optimizer)
            return result

        @functools.wraps(step)
        def wrapped(optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._is_updating or self._is_closed:
                return step(optimizer, *args, **kwargs)
            return observe(optimizer, partial(step, optimizer, *args, **kwargs))

        return wrapped

    def _after_update(self, optimizer: Any) -> None:
        self._has_captured_update |= _is_capturing()
        if optimizer not in self._optimizers:
            self._optimizers.add(optimizer)
            self._set_source(optimizer)
        self._end_step_after(optimizer, None)

    def _end_step_after(self, source: Any, result: Any) -> Any:
        if source is self.source and not (self._is_closed or _is_capturing()):
            self.on_step()
        return result

    def _set_source(self, source: Any) -> None:
        self.source = source
        self.on_new_source()


def _is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def _is_loader_worker() -> bool:
    return torch.utils.data.get_worker_info() is not None
