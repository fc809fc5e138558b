"""Counts a call's matrix FLOPs with PyTorch's formulas. Its own counter imports the compiler, which takes seconds."""

from collections import Counter
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class FlopCounter(TorchDispatchMode):
    def __init__(self) -> None:
        from torch.utils.flop_counter import flop_registry

        super().__init__()
        self.flops, self._formulas = Counter[Any](), flop_registry  # by operator

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if formula := self._formulas.get(function.overloadpacket):
            self.flops[function.overloadpacket] += formula(*args, **(kwargs or {}), out_val=result)
        return result
