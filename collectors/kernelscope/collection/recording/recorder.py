"""The ways to tell a recording where steps end. Nothing that fails behind this class reaches the program."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from kernelscope.collection.recording.delivery import BundleDelivery, Destination
from kernelscope.collection.recording.messages import warn
from kernelscope.collection.recording.session import Session, StepSchedule

Item = TypeVar("Item")


class Recorder(Generic[Item]):
    """Records once. After that, its steps and its iterable's later epochs pass straight through."""

    is_in_use_by_program = False  # so an injected recorder gives way

    def __init__(
        self, plan: StepSchedule, destination: Destination, items: Iterable[Item] | None, is_injected: bool = False
    ) -> None:
        Recorder.is_in_use_by_program |= not is_injected
        self._items, self._plan, self._is_injected = items, plan, is_injected
        self._delivery = BundleDelivery(destination)
        self._session: Session | None = None
        self._is_over, self._process = False, os.getpid()
        self.error: Exception | None = None  # why there is no bundle

    @property
    def path(self) -> Path | None:
        """This process's bundle, once it is saved."""
        return self._delivery.path

    @property
    def run(self) -> dict[str, Any] | None:
        """Returns the server's run, in the process that uploaded it."""
        return self._delivery.run

    @property
    def is_over(self) -> bool:
        return self._is_over

    def step(self) -> None:
        """Ends a step, and begins the next."""
        if self._is_over or os.getpid() != self._process:
            return
        with self._guarded():
            if self._session is None:
                atexit.register(self.close)  # a profiler that is left running can crash the interpreter's exit
                self._session = Session(self._plan, self._delivery.save_failure)
            if not self._session.advance(self._delivery.join):
                self._finish()

    def close(self) -> None:
        """Saves what there is, and waits for an upload."""
        if os.getpid() != self._process:
            return
        if self._is_injected and not (self._session and self._session.is_complete):
            self.cancel()  # its last step would hold all that the program does after its loop
        if not self._is_over:
            with self._guarded():
                self._finish()
        self._delivery.wait()
        atexit.unregister(self.close)

    def cancel(self) -> None:
        """Ends the recording, and saves nothing."""
        with self._guarded():
            self._end()

    def repeat(self, function: Callable[[], object]) -> None:
        self._plan.is_repeatable = True
        with self:
            while not self._is_over:
                function()
                self.step()

    def trainer_callback(self) -> Any:
        """Returns a Hugging Face callback: `Trainer(..., callbacks=[kernelscope.profile().trainer_callback()])`."""
        from kernelscope.collection.recording.trainer import RecordingCallback

        return RecordingCallback(self)

    def expect(self, steps: int) -> None:
        """Shortens the plan to fit a loop of that many steps."""
        if self._session is None:
            self._plan.fit(steps)

    def __enter__(self) -> "Recorder[Item]":
        if self._items is None:
            self.step()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Item]:
        if self._items is None:
            raise TypeError("To loop over it, give kernelscope.profile an iterable.")
        return iter(self._items) if self._is_over else self._stepping(self._items)

    def __len__(self) -> int:
        if not isinstance(self._items, Sized):
            raise TypeError("What is profiled has no length.")
        return len(self._items)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        """A wrapped DataLoader still has its `sampler` and `dataset`."""
        if name.startswith("_") or self._items is None:
            raise AttributeError(name)
        return getattr(self._items, name)

    def _stepping(self, items: Iterable[Item]) -> Iterator[Item]:
        with suppress(Exception):  # a DataLoader over a stream has a length that raises
            self.expect(len(self))
        is_look = False
        try:
            self.step()
            for item in items:  # fetching it is part of the step
                yield item
                del item
                self.step()
        except GeneratorExit:
            # `next(iter(loader))` only looks at a batch, and the loop is yet to come.
            is_look = bool(self._session and self._session.is_in_first_warm_up_step)
            raise
        finally:
            if not is_look:
                self.close()

    def _finish(self) -> None:
        if self._session:
            self._delivery.save(self._session.finish)
        self._end()

    def _end(self) -> None:
        self._is_over = True
        session, self._session = self._session, None
        if session:
            session.release()
        self._delivery.send()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            warn("saved no profile", error)
            self.error = error.with_traceback(None)  # its frames would keep the program's tensors alive
            with suppress(Exception):
                self._end()
