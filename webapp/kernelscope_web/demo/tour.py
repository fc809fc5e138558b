"""The tour leads through the demo, with a stop at each feature."""

from typing import NamedTuple

from django.urls import reverse

from kernelscope_web.demo.project import (
    COUNTERS,
    FUSED,
    HOST_BOUND,
    OUT_OF_MEMORY,
    REGRESSED,
    SERVING,
    TRAINING,
    UNFUSED,
)
from kernelscope_web.projects.models import Project


class TourStop(NamedTuple):
    title: str
    text: str
    url: str


def stops(project: Project) -> list[TourStop]:
    """Return the stops, except those whose runs were renamed or deleted."""
    names = [HOST_BOUND, TRAINING, SERVING, OUT_OF_MEMORY, COUNTERS, UNFUSED, FUSED, REGRESSED]
    visited = project.runs.filter(name__in=names)
    ids = dict(visited.order_by("-created_at").values_list("name", "pk"))  # the oldest wins
    sweep = project.sweeps.order_by("pk").first()

    def page(name: str, route: str = "runs:detail", place: str = "") -> str:
        return reverse(route, args=[ids[name]]) + place if name in ids else ""

    compared = UNFUSED in ids and FUSED in ids
    every_stop = [
        TourStop(
            "See what to fix", "A step that waits for its host, with each fix and its predicted gain.", page(HOST_BOUND)
        ),
        TourStop(
            "Zoom into the timeline",
            "A training step, from its Python calls to the kernels that they launch.",
            page(TRAINING, place="?tab=timeline"),
        ),
        TourStop("Serve a language model", "Prefill and decode apart, and the time per token.", page(SERVING)),
        TourStop(
            "Look inside kernels",
            "Hardware counters, turned into a cause and a source line for each.",
            page(COUNTERS, place="?tab=counters"),
        ),
        TourStop(
            "Find out why memory ran out",
            "What held it, what each fix saves, and the largest batch that fits.",
            page(OUT_OF_MEMORY),
        ),
        TourStop(
            "Sweep the batch size",
            "Where a model turns from host-bound to GPU-bound.",
            sweep.get_absolute_url() if sweep else "",
        ),
        TourStop(
            "Check a fix",
            "One model before and after torch.compile, kernel by kernel.",
            f"{reverse('history:compare')}?baseline={ids[UNFUSED]}&run={ids[FUSED]}" if compared else "",
        ),
        TourStop(
            "Catch a regression",
            "A run that is slower than its history, and the kernels that did it.",
            page(REGRESSED, "history:verdict"),
        ),
    ]
    return [stop for stop in every_stop if stop.url]
