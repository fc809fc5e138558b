"""What `kernelscope record` asks of an injected recorder, and what each process of the program answers."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

WINDOW_SECONDS = 2.0
MAX_BYTES = 1 << 16


@dataclass(frozen=True, kw_only=True)
class RecordingOptions:
    folder: str  # for the bundles, and each process's `Progress`
    has_gpu: bool
    let_run: bool = False
    wait: float = 60  # seconds of work without a step, after which a window of time is traced instead
    # These come from an earlier run of the program.
    steps: int | None = None  # how many it has, if those are few
    ignore_optimizers: bool = False
    window_after: float | None = None  # in seconds, where it has no steps
    # With these, one step is marked for a counter tool, which may take this long, and nothing is saved.
    counter_seconds: float = 0
    warmup: int = 0


@dataclass
class Progress:
    steps: int = 0  # that have ended
    warmup: int = 0  # the steps that it took to become steady
    model_calls: int = 0
    seconds: float = 0  # from the import of PyTorch to the program's own end
    is_done: bool = False
    has_stopped: bool = False  # the recorder ended the program
    calls_profile: bool = False  # the program records itself
    is_cut_short: bool = False
    error: str = ""

    def save(self, folder: str) -> None:
        with suppress(OSError):  # a process may outlive the recording, and its folder
            partial = Path(folder, f"{os.getpid()}.part")
            partial.write_text(json.dumps(asdict(self)))
            partial.replace(partial.with_suffix(".progress"))

    @classmethod
    def read_all(cls, folder: str | Path) -> list["Progress"]:
        """Leaves out what is no `Progress`, since the program can write there too."""
        found, types = [], {name: type(value) for name, value in asdict(cls(seconds=0.0)).items()}
        for path in Path(folder).glob("*.progress"):
            with suppress(OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
                if path.is_file() and not path.is_symlink() and path.stat().st_size < MAX_BYTES:
                    fields = json.loads(path.read_bytes())
                    found.append(cls(**{name: kind(fields[name]) for name, kind in types.items()}))
        return found
