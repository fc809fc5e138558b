"""A run whose files turn out to be separate recordings can be split into a run for each."""

from contextlib import ExitStack

from django.core.exceptions import ValidationError
from django.core.files.storage import default_storage
from django.db import IntegrityError

from kernelscope_web.runs import grouping
from kernelscope_web.runs.forms import run_name
from kernelscope_web.runs.lifecycle import Upload, create_runs
from kernelscope_web.runs.models import Run

# The step time is not among them, since it fits one run. The uploader is, since only they may download the files.
_INHERITED = (
    *("project", "created_by", "benchmark", "branch", "commit", "committed_at"),
    *("step_range", "peak_tflops", "bandwidth_gb_s"),
)


def split(run: Run) -> grouping.Grouping:
    """Replace the run with one for each of its recordings."""
    if not run.can_be_split:
        raise ValidationError("This run is not made of separate recordings.")
    with ExitStack() as opened:
        files = run.files.all()
        parts = grouping.by_inner_entry(
            [Upload(file.path, opened.enter_context(default_storage.open(file.storage_name))) for file in files]
        )
        if len(parts.batches) < 2:
            raise ValidationError("The recordings are in one archive. Unpack it, and upload its files.")
        shared = {name: getattr(run, name) for name in _INHERITED}
        batches = [
            (Run(name=run_name(batch), upload_key=f"{run.pk}/{number}", **shared), batch)
            for number, batch in enumerate(parts.batches)
        ]
        try:
            create_runs(batches, [tag.name for tag in run.tags.all()])
        except IntegrityError:  # unless an earlier click has made them
            if not run.project.runs.filter(upload_key=batches[0][0].upload_key).exists():
                raise
    run.delete()
    return parts
