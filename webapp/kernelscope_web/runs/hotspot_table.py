"""The hotspot table is grouped, filtered and sorted as the query string asks."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from kernelscope_analysis.kinds import KINDS
from kernelscope_analysis.report import Hotspot, Report
from kernelscope_web.ui.templatetags.figures import cause_label

FIRST_ROWS = 15
GROUP_MEMBERS_SHOWN = 10


class Column(NamedTuple):
    key: str  # in the query string, and in the glossary
    title: str
    value: Callable[[Hotspot], float | None]


COLUMNS = [
    Column("calls", "Calls", lambda spot: spot.calls if spot.calls_per_step is None else spot.calls_per_step),
    Column("time", "Time", lambda spot: spot.total_ns if spot.ms_per_step is None else spot.ms_per_step),
    Column("share", "Share", lambda spot: spot.share),
    Column("of_roof", "% of roofline", lambda spot: spot.roof.of_roof if spot.roof else None),
    Column("gain_at_roof", "At roofline", lambda spot: spot.gain_at_roof),
    Column("gain_if_free", "Max speedup", lambda spot: spot.gain_if_free),
]


class ColumnHeader(NamedTuple):
    column: Column
    order: str  # as aria-sort has it
    next_sort: str


class HotspotRow(NamedTuple):
    spot: Hotspot
    members: list[Hotspot]  # a group's largest kernels


def searched_text(spot: Hotspot) -> str:
    words = [spot.name, spot.short_name, spot.operator, spot.shapes, *map(cause_label, spot.causes)]
    return " ".join(filter(None, words)).lower()


class HotspotTable:
    """An unknown value in the query falls back to the default, so that old links keep working."""

    PARAMETERS = ("group", "kind", "q", "sort", "rows")

    def __init__(self, report: Report, query: Mapping[str, object]) -> None:
        self._kernels = {spot.id: spot for spot in report.hotspots}
        self.groupings: dict[str, list[Hotspot]] = {"kernel": report.hotspots}
        self.groupings.update(report.groups.items())
        self.kinds = [kind for kind in KINDS if any(spot.kind == kind for spot in report.hotspots)]
        # A column that the input cannot fill is left out.
        self.columns = {
            column.key: column for column in COLUMNS if any(column.value(spot) is not None for spot in report.hotspots)
        }
        self.has_operators = any(spot.operator for spot in report.hotspots)
        self.group = str(query["group"]) if query.get("group") in self.groupings else "kernel"
        self.kind = str(query["kind"]) if query.get("kind") in self.kinds else ""
        self.search = str(query.get("q", "")).strip()
        self.sort = str(query.get("sort", ""))
        self.shows_all = query.get("rows") == "all"

    @cached_property
    def matches(self) -> list[Hotspot]:
        spots = [spot for spot in self.groupings[self.group] if self._matches(spot)]
        if column := self.columns.get(self.sort.removeprefix("-")):
            sign = -1 if self.sort.startswith("-") else 1
            spots.sort(key=lambda spot: (column.value(spot) is None, sign * (column.value(spot) or 0)))
        return spots

    @cached_property
    def rows(self) -> list[HotspotRow]:
        return [
            HotspotRow(
                spot, [self._kernels[key] for key in spot.kernel_ids[:GROUP_MEMBERS_SHOWN] if key in self._kernels]
            )
            for spot in (self.matches if self.shows_all else self.matches[:FIRST_ROWS])
        ]

    @property
    def headers(self) -> list[ColumnHeader]:
        """A click sorts by largest first, then by smallest first, then by rank again."""
        headers = []
        for column in self.columns.values():
            states = {f"-{column.key}": ("descending", column.key), column.key: ("ascending", "")}
            headers.append(ColumnHeader(column, *states.get(self.sort, ("none", f"-{column.key}"))))
        return headers

    def _matches(self, spot: Hotspot) -> bool:
        text = searched_text(spot)
        return self.kind in ("", spot.kind) and all(word in text for word in self.search.lower().split())
