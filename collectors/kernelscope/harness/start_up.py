"""Shortens the start of a process that imports PyTorch or Django."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def frozen_imports() -> Iterator[None]:
    """Keeps the garbage collector from searching what this block imports: meanwhile, later, in a fork, and on exit.

    Modules stay until the process ends, and searching PyTorch's objects would take a quarter of its import.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
