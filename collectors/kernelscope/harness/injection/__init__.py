"""Runs a function of ours inside an unedited Python program, as soon as that has imported PyTorch.

The program's Python needs no Kernelscope: this folder goes on its path, where it finds `sitecustomize.py`.
"""

import json
import os
import signal
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

VARIABLE = "KERNELSCOPE_INJECT"


def injected(command: Sequence[str], function: str, arguments: Mapping[str, Any], python_path: str) -> list[str]:
    """Returns the command, changed so that each of its Python processes calls "module:function" with the arguments.

    `python_path` is the PYTHONPATH that the command would have had.
    """
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), python_path]))
    request = json.dumps({"id": uuid.uuid4().hex, "function": function, "arguments": arguments})
    return ["env", f"PYTHONPATH={path}", f"{VARIABLE}={request}", *command]


def end_command() -> NoReturn:
    """Ends the injected command from inside, with its launcher and its workers.

    No handler of the program's runs, so it cannot replace a checkpoint by one of a model that has barely trained.
    """
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    with suppress(ValueError):  # outside the main thread
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a DataLoader would raise at its workers' end
    mark, others = os.fsencode(f"{VARIABLE}={os.environ[VARIABLE]}"), []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(process.name) != os.getpid() and mark in (process / "environ").read_bytes().split(b"\0"):
                others.append(int(process.name))
    for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none reacts to another's end
        for pid in others:
            with suppress(OSError):
                os.kill(pid, number)
    os._exit(0)
