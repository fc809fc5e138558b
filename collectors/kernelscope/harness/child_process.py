"""A child process, as its parent sees it: no reply is trusted to be well formed, or to come at all."""

import codecs
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import psutil

from kernelscope.harness.crash_reports import split_crash_report
from kernelscope.harness.process_tree import process_tree, send_signal
from kernelscope.harness.rpc import RpcChannel, TooLarge
from kernelscope.harness.sandbox import Sandbox
from kernelscope.harness.sandbox.bubblewrap import PACKAGE_FOLDER

Answer = TypeVar("Answer")

# Makes `kernelscope` importable under another Python, without bringing along the packages that lie beside it.
# The working folder goes last, so that a user's `queue.py` does not stand in for Python's.
BOOTSTRAP = (
    "import sys; sys.path.append(sys.path.pop(0)); "
    "import types; package = sys.modules['kernelscope'] = types.ModuleType('kernelscope'); "
    "package.__path__ = [sys.argv.pop(1)]; from kernelscope.harness.child.main import main; main()"
)
COMPILERS = {"ninja", "cc1", "cc1plus", "nvcc", "cicc", "ptxas", "hipcc", "clang", "clang++", "ld"}
COMPILE_TIMEOUT_FACTOR = 10  # times the deadline, while a compiler runs
POLL_SECONDS = 0.25
COMPILER_SEARCHES = 20  # within the deadline; each reads every process of the machine
MESSAGE_CHARACTERS = 1200
KEPT_CHARACTERS = 50_000  # of the output; a crash's report lists the stack of every thread


class ChildError(Exception):
    """The child's code raised an error, and the child lives on."""


class ChildDied(Exception):
    """The child crashed, hung, broke its GPU context or sent an invalid reply."""


class Cancelled(Exception):
    """The caller stopped the work."""


class _Reply(msgspec.Struct):
    answer: Any = None
    error: str | None = None
    fatal: bool = False


class ChildProcess:
    def __init__(
        self,
        sandbox: Sandbox,
        service: str,
        path: Path,
        python: str,
        log: Callable[[str], None] | None = None,
        cancelled: threading.Event | None = None,
    ) -> None:
        """Starts `python` in the sandbox, where the `Service` named "module:Class" is made for the file at `path`."""
        self.sandbox, self._log, self._cancelled = sandbox, log, cancelled
        self.last_output = ""
        self.is_suspended = False  # while a `TimingLock` keeps it stopped, a request does not time out
        self._paused: list[psutil.Process] = []
        # A socket, unlike a pipe, cannot be opened again through /proc.
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(POLL_SECONDS)
        self._channel = RpcChannel(self._socket, self._check_deadline)
        with theirs:
            command = self.command(service, path, python)
            self.process = sandbox.popen(
                command, stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
            )
        self._listener = threading.Thread(target=self._listen, args=[sandbox.limits.output_bytes], daemon=True)
        self._listener.start()

    def command(self, service: str, path: Path, python: str) -> Sequence[str | Path]:
        return [python, "-B", "-u", "-c", BOOTSTRAP, PACKAGE_FOLDER, service, path]

    def request(
        self, method: str, answer_type: type[Answer], *, seconds: float, max_bytes: float, **arguments: Any
    ) -> tuple[Answer, list[Any]]:
        self.send(method, seconds=seconds, **arguments)
        return self.receive(answer_type, seconds, max_bytes)

    def send(self, method: str, blobs: Sequence[Any] = (), *, seconds: float, **arguments: Any) -> None:
        """Sends a request without waiting for its answer. Answers come in the order of the requests."""
        send_signal(self._paused, signal.SIGCONT)
        self._paused = []
        self._start_deadline(seconds)
        with suppress(EOFError, ConnectionError):  # `receive` will say why
            self._channel.send([method, arguments], blobs)

    def receive(
        self, answer_type: type[Answer], seconds: float, max_bytes: float, accepts_file: bool = False
    ) -> tuple[Answer, list[Any]]:
        self._start_deadline(seconds)
        try:
            header, blobs = self._channel.receive(max_bytes, accepts_file)
            reply = msgspec.json.decode(header, type=_Reply)
            if reply.error is not None:
                raise (ChildDied if reply.fatal else ChildError)(shorten(reply.error))
            return msgspec.convert(reply.answer, answer_type), blobs
        except (EOFError, ConnectionError) as error:
            raise ChildDied(self._cause_of_death()) from error
        except TooLarge as error:
            raise ChildDied(f"Its answer is too large: it sent {error}.") from error
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            raise ChildDied(f"Its answer cannot be read: {shorten(str(error))}.") from error

    def pause(self) -> None:
        """Suspends the child until the next request, so that it cannot slow down whatever is timed meanwhile."""
        if not self._paused:
            self._paused = process_tree(self.process.root)
            send_signal(self._paused, signal.SIGSTOP)

    def close(self) -> None:
        send_signal(process_tree(self.process.root), signal.SIGKILL)
        self.process.wait()
        self._socket.close()
        self._listener.join(1)

    def _start_deadline(self, seconds: float) -> None:
        self._seconds = seconds
        self._began = self._timeout_start = self._last_poll = self._last_search = time.monotonic()

    def _check_deadline(self) -> None:
        if self._cancelled and self._cancelled.is_set():
            raise Cancelled
        if (now := time.monotonic()) < self._last_poll + POLL_SECONDS:
            return
        self._last_poll, waited = now, now - self._began
        if self.process.poll() is not None:  # something that it started may still hold the socket
            raise EOFError
        if self.is_suspended:
            self._timeout_start = now
        if now < self._last_search + self._seconds / COMPILER_SEARCHES:
            return
        if waited < COMPILE_TIMEOUT_FACTOR * self._seconds and self._is_compiling():
            self._timeout_start = now
        self._last_search = time.monotonic()
        if now - self._timeout_start > self._seconds:
            raise ChildDied(f"It hung: there was no answer in {waited:.0f} seconds.")

    def _is_compiling(self) -> bool:
        with suppress(psutil.Error):
            return any(process.name() in COMPILERS for process in process_tree(self.process.root))
        return False

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        self._listener.join(1)
        printed, place = split_crash_report(self.last_output)
        cause = f"{self.process.failure or 'It ended without an answer.'} {place}".strip()
        last_lines = "\n".join(printed[-MESSAGE_CHARACTERS:].strip().splitlines()[-3:])
        return f"{cause} Its last output: {last_lines}" if last_lines else cause

    def _listen(self, max_bytes: int) -> None:
        assert self.process.stdout
        decoder, length = codecs.getincrementaldecoder("utf-8")("replace"), 0
        with self.process.stdout as output:
            while chunk := output.read(1 << 16):
                text = decoder.decode(chunk)
                self.last_output = (self.last_output + text)[-KEPT_CHARACTERS:]
                if (length := length + len(chunk)) <= max_bytes and self._log:
                    self._log(text)


def shorten(message: str) -> str:
    """Shortens a message, keeping the errors that a compiler buries in pages of commands and warnings."""
    if len(message) > MESSAGE_CHARACTERS:
        first, *rest = message.splitlines()
        errors = [line for line in rest if re.search(r"error\b.{0,12}:", line, re.I)] or rest[-5:]
        message = "\n".join(line[:300] for line in (first, *errors[:8]))
    return message.replace("\0", "").strip()[:MESSAGE_CHARACTERS]
