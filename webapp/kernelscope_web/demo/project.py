"""The demo's runs enter as uploads do, with the step times that were measured without the profiler."""

import json
from pathlib import Path

from django.core.files.base import ContentFile
from django.db import transaction

from kernelscope_web.projects.models import Project
from kernelscope_web.runs.lifecycle import Upload, create_run
from kernelscope_web.runs.models import Run
from kernelscope_web.sweeps.models import Sweep
from kernelscope_web.teams.models import Team

RECORDINGS = Path(__file__).with_name("recordings")

# The runs that the tour visits.
HOST_BOUND, COUNTERS = "Transformer inference, 16 tokens", "CUDA kernels, from counters"
TRAINING, REGRESSED = "Transformer training, with Python stacks", "Transformer training, run 9"
UNFUSED, FUSED = "MLP with a custom norm and GELU", "MLP with a custom norm and GELU, compiled"
SERVING, OUT_OF_MEMORY = "Llama under generate, at three batch sizes", "BERT pretraining, out of memory"

# In the order of the project's page: name, step time in ms, files.
RUNS: list[tuple[str, float | None, list[str]]] = [
    (HOST_BOUND, 2.584, ["launch_bound.pt.trace.json.gz"]),
    ("Transformer inference, 4,096 tokens", 26.19, ["naive_attention.pt.trace.json.gz"]),
    (TRAINING, 13.61, ["training_with_stacks.pt.trace.json.gz"]),
    (SERVING, None, ["generate.pt.trace.json.xz"]),
    (OUT_OF_MEMORY, None, ["out_of_memory.pickle.xz"]),
    (COUNTERS, None, ["kernels.raw.csv.xz", "kernels.source.csv.xz"]),
    ("Transformer block, timeline and counters", None, ["block.pt.trace.json.gz", "block.raw.csv.xz"]),
    (UNFUSED, 5.526, ["unfused_elementwise.pt.trace.json.gz"]),
    (FUSED, 2.035, ["fused_elementwise.pt.trace.json.gz"]),
    ("Language-model head, training", 17.21, ["misaligned_gemm.pt.trace.json.gz"]),
    ("MLP training in FP32", 30.30, ["fp32_matmul.pt.trace.json.gz"]),
    ("Inference on batches from the host", 31.47, ["pageable_copy.pt.trace.json.gz"]),
    ("Large GEMMs", 6.442, ["healthy.pt.trace.json.gz"]),
]
STEP_MS_BY_BATCH = {1: 2.417, 2: 2.517, 4: 2.432, 8: 2.392, 16: 2.396, 32: 3.762, 64: 7.217, 128: 14.16}


@transaction.atomic
def load_demo() -> None:
    """Create the demo project, unless it exists."""
    if Project.objects.filter(is_demo=True).exists():
        return
    project, is_new = Project.objects.get_or_create(
        team=Team.objects.first_team(),
        name="Demo",
        defaults={
            "description": "PyTorch traces and Nsight Compute counters, recorded on H100 and H200 GPUs.",
            "is_demo": True,
        },
    )
    if not is_new:
        return
    sweep = Sweep.objects.create(project=project, name="Transformer inference by batch size", parameter="Batch size")
    for batch, step_ms in reversed(STEP_MS_BY_BATCH.items()):
        run = _upload(project, f"Transformer inference, batch {batch}", step_ms, [f"batch{batch:03}.pt.trace.json.gz"])
        sweep.points.create(run=run, value=batch)
    # Ten runs of one training step. The last two upcast a GELU, which opens a regression.
    for number, (name, step_ms) in enumerate(json.loads((RECORDINGS / "history/step_ms.json").read_text()).items(), 1):
        files = [f"history/{name}.pt.trace.json.xz"]
        _upload(project, f"Transformer training, run {number}", step_ms, files, benchmark="Transformer training")
    for details in reversed(RUNS):
        _upload(project, *details)


def _upload(project: Project, name: str, step_ms: float | None, files: list[str], benchmark: str = "") -> Run:
    uploads = [Upload(Path(file).name, ContentFile((RECORDINGS / file).read_bytes())) for file in files]
    return create_run(Run(project=project, name=name, step_ms=step_ms, benchmark=benchmark), uploads)
