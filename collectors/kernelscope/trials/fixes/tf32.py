"""Runs float32 GEMMs and convolutions on the tensor cores."""

import torch

from kernelscope.trials.fixes import Context, NotApplicable
from kernelscope.trials.fixes.step import has_float32


def for_model(model: torch.nn.Module, context: Context) -> list[str]:
    if torch.cuda.get_device_capability() < (8, 0):
        raise NotApplicable("This GPU has no TF32.")
    if not has_float32(model):
        raise NotApplicable("The model has no float32 weights.")
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    if hasattr(torch.backends, "fp32_precision"):  # once a model sets these, reading the older switches raises
        in_gemms, in_cudnn = matmul.fp32_precision == "tf32", cudnn.conv.fp32_precision == "tf32"
    else:
        in_gemms, in_cudnn = matmul.allow_tf32, cudnn.allow_tf32
    if in_gemms and in_cudnn:
        raise NotApplicable("TF32 is on already.")
    return ['torch.set_float32_matmul_precision("high")'] + ["torch.backends.cudnn.allow_tf32 = True"] * (not in_cudnn)
