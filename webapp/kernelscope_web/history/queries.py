"""The pages and the API read through these. Each takes a fixed number of queries, however long the history is."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from kernelscope_analysis.comparison import THRESHOLD
from kernelscope_web.history.models import Benchmark, Regression, Series, Verdict
from kernelscope_web.projects.models import Project
from kernelscope_web.runs.models import KernelTotal, Run

TREND_RUNS, CHARTED_SERIES = 30, 12


class Trend(NamedTuple):
    series: Series
    verdicts: list[Verdict]  # oldest first; none past the first CHARTED_SERIES
    is_regressed: bool

    @property
    def latest(self) -> Verdict:
        return self.verdicts[-1]


def trends(project: Project) -> list[Trend]:
    """Return each series' latest runs of main. Open regressions come first, then the series that ran last."""
    timed = Verdict.objects.counted().filter(run_ms__isnull=False)
    every_series: Any = Series.objects.filter(benchmark__project=project).with_latest(timed)
    is_regressed = Exists(Regression.objects.open().filter(series=OuterRef("pk")))
    in_use = every_series.filter(latest__isnull=False).annotate(is_regressed=is_regressed).select_related("benchmark")
    ranked = list(in_use.order_by("-is_regressed", "-latest"))
    newest = [
        Q(pk__in=timed.filter(series=each).reverse().values("pk")[:TREND_RUNS]) for each in ranked[:CHARTED_SERIES]
    ]
    by_series = defaultdict(list)
    for verdict in Verdict.objects.filter(Q(*newest, _connector=Q.OR) if newest else Q(pk__in=[])).select_related(
        "run"
    ):
        by_series[verdict.series_id].append(verdict)
    return [Trend(series, by_series[series.pk], series.is_regressed) for series in ranked]


def series_in_use(benchmark: Benchmark) -> list[Series]:
    """Return the series that have runs, the most recent first."""
    every_series: Any = benchmark.series.all().with_latest()
    return list(every_series.filter(latest__isnull=False).order_by("-latest"))


def kernel_totals(project: Project, kernel_id: str) -> QuerySet[KernelTotal]:
    totals = KernelTotal.objects.filter(run__project=project, kernel_id=kernel_id)
    return totals.select_related("run").order_by("-run__created_at")


def threshold_for(run: Run) -> float:
    benchmark = Benchmark.objects.filter(project=run.project_id, name=run.benchmark).first()
    return benchmark.threshold_percent / 100 if benchmark else THRESHOLD
