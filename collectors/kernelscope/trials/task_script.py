"""The Python file that applies the best fixes to a task, and measures them again."""

from textwrap import indent

from kernelscope.trials.result import Optimization

TEMPLATE = '''\
"""The best that Kernelscope found: {speedup:.2f}x for {mode}.

To measure it again: python THIS_FILE [MODEL.py]
"""

from pathlib import Path

import torch

from kernelscope.trials.child.task_fixes import measure_again


def apply_fixes(model, step, inputs):
{lines}


if __name__ == "__main__":
    measure_again(apply_fixes, Path(__file__).parent / {model!r}, {device!r}, training={training})
'''


def script_for(best: Optimization, model: str) -> str:
    """Returns the script. `model` is the path of the model's file, from the script's folder."""
    return TEMPLATE.format(
        speedup=best.speedup,
        mode=best.mode,
        lines=indent(best.code.text if best.code else "pass", "    "),
        model=model,
        device="cpu" if best.device.startswith("CPU") else "cuda",
        training=best.mode == "training",
    )
