"""Compiles the forward pass, and with it the backward."""

import torch

from kernelscope.trials.fixes import Context, NotApplicable, helper


def for_model(model: torch.nn.Module, context: Context) -> list[str]:
    """Returns one call of `compile` for all the fixes that need one."""
    if any(hasattr(each, "_orig_mod") or each._compiled_call_impl for each in model.modules()):
        raise NotApplicable("The model is compiled already.")
    if isinstance(model, torch.jit.ScriptModule):
        raise NotApplicable("A TorchScript model cannot be compiled.")
    # A script's step is not ours to capture as a whole, so there the compiler captures the model's two passes.
    has_graphs = "compile_graphs" in context.fixes or ("cuda_graphs" in context.fixes and not context.is_task)
    lines, arguments = [], ['mode="reduce-overhead"'] * has_graphs
    if "fused_attention" in context.fixes:
        lines.append(helper("kernelscope.trials.fixes.fused_attention", "fuse_attention"))
        only_traces = not (has_graphs or "torch_compile" in context.fixes)
        arguments.insert(0, f"backend=fuse_attention(model{', inductor=False' * only_traces})")
    # `Module.compile` skips a `forward` of PyTorch's own. Bound as a method, the compiled one follows a deep copy.
    is_wrapped = "forward" in vars(model) or "bf16_autocast" in context.fixes
    if type(model).forward.__module__.startswith("torch.nn.") and not is_wrapped:
        compiled = f"torch.compile({', '.join(['type(model).forward', *arguments])})"
        return [*lines, f"model.forward = {compiled}.__get__(model)"]
    return [*lines, f"model.compile({', '.join(arguments)})"]


def confirm(models: list[torch.nn.Module]) -> None:
    if not torch._dynamo.utils.counters["stats"]["unique_graphs"]:
        raise NotApplicable("torch.compile could capture none of the model.")
