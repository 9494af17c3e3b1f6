"""A trace's picture: each op's largest value and its drift, along the model's depth."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...runner.figures.palette import PALETTE
from ...runner.figures.picture import titled
from ...tensors import FLOAT16, FORMATS
from ..profiling.profile_figure import GRID, INK, MUTED

Rows = Sequence[Mapping[str, Any]]

_FAULT = PALETTE["light"]["over"][2]
# For ops in another dtype than most, for those in the main one, and for faults.
_STYLES = (
    {"marker": "o", "ms": 2.2, "color": PALETTE["light"]["special"][0], "alpha": 0.55},
    {"marker": "o", "ms": 3, "color": PALETTE["light"]["within"][3]},
    {"marker": "X", "ms": 9, "color": _FAULT},
)
_MOST_LABELS = 18
# Values this far under the largest are of no interest for the range.
_DECADES = 6


def _blocks(rows: Rows) -> list[tuple[str, int, int]]:
    """Runs of ops in one numbered layer, or else in one top-level module: the name, the start and the end."""

    def block_of(number: int) -> str:
        numbered = re.match(r".*?(?<![^.])\d+(?![^.])", module := rows[number]["module"])
        return numbered[0] if numbered else module.partition(".")[0]

    runs = [(name, list(numbers)) for name, numbers in groupby(range(len(rows)), block_of)]
    return [(name, numbers[0], numbers[-1] + 1) for name, numbers in runs]


def _level(axes: Any, value: float, label: str, colour: str) -> None:
    axes.axhline(value, color=colour, linewidth=1, linestyle=(0, (4, 3)))
    axes.annotate(
        label, (1, value), (4, 0), axes.get_yaxis_transform(), "offset points", fontsize=8, color=INK, va="center"
    )


def _draw(axes: Any, values: Any, kinds: Mapping[str, Any], low: float, high: float, title: str) -> None:
    """An infinity stands at the top edge. Only the faults and the main dtype's ops are drawn back into the plot."""
    for style, (name, is_of_kind) in zip(_STYLES, kinds.items(), strict=True):
        is_inside = (low <= values) & (values <= high)
        shown = np.flatnonzero(is_of_kind & (is_inside | (style is not _STYLES[0])))
        axes.plot(
            shown, np.clip(values[shown], low, high), ls="", mew=0, clip_on=False, in_layout=False, label=name, **style
        )
    axes.set(yscale="log", ylim=(low, high))
    axes.set_ylabel(title, fontsize=9, color=INK)
    axes.minorticks_off()
    axes.tick_params(labelsize=8, length=0, colors=MUTED)
    axes.spines[:].set_visible(False)
    axes.grid(axis="y", color=GRID, linewidth=0.6)


def _ends(values: Any, default: float) -> tuple[float, float]:
    finite = values[np.isfinite(values) & (values > 0)]
    return (finite.min(), finite.max()) if finite.size else (default, default)


def trace_figure(rows: Rows, faults: Sequence[int], title: str) -> Figure:
    """float16's end is always drawn, so that a float32 trace shows whether the model would fit it."""
    figure = titled((10, 4.6), title)
    above, below = figure.subplots(2, sharex=True)
    main = FORMATS[Counter(row["dtype"] for row in rows).most_common(1)[0][0]]
    is_main, is_fault = np.array([row["dtype"] == main.name for row in rows]), np.isin(range(len(rows)), faults)
    kinds = {"an op in another dtype": ~is_main, f"an op in {main}": is_main, "an op that goes wrong": is_fault}

    peaks = np.array([row["peak"] * FORMATS[row["dtype"]].max for row in rows])
    least, most = _ends(peaks[is_main | is_fault], 1)
    top = min(max(most, FLOAT16.max) * 8, 1e300)
    _draw(above, peaks, kinds, max(least, min(most, FLOAT16.max) / 10**_DECADES) / 2, top, "Largest value")
    for one in (one for one in dict.fromkeys([main, FLOAT16]) if one.max < top):
        _level(above, one.max, f"{one} ends", _FAULT)

    drifts = np.array([row["drift"] or math.nan for row in rows])
    most = max(_ends(drifts, 0)[1], 4 * main.unit_roundoff)
    _draw(below, drifts, kinds, main.unit_roundoff / 30, 4 * most, "Drift from float64")
    _level(below, main.unit_roundoff, f"one {main}\nrounding", MUTED)
    keys = [line for line, cells in zip(above.lines, kinds.values(), strict=False) if cells.any()]
    above.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, fontsize=8, frameon=False)

    blocks = _blocks(rows)
    for axes in (above, below):
        for _, start, end in blocks[1::2]:
            axes.axvspan(start - 0.5, end - 0.5, color=GRID, alpha=0.35, linewidth=0, zorder=0)
    named = [block for block in blocks if block[0] and block[2] - block[1] >= len(rows) / 80]
    named = named[:: math.ceil(len(named) / _MOST_LABELS) or 1]
    style = {"rotation": 30, "ha": "right", "rotation_mode": "anchor", "parse_math": False}
    below.set_xticks([(start + end - 1) / 2 for _, start, end in named], [name[-24:] for name, *_ in named], **style)
    below.set_xlim(-0.5, len(rows) - 0.5)
    return figure
