"""Starting a program in a sandbox, and ending it."""

import codecs
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from kernelscope.harness.sandbox import bubblewrap, private_copies
from kernelscope.harness.sandbox.limits import Limits, SandboxWatchdog
from kernelscope.harness.watchdog import Breach

# Where toolkits and drivers are, and how many threads to use; never a credential.
INHERITED = (
    *("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH"),
    *("TRITON_LIBCUDA_PATH", "TRITON_PTXAS_PATH", "OMP_NUM_THREADS"),
)


def compiler_caches(folder: Path) -> dict[str, str]:
    """Returns the variables that keep compilers' caches in a sandbox's folder, for its next process."""
    cache = folder / ".cache"
    return {
        "XDG_CACHE_HOME": str(cache),
        "TRITON_CACHE_DIR": str(cache / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
    }


class CommandResult(NamedTuple):
    returncode: int
    output: str  # stdout and stderr together, or their end
    failure: str | None = None  # in words; None after a clean exit


@dataclass(frozen=True)
class Sandbox:
    folder: Path  # its working folder, and the only one whose changes last
    read_only: Sequence[Path] = ()
    devices: Sequence[Path] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    isolated: bool = True  # False keeps the limits and the clean environment alone, for a machine without bubblewrap
    copies: Mapping[Path, list[str]] = field(default_factory=dict)  # from `private_copies.mounts`
    working_folder: Path | None = None  # by default, `folder`

    def with_private_copy(self, folder: Path) -> "Sandbox":
        """Returns a sandbox that works in this folder. Each process sees it as it is now, and changes only a copy."""
        return replace(self, copies=self.copies or private_copies.mounts([folder]), working_folder=folder)

    def popen(self, command: Sequence[str | Path], **options: Any) -> "LimitedProcess":
        """Starts a command, with `subprocess.Popen`'s options. The process dies with the thread that starts it."""
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment |= {"HOME": "/tmp" if self.isolated else str(self.folder), "USER": "kernelscope", "LANG": "C.UTF-8"}
        # One huge write would be done before the watchdog's next poll.
        start = ["/bin/sh", "-c", f'ulimit -c 0; ulimit -f {self.limits.disk_bytes // 512 + 1}; exec "$@"', "sandbox"]
        if self.isolated:
            view = self.folder, self.read_only, self.devices, self.limits.memory_bytes, self.copies, self.working_folder
            start = bubblewrap.wrapper(*view) + start
        options = {"stdin": subprocess.DEVNULL, "cwd": self.folder, **options}
        options["env"] = {**environment, **self.environment, **options.get("env", {})}
        return LimitedProcess(self, [*start, *map(str, command)], **options)

    def run(
        self,
        command: Sequence[str | Path],
        on_output: Callable[[str], None] = lambda text: None,
        cancelled: threading.Event | None = None,
    ) -> CommandResult:
        decoder, parts, length = codecs.getincrementaldecoder("utf-8")("replace"), [], 0
        with self.popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0) as process:
            assert process.stdout
            process.cancelled = cancelled
            while chunk := process.stdout.read(1 << 16):
                parts.append(decoder.decode(chunk[: self.limits.output_bytes - length]))
                on_output(parts[-1])
                if (length := length + len(chunk)) > self.limits.output_bytes:
                    process.stop("output")
                    break
            process.wait()
        return CommandResult(process.returncode, "".join(parts), process.failure)


class LimitedProcess(subprocess.Popen[Any]):
    """This process is killed, with all that it started, when it passes a limit or its `with` block is left."""

    def __init__(self, sandbox: Sandbox, command: list[str], **options: Any) -> None:
        super().__init__(command, start_new_session=True, **options)
        self.cancelled: threading.Event | None = None
        self._sandbox = sandbox
        self._stopped_for: str | None = None
        self.root = psutil.Process(self.pid)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def failure(self) -> str | None:
        """Says why it ended badly. It is None while it runs, and after a clean exit."""
        status = self.poll()
        if self._stopped_for or not status:
            return self._stopped_for
        # A shell, and bubblewrap, report a signal as 128 plus its number.
        number = -status if status < 0 else status - 128
        if number == signal.SIGXFSZ:
            return self._sandbox.limits.explain("disk")
        if number in list(signal.Signals):
            return f"It crashed with {signal.Signals(number).name} ({(signal.strsignal(number) or '').lower()})."
        return f"It exited with status {status}."

    def stop(self, breach: Breach) -> None:
        self._stopped_for = self._stopped_for or self._sandbox.limits.explain(breach)
        self.kill()

    def kill(self) -> None:
        if self.poll() is None:
            self._kill_group()

    def __exit__(self, *exception: Any) -> None:
        self.kill()
        super().__exit__(*exception)

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)  # in a sandbox, the end of its first process ends all the others

    def _watch(self) -> None:
        sandbox = self._sandbox
        watchdog = SandboxWatchdog(self.root, sandbox.limits, sandbox.folder, sandbox.isolated, sandbox.working_folder)
        if breach := watchdog.watch(self._wait_for_exit):
            self.stop(breach)
        if not sandbox.isolated:
            self._kill_group()  # what it left running would hold its output open

    def _wait_for_exit(self, seconds: float) -> bool:
        time.sleep(seconds)
        if self.poll() is None and self.cancelled and self.cancelled.is_set():
            self.stop("cancelled")
        return self.poll() is not None
