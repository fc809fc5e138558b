from kernelscope_analysis.formatting import list_numbered
from kernelscope_analysis.report import Ranks
from kernelscope_web.ui import charts

MAX_LABELS = 8
MAX_SPACED_RANKS = 64  # beyond that, gaps would hide the cells
MIN_SCALE = 0.1  # of the step. Less lateness than that stays pale, so that noise does not look like a culprit


def lateness_heat_map(world: Ranks) -> charts.PlotlyFigure | None:
    """Ranks go across, where hundreds of them fit."""
    ranks = world.ranks
    if not world.steps:
        return None
    cells = [[rank.lateness_ms[step] for rank in ranks] for step in range(len(world.steps))]
    late = [[None if ms is None else max(ms, 0) for ms in row] for row in cells]
    most = max([MIN_SCALE * ranks[0].step_ms, *(ms for row in late for ms in row if ms)])
    gap = 2 if len(ranks) <= MAX_SPACED_RANKS else 0
    heat_map = {
        "type": "heatmap",
        "x": [str(rank.rank) for rank in ranks],
        "y": list(map(str, world.steps)),
        "z": late,
        "zmin": 0,
        "zmax": most,
        "colorscale": [[0, "var(--grid)"], [1, "var(--bad)"]],
        "colorbar": {"title": {"text": "Late by (ms)", "side": "right"}, "thickness": 10, "outlinewidth": 0},
        "xgap": gap,
        "ygap": 2 if len(world.steps) <= MAX_SPACED_RANKS else 0,
        "hoverongaps": False,
        "hovertemplate": "Rank %{x}, step %{y}: late by %{z:,.3~f} ms<extra></extra>",
    }
    # Neighbours, such as the GPUs of one node, share a label.
    labels: list[list[int]] = []
    for place in (place for place, rank in enumerate(ranks) if rank.rank in world.stragglers):
        if labels and place - labels[-1][-1] <= len(ranks) // 10:
            labels[-1].append(place)
        else:
            labels.append([place])
    annotations = [
        {
            "text": list_numbered("Rank", [ranks[place].rank for place in places], limit=2),
            "x": places[0],
            "y": 1,
            "yref": "paper",
            "ax": 0,
            "ay": -20,
            "arrowcolor": "var(--bad)",
            "font": {"color": "var(--text)"},
        }
        for places in labels[:MAX_LABELS]
    ]
    return charts.figure(
        [heat_map],
        charts.axis("Rank", type="category", showgrid=False, nticks=17, tickangle=0, ticks=""),
        charts.axis("Step", type="category", showgrid=False, nticks=12, autorange="reversed", ticks=""),
        annotations=annotations,
        margin={"l": 8, "r": 12, "t": 36 if annotations else 8, "b": 8},
    )
