"""Judges a submitted kernel against its task.

>>> evaluate("task.py", "submission.py", device="cpu").verdict

The judge, in this folder, never runs either file. Each runs in a process of its own, whose code is in `child/`.
`batch/` judges whole folders.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelscope.evaluation.evaluator import evaluate

__all__ = ["evaluate"]


def __getattr__(name: str) -> Any:
    # On use only: the children import this package where there may be nothing but torch.
    if name != "evaluate":
        raise AttributeError(name)
    from kernelscope.evaluation.evaluator import evaluate

    return evaluate
