"""The Speed tab: a profile's table as plain data, and its figures as SVG."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from ..ops import Route
from ..runner.catalogue import route_rows
from ..runner.figures.picture import svg_of
from ..tools.profiling import Profile, Sweep
from ..tools.profiling.profile_figure import GRID, INK, MUTED, route_colours, speed_tab_figure
from ..tools.profiling.ranking import headline, in_words, relative_text
from ..tools.profiling.sweep_figure import map_figure, tick
from ..tools.profiling.timing import duration

_MOST_PASSES = 64
_SETUP = {"compile": "compile", "upload": "upload", "first run": "first_run", "read-back": "read_back"}
# The figures' own colours, and the variables of theme.css that take their place.
_THEMED = {INK: "text", MUTED: "muted", GRID: "border", "#ffffff": "page"}


def speed_view(profile: Profile, mapped: Sweep | None, name_of: Callable[[Route], str]) -> dict[str, Any]:
    """`name_of` gives a route's name among the Explorer's."""
    rows: list[dict[str, Any]] = [row | {"route": name_of(row["ran_by"])} for row in profile.rows]
    names = [row["route"] for row in rows]
    offered = route_rows(profile.call, profile.device) if profile.call.op.routes else []
    span = min(row["low"] for row in rows) / 1.35, max(row["high"] for row in rows) * 1.35
    colours = route_colours(names)
    return {
        "title": profile.title,
        "headline": headline(rows),
        "notes": profile.notes,
        "colours": colours,
        "routes": [_route(row, *span) for row in rows],
        "others": sorted((row for row in offered if row["route"] not in names), key=lambda row: not row["eligible"]),
        "figure": themed_svg(speed_tab_figure(rows, colours, profile.work, profile.ceiling)),
        "map": mapped and _map(mapped, names),
    }


def themed_svg(figure: Figure) -> str:
    for text in figure.findobj(Text):  # The user's own matplotlib style may be for another background.
        text.set_color(INK)
    svg = svg_of(figure)
    for colour, variable in _THEMED.items():
        svg = svg.replace(f": {colour}", f": var(--os-{variable})")
    return svg


def _route(row: Mapping[str, Any], least: float, most: float) -> dict[str, Any]:
    """Each `at` runs from 0 to 1: for the route on a logarithmic axis, and for a pass along the run."""
    words = in_words(row)
    facts = {name: duration(row[key]) for name, key in _SETUP.items() if row[key] is not None}
    if "passes" in row:
        facts |= {"workgroups": f"{row['workgroups']:,}", "scratch": f"{row['scratch_bytes']:,} B"}
    passes = [
        {
            "label": label,
            "workgroups": count,
            "time": duration(end - start),
            "at": [start / row["spans"][-1][1], end / row["spans"][-1][1]],
        }
        for (label, count), (start, end) in zip(row.get("dispatches", ())[:_MOST_PASSES], row["spans"], strict=False)
    ]
    return {
        **{key: row[key] for key in ("route", "reason", "chosen", "pitfall", "verdict", "tie", "clock", "runs")},
        **{key: words[key] for key in ("time", "predicted", "spread", "rate")},
        "share": words["of ceiling"],
        "ulp": words["max ULP"],
        "relative": relative_text(row),
        "at": [math.log(row[key] / least, most / least) for key in ("low", "seconds", "high")],
        "facts": list(facts.items()),
        "passes": passes,
    }


def _map(mapped: Sweep, names: list[str]) -> dict[str, Any]:
    tips = []
    for cell in mapped.cells:
        where = ", ".join(f"{axis.label} = {tick(at)}" for axis, at in zip(mapped.axes, cell["point"], strict=True))
        lines = [f"auto: {cell['chosen'] or 'none'}", where, f"{cell['fastest']}: {duration(cell['seconds'])}"]
        tips.append("\n".join(lines + [text for *_, text in cell["cliffs"]]))
    figure = map_figure(mapped.axes, mapped.cells, "", names)
    return {"figure": themed_svg(figure), "tips": tips, "summary": mapped.summary}
