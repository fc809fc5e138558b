"""This table holds the words and the code for each cause of high memory use."""

from typing import NamedTuple

from kernelscope_analysis.memory.fixes import LOSS_CHUNKS
from kernelscope_analysis.report.counters import Effort


class Remedy(NamedTuple):
    title: str
    fix: str
    advice: str
    code: str
    effort: Effort = "low"
    changes_numerics: bool = False


REMEDIES = {
    "leak": Remedy(
        "Memory grows with every step",
        "Releasing what each step keeps",
        "Something holds on to each step's tensors, often a list or a running total. Keep numbers or CPU copies "
        "instead. A tensor that still has its autograd graph also keeps all that the graph saved.",
        "total += loss.item()  # not total += loss\n"
        "outputs.append(output.detach().cpu())  # not outputs.append(output)",
    ),
    "fragmentation": Remedy(
        "Free memory is split among segments that are partly in use",
        "Expandable segments",
        "A segment goes back to the driver only when all of it is free. Expandable segments give back single pages. "
        "Set this before the program first uses the GPU.",
        'os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"',
    ),
    "chunked_loss": Remedy(
        "The logits take much of the peak",
        "A chunked loss",
        f"Compute the output layer and the loss in {LOSS_CHUNKS} chunks, so that the logits never exist in full. "
        "A fused linear cross-entropy, as in Liger Kernel, does the same.",
        f"""\
from torch.utils.checkpoint import checkpoint

def chunk_loss(hidden, labels):  # the output layer's input, and the label of each of its rows
    return F.cross_entropy(lm_head(hidden).float(), labels, reduction="sum")

chunks = zip(hidden.flatten(0, -2).chunk({LOSS_CHUNKS}), labels.flatten().chunk({LOSS_CHUNKS}))
loss = sum(checkpoint(chunk_loss, *chunk, use_reentrant=False) for chunk in chunks) / (labels != -100).sum()""",
        "medium",
    ),
    "recomputation": Remedy(
        "The layers keep their activations for the backward pass",
        "Activation checkpointing",
        "Keep only each layer's input, and run the layer again in the backward pass.",
        """\
h = torch.utils.checkpoint.checkpoint(layer, h, use_reentrant=False)  # not h = layer(h)

# In Hugging Face models:
model.gradient_checkpointing_enable()""",
    ),
    "fused_optimizer": Remedy(
        "The optimizer's temporaries make the peak",
        "A fused optimizer",
        "The default implementation makes a temporary for every parameter at once. The fused one makes none.",
        "optimizer = torch.optim.AdamW(model.parameters(), fused=True)  # also Adam and SGD",
    ),
    "sharded_optimizer": Remedy(
        "Every rank holds all of the optimizer's state",
        "A sharded optimizer",
        "Let each rank update its share of the parameters, and broadcast them. This is stage 1 of ZeRO.",
        """\
from torch.distributed.optim import ZeroRedundancyOptimizer

optimizer = ZeroRedundancyOptimizer(model.parameters(), optimizer_class=torch.optim.AdamW)""",
        "medium",
    ),
    "mixed_precision": Remedy(
        "The activations are in FP32",
        "Mixed precision",
        "Autocast keeps most activations in 16 bits, and adds a 16-bit copy of the weights. Check that the loss "
        "still converges.",
        'with torch.autocast("cuda", torch.bfloat16):\n    loss = criterion(model(inputs), targets)\nloss.backward()',
        changes_numerics=True,
    ),
    "smaller_micro_batch": Remedy(
        "Much of the peak grows with the batch",
        "Half the micro-batch",
        "Accumulate the gradients of two halves, which gives the same update. With batch norm, the statistics are then "
        "those of a half. Without training, just halve the batch.",
        """\
for part, labels in zip(inputs.chunk(2), targets.chunk(2)):
    (criterion(model(part), labels) / 2).backward()
optimizer.step()

# In Hugging Face's Trainer, halve per_device_train_batch_size and double gradient_accumulation_steps.""",
    ),
}
