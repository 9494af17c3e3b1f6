"""The static picture of a result."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ...judging.comparison import Comparison
from ...tensors import Array
from .graph_figure import GraphPicture
from .graph_layout import SCALE, Box
from .palette import MARKS, PALETTE
from .picture import as_empty, titled
from .plane import Plane, long_axes
from .scale import STEPS, Scale
from .surface import VIEWS, Surface, shared_scale

# Fewer cells than the axes have pixels, so that drawing drops none.
ROOM = (170, 330)
_MOST_MARKS = 300
_MOST_RINGS = 30


def error_figure(comparison: Comparison, title: str, boxes: Sequence[Box] = ()) -> Figure:
    figure = titled((9, 3.5), title)
    if not comparison.output.size:
        return as_empty(figure, comparison.output.shape)
    maps: Any = figure
    if boxes:
        graph = GraphPicture(boxes)
        figure.set_figheight(3.5 + graph.inches)
        above, maps = figure.subfigures(2, height_ratios=[graph.inches, 3.25], squeeze=False).flat
        graph.draw(above, _colours(SCALE), legend)
    grid = maps.subplots(2, 2, height_ratios=[18, 1])
    for view, axes, key in zip(("ulp", "ratio"), *grid, strict=True):
        surface = Surface(view, comparison)
        scale = shared_scale([surface])
        heatmap(axes, surface, scale, VIEWS[view][0], ROOM)
        legend(key, scale)
    return figure


def _colours(scale: Scale) -> Array:
    light = PALETTE["light"]
    ramps = [
        LinearSegmentedColormap.from_list("", light[ramp.colours])(np.linspace(0, 1, STEPS)) for ramp in scale.ramps
    ]
    return np.concatenate([*ramps, [to_rgba(light["special"][0]), (0, 0, 0, 0)]])


def heatmap(axes: Any, surface: Surface, scale: Scale, title: str, room: tuple[int, int]) -> None:
    plane = Plane.of(surface.scores)
    raster = plane.raster(room)
    painted = surface.paint(raster.cells, scale)
    axes.imshow(_colours(scale)[painted.levels], extent=raster.extent, aspect="auto", interpolation="nearest")

    def centres(cells: Array) -> Array:
        return (np.argwhere(cells) + 0.5) * raster.step - 0.5

    failing = (painted.levels >= STEPS) & (raster.cells >= 0)
    if failing.sum() <= _MOST_RINGS and raster.cells.size > 2000:
        axes.scatter(*centres(failing).T[::-1], s=90, facecolors="none", edgecolors=PALETTE["light"]["over"][2])
    present = [(code, *mark) for code, mark in enumerate(MARKS, 1) if (painted.marks == code).any()]
    for code, glyph, _ in present if np.count_nonzero(painted.marks) <= _MOST_MARKS else ():
        for y, x in centres(painted.marks == code):
            box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.6}
            axes.text(x, y, glyph, ha="center", va="center", fontsize=6.5, bbox=box)
    key = ", ".join(f"{glyph} {meaning}" for _, glyph, meaning in present)
    title = fill(title + (f"  ({key})" if key else ""), room[1] // 5)
    axes.set_title(title, fontsize=9, loc="left")
    label_axes(axes, plane)


def label_axes(axes: Any, plane: Plane) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.tick_params(labelsize=8, length=2)
    if len(plane.axes) == 2:
        rest = ", worst over the other axes" if len(long_axes(plane.tensor_shape)) > 2 else ""
        axes.set_ylabel(f"axis {plane.axes[0]}", fontsize=8)
        axes.set_xlabel(f"axis {plane.axes[1]}{rest}", fontsize=8)
    elif plane.wraps:
        axes.yaxis.set_major_formatter(FuncFormatter(lambda row, _: f"{row * plane.scores.shape[1]:,.0f}"))
        axes.set_xlabel("element, wrapped into rows", fontsize=8)
    else:
        axes.set_yticks([])


def legend(axes: Any, scale: Scale) -> None:
    colours, gap = _colours(scale), 0.16
    ticks: dict[float, str] = {}
    for number, ramp in enumerate(scale.ramps):
        start = number * (1 + gap)
        axes.imshow(
            colours[None, number * STEPS : (number + 1) * STEPS], extent=(start, start + 1, 0, 1), aspect="auto"
        )
        axes.text(start + 0.5, 1.15, ramp.caption, ha="center", va="bottom", fontsize=7)
        ticks |= {start + position: label for position, label in ramp.ticks}
    axes.set(xlim=(0, 2 + gap), yticks=[], frame_on=False)
    axes.set_xticks(list(ticks), list(ticks.values()), fontsize=7)
    axes.tick_params(length=2)
