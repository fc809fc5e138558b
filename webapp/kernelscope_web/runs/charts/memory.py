from typing import Any

from kernelscope_analysis.report import Memory
from kernelscope_web.ui import charts


def memory_over_time(memory: Memory) -> charts.PlotlyFigure | None:
    """The axis counts the allocator's events, since loading a model or a first step would take most of a time axis."""
    if len(memory.time_ms) < 2:
        return None
    unit, scale = ("GB", 1e9) if (memory.peak_reserved_bytes or memory.peak_bytes) >= 1e9 else ("MB", 1e6)
    x = memory.events or memory.time_ms

    def line(name: str, sizes: list[int], colour: str, **style: Any) -> dict[str, Any]:
        return {
            "name": name,
            "x": x,
            "y": [round(size / scale, 3) for size in sizes],
            "mode": "lines",
            "line": {"color": colour, "width": 0 if style else 1.25},
            "hovertemplate": f"%{{y:,.2f}} {unit}",
            **style,
        }

    parts = [(each.label, each.bytes, f"var(--memory-{each.key})") for each in memory.series]
    stacked = [
        line(name, sizes, colour, stackgroup="allocated", fillcolor=colour)
        for name, sizes, colour in parts or [("Allocated", memory.allocated_bytes, charts.ACCENT)]
    ]
    reserved = [line("Reserved", memory.reserved_bytes, charts.MUTED)] if memory.reserved_bytes else []
    peak = len(x) - 1 - memory.allocated_bytes[::-1].index(max(memory.allocated_bytes))
    return charts.figure(
        [*stacked, *reserved],
        charts.axis("Allocations and frees, in order" if memory.events else "Time (ms)", showgrid=False),
        charts.axis(f"GPU memory ({unit})", rangemode="tozero"),
        shapes=[charts.vertical_line(x[peak]) | {"layer": "above"}],
        showlegend=True,
        hovermode="x unified",
    )
