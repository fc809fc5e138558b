"""Applies fixes to a script, or to a model in a task file's form, and measures them.

>>> optimize(Script(["python", "train.py"])).code.patch
>>> try_fixes("model.py", only=["channels_last"]).trials[0].measured_speedup
>>> optimize("model.py", mode="training", budget=120).script

This folder never runs the model. Each set of fixes gets a process of its own, whose code is in `child/` and `fixes/`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelscope.trials.optimization import optimize
    from kernelscope.trials.scripts import Script
    from kernelscope.trials.single_fixes import try_fixes
    from kernelscope.trials.sweep import batch_sweep

__all__ = ["Script", "batch_sweep", "optimize", "try_fixes"]

_MODULES = {"Script": "scripts", "batch_sweep": "sweep", "optimize": "optimization", "try_fixes": "single_fixes"}


def __getattr__(name: str) -> Any:
    # On use only: the children import this package where there may be nothing but torch.
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
