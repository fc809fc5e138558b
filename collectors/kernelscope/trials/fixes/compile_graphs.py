"""torch.compile with its own CUDA graphs."""

from kernelscope.trials.fixes.torch_compile import confirm, for_model

__all__ = ["confirm", "for_model"]
