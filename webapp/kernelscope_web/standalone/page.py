"""The file uses the run page's own templates and panels, with every tab and kernel at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import django
from django.conf import settings
from django.template import Context, Engine

from kernelscope_analysis.report import Report
from kernelscope_web.common import environment
from kernelscope_web.runs.hotspot_table import FIRST_ROWS, HotspotTable, searched_text
from kernelscope_web.runs.panels import TABS, kernel_sections

DETAILED_KERNELS = 500  # the rest get only their summary, since each section's chart adds some kilobytes
NEED_A_SERVER = {"timeline"}


@dataclass
class FileRun:
    """This replaces the Run in its templates. It counts as shared, so it offers no change and no outside link."""

    name: str
    inputs: Sequence[str]
    analyzed_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    shared_as = "file"

    def get_absolute_url(self) -> str:
        return ""

    def url(self, page: str, *arguments: str) -> str:
        return "#" + "-".join([page, *arguments])


def render(report: Report, inputs: Sequence[str]) -> str:
    """Return the page. `inputs` are the names of the analysed files and folders."""
    engine = _engine()
    run: Any = FileRun(inputs[0] + (f" and {len(inputs) - 1} more" if inputs[1:] else ""), inputs)
    table = HotspotTable(report, {})
    tables = [HotspotTable(report, {"group": group, "rows": "all"}) for group in table.groupings]
    context = {
        "run": run,
        "report": report,
        "table": table,
        "tables": tables,
        "rows": {"first": FIRST_ROWS, "groups": {each.group: _row_values(each) for each in tables}},
        "tabs": [
            (tab, tab.context(run, report)) for tab in TABS if tab.applies(report) and tab.slug not in NEED_A_SERVER
        ],
        "kernels": [
            (spot, kernel_sections(report, spot) if rank < DETAILED_KERNELS else None)
            for rank, spot in enumerate(report.hotspots)
        ],
        "detailed_kernels": DETAILED_KERNELS,
    }
    return engine.get_template("report.html").render(Context(context))


def _row_values(table: HotspotTable) -> list[dict[str, Any]]:
    """Return what the browser needs to filter and sort the rows as the server would."""
    return [
        {"kind": spot.kind, "text": searched_text(spot)} | {key: of.value(spot) for key, of in table.columns.items()}
        for spot in table.matches
    ]


def _engine() -> Engine:
    if not settings.configured:
        settings.configure(USE_I18N=False, TIME_ZONE="UTC")
        django.setup()
    templates, tags = (environment.CHECKOUT or environment.PACKAGE) / "templates", "kernelscope_web.standalone.tags"
    return Engine(
        dirs=[str(templates / "standalone"), str(templates)],
        libraries={
            "reports": "kernelscope_web.runs.templatetags.reports",
            **dict.fromkeys(["static", "django_htmx", "run_files", "trials"], tags),
        },
        builtins=["kernelscope_web.ui.templatetags.figures", "kernelscope_web.ui.templatetags.widgets", tags],
    )
