"""Export hotspots as rows or as CSV."""

import csv
import io
from collections.abc import Sequence

from kernelscope_analysis.report import Hotspot

_COLUMNS = (
    "short_name",
    "kind",
    "operator",
    "shapes",
    "calls",
    "total_ns",
    "calls_per_step",
    "ms_per_step",
    "share",
    "step_share",
    "gain_if_free",
    "gain_at_roof",
)
_ROOF_COLUMNS = ("of_roof", "limit", "precision", "tflops", "gb_s", "intensity")


def hotspot_rows(hotspots: Sequence[Hotspot]) -> list[dict[str, object]]:
    return [
        {column: getattr(spot, column) for column in _COLUMNS}
        | {column: getattr(spot.roof, column, None) for column in _ROOF_COLUMNS}
        | {"causes": " ".join(spot.causes), "name": spot.name, "is_inferred": spot.is_inferred}
        for spot in hotspots
    ]


def hotspots_csv(hotspots: Sequence[Hotspot]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*_COLUMNS, *_ROOF_COLUMNS, "causes", "name", "is_inferred"])
    writer.writerows([_inert(cell) for cell in row.values()] for row in hotspot_rows(hotspots))
    return text.getvalue()


def _inert(cell: object) -> object:
    """Escape text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and (cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell
