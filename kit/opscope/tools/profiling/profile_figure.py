"""The pictures of a profile. Rows are those of a Profile, fastest first."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, product
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from ...runner.figures.picture import titled
from ...runner.wording import amount
from .ceiling import Ceiling, Work
from .ranking import in_words, relative_text
from .timing import duration

# Middle tones, which show on a light page and on a dark one. Names always stand beside them.
_COLOURS = (
    "#4b8cc6",
    "#ee8a2c",
    "#35a585",
    "#c873ad",
    "#d4b229",
    "#8a7be0",
    "#5cc0de",
    "#b3795a",
    "#8fb34a",
    "#e0667a",
    "#3f6f8f",
    "#8c939e",
)
INK, MUTED, GRID, WRONG = "#1c1c1c", "#62666d", "#e4e7eb", "#c2321f"
# On a logarithmic axis, errors up to correct rounding share the bottom line.
LEAST_ULP = 0.5
_SHADE = {"color": "#4b8cc6", "alpha": 0.08, "linewidth": 0}

Rows = Sequence[Mapping[str, Any]]


def route_colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(_COLOURS)))


def error_heights(errors: Sequence[float]) -> list[float]:
    """Where errors lie on a logarithmic axis. Infinite ones go above the rest."""
    top = 8 * max([LEAST_ULP, *filter(math.isfinite, errors)])
    return [max(error, LEAST_ULP) if math.isfinite(error) else top for error in errors]


def plain(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(which="both", labelsize=8, length=2, color=MUTED)
    axes.set_axisbelow(True)


def log_ticks(axis: Any, label: Any = duration) -> None:
    low, high = sorted(axis.get_view_interval())
    steps = (1, 2, 5) if high < 100 * low else (1,)
    axis.set_major_locator(MaxNLocator(4) if high < 6 * low else LogLocator(subs=steps))
    axis.set_major_formatter(FuncFormatter(lambda value, _: label(float(value))))
    axis.set_minor_formatter(NullFormatter())
    axis.grid(color=GRID)


def profile_figure(rows: Rows, title: str) -> Figure:
    figure = titled((9.6, max(3.0, 1.3 + 0.3 * len(rows))), title)
    times, trade = figure.subplots(1, 2, width_ratios=[5, 4])
    colours = route_colours(row["route"] for row in rows)
    _time_against_error(trade, rows, colours)
    for place, row in enumerate(rows):
        _dot(times, row["seconds"], place, row, colours, spread=True)
        relative, ink = ("wrong", WRONG) if row["verdict"] == "wrong" else (relative_text(row), INK)
        _write(times, f"{duration(row['seconds'])}, {relative}", (row["high"], place), color=ink)
    low, high = trade.get_xlim()
    times.set(xscale="log", xlim=(low, high * (high / low) ** 0.3), ylim=(len(rows) - 0.4, -0.6))
    names = [row["route"][:40] + (" (auto)" if row["chosen"] else "") for row in rows]
    times.set_yticks(range(len(rows)), names, parse_math=False)
    _frame(times, "Median time, with its spread")
    return figure


def speed_tab_figure(rows: Rows, colours: Mapping[str, str], work: Work, ceiling: Ceiling | None) -> Figure:
    """Time against error, and the roofline. A route's marks have the id `route:RANK`, and its rate `rate:RANK`."""
    figure = titled((9.6, 2.7), "")
    trade, roofline = figure.subplots(1, 2)
    spots = _time_against_error(trade, rows, colours)
    if ceiling and work.operations:
        _roofline(roofline, rows, colours, work.operations / work.bytes, ceiling)
    else:
        roofline.set_title("There is no roofline without arithmetic on a known device.", fontsize=9, loc="left")
        roofline.axis("off")
    figure.draw_without_rendering()  # The names need the final places of the dots.
    _name_dots(trade, [row["route"] for row in rows], spots)
    return figure


def _frame(axes: Any, caption: str, label: Any = duration) -> None:
    plain(axes)
    log_ticks(axes.xaxis, label)
    axes.set_title(caption, fontsize=9, loc="left")


def _dot(axes: Any, x: float, y: float, row: Mapping[str, Any], colours: Mapping[str, str], spread: bool) -> None:
    marker = "X" if row["verdict"] == "wrong" else "D" if row["chosen"] else "o"
    look = {"color": colours[row["route"]], "gid": f"route:{row['rank']}"}
    if spread:
        axes.hlines(y, row["low"], row["high"], zorder=1, **look)
    axes.plot(x, y, marker=marker, markersize=7, mec="white", **look)


def _write(axes: Any, text: str, spot: tuple[float, float], offset: tuple[int, int] = (7, 0), **look: Any) -> Any:
    side = "left" if offset[0] > 0 else "right"
    style = {"textcoords": "offset points", "ha": side, "va": "center", "fontsize": 8, "parse_math": False}
    return axes.annotate(text, spot, offset, in_layout=False, **style, **look)


def _time_against_error(axes: Any, rows: Rows, colours: Mapping[str, str]) -> list[tuple[float, float]]:
    """Returns the place of each route's dot."""
    heights = error_heights([row["max_ulp"] for row in rows])
    spots = [(row["seconds"], height) for row, height in zip(rows, heights, strict=True)]
    span, top = (min(row["low"] for row in rows) / 1.6, max(row["high"] for row in rows) * 1.6), max(heights) * 2
    for row, (seconds, height) in zip(rows, spots, strict=True):
        _dot(axes, seconds, height, row, colours, spread=True)
        if math.isinf(row["max_ulp"]):
            _write(axes, "∞", (row["high"], height))
    if front := [spot for row, spot in zip(rows, spots, strict=True) if row["pareto"]]:
        xs, ys = zip(*front, (span[1], front[-1][1]), strict=True)
        axes.step(xs, ys, where="post", color=MUTED, linestyle="--", linewidth=1, zorder=1)
        axes.fill_between(xs, ys, top, step="post", **_SHADE)
    axes.set(xscale="log", yscale="log", xlim=span, ylim=(min(heights) / 2, top))
    _frame(axes, "Worst error in ULP against time, and the Pareto front")
    # A number beside an infinite error would read as its size.
    most = top / 4 if any(math.isinf(row["max_ulp"]) for row in rows) else top
    log_ticks(axes.yaxis, lambda ulp: "≤ 0.5" if ulp == LEAST_ULP else amount(ulp) if LEAST_ULP < ulp <= most else "")
    return spots


def _name_dots(axes: Any, names: Sequence[str], spots: Sequence[tuple[float, float]]) -> None:
    """Each name takes the nearest free place that is not level with its dot, where the spread is drawn."""
    taken = [Bbox([centre - 5, centre + 5]) for centre in axes.transData.transform(spots)]
    for rank, (name, spot) in enumerate(zip(names, spots, strict=True)):
        short = name if len(name) <= 24 else f"{name[:23]}…"
        for lines, up, side in product(range(1, 9), (1, -1), (1, -1)):
            label = _write(axes, short, spot, (10 * side, 9 * lines * up), gid=f"route:{rank}")
            box = label.get_window_extent()
            if axes.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                taken.append(box.padded(3, 0))
                _write(axes, "", spot, label.xyann, arrowprops={"arrowstyle": "-", "color": MUTED, "linewidth": 0.4})
                break
            label.remove()


def _roofline(axes: Any, rows: Rows, colours: Mapping[str, str], intensity: float, ceiling: Ceiling) -> None:
    bandwidth, peak = ceiling.bytes_per_second / 1e9, ceiling.operations_per_second / 1e9
    ridge = peak / bandwidth
    xs = [min(intensity, ridge) / 4, ridge, max(intensity, ridge) * 4]
    roof = [min(x * bandwidth, peak) for x in xs]
    floor = min(roof[0], *(row["gflop_per_s"] for row in rows)) / 1.8
    axes.set(xscale="log", yscale="log", xmargin=0)
    axes.plot(xs, roof, color=_SHADE["color"])
    axes.fill_between(xs, floor, roof, **_SHADE)
    for row in (row for row in rows if "share" in row):
        spot, words = (intensity, row["gflop_per_s"]), f"{row['route']:.24}: {in_words(row)['of ceiling']} of the roof"
        _dot(axes, *spot, row, colours, spread=False)
        _write(axes, words, spot, (9 if intensity < ridge else -9, 0), gid=f"rate:{row['rank']}")
    axes.set_ylim(bottom=floor)
    axes.set_xlabel("operations for each byte", fontsize=8)
    axes.set_ylabel("GFLOP/s", fontsize=8)
    _frame(axes, f"Roofline. Measured: copy {amount(bandwidth)} GB/s, multiply-add {amount(peak)} GFLOP/s", amount)
    log_ticks(axes.yaxis, amount)
