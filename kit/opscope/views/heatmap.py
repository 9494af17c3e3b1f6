"""The heatmap as the page draws it: colour levels, marks and values in binary buffers."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..devices import Plan
from ..errors import OpscopeError, unknown_name
from ..judging.reference import Reference, reference_of
from ..runner.figures.plane import Plane, Raster, long_axes
from ..runner.figures.scale import Scale
from ..runner.figures.surface import VIEWS, Surface, shared_scale
from ..runner.result import Result
from ..tensors import Array
from .graph import graph_view

# Flags in a cell's byte of marks, above the three bits of its mark.
_EDGE_LEFT, _EDGE_TOP, _FOUND = 8, 16, 32
_NO_OVERLAYS = {"hasWorkgroups": False, "highlights": False}
_ZOOMED = (24, 40)
_NUDGE = 2.0**-30
_TRIES = 4


@dataclass(frozen=True, kw_only=True)
class Display:
    """How a result is shown. `output` counts inputs in the input view, and None means the worst.

    With `in_pinned`, the selected cell is one of the pinned result.
    """

    view: str = "ratio"
    output: int | None = None
    axes: Sequence[int] = ()
    slices: Mapping[Any, int] = field(default_factory=dict)
    window: Sequence[int] | None = None
    cell: int | None = None
    in_pinned: bool = False
    finding: int | None = None
    workgroups: bool = False
    tab: str = "why"
    node: str | None = None
    room: Sequence[int] = (300, 520)

    @property
    def cuts(self) -> dict[int, int]:
        """The axes that are sliced. JSON turns their numbers into text."""
        return {int(axis): at for axis, at in self.slices.items() if at is not None}


class Canvas:
    """Draws one result, and keeps the maps that the next zoom or click will need again.

    `node` is the label of the expression's node that the result is of.
    """

    def __init__(self, result: Result, node: str | None = None) -> None:
        self.result, self.node = result, node
        self._surface: tuple[object, Surface] | None = None
        self._plane: tuple[object, Plane] | None = None
        self._of_node: Canvas | None = None
        # The open tab's contents, and the display that they are for.
        self.panel: tuple[object, dict[str, Any]] | None = None
        # For the Cell tab, by output and cell.
        self.follows: dict[object, list[dict[str, Any]]] = {}

    @cached_property
    def graph(self) -> dict[str, Any]:
        return graph_view(self.result)

    def at(self, display: Display) -> "Canvas":
        """The selected node's canvas, where the result has that node; else this one."""
        trace = self.result.trace if display.node is not None else None
        if not (node := next((one for one in trace.nodes if one.step.label == display.node), None) if trace else None):
            return self
        if not self._of_node or self._of_node.node != display.node:
            self._of_node = Canvas(Result({0: node.comparison}, None), display.node)
        return self._of_node

    def output(self, display: Display) -> int:
        comparisons = self.result.comparisons
        if display.output in comparisons and display.view != "input":
            return display.output
        failing = [index for index, comparison in comparisons.items() if comparison.summary.failures]
        # Findings take time, so the picture waits for them only where nothing else tells the outputs apart.
        if len(comparisons) > 1 and (display.finding is not None or not failing) and not self.result.passed:
            failing[:0] = [one.output for one in self.result.causes[display.finding :] if one.output in comparisons]
        return next(iter(failing or comparisons))

    def cell(self, display: Display) -> int | None:
        """The selected cell, which is the worst until one is chosen."""
        comparison = self.result.comparisons[self.output(display)]
        chosen = display.cell is not None and 0 <= display.cell < comparison.output.size
        return display.cell if chosen else comparison.summary.worst

    def surface(self, display: Display) -> Surface:
        if display.view not in VIEWS:
            raise OpscopeError(unknown_name("view", display.view, VIEWS), field="view")
        key = display.view, display.output
        if not self._surface or self._surface[0] != key:
            index, run, view, array = self.output(display), self.result.run, display.view, None
            if run is None and view in ("input", "condition"):
                view = "ratio"
            elif run and view == "input":
                array = run.call.inputs[min(display.output or 0, len(run.call.inputs) - 1)].array
            elif run and view == "condition":
                array = _condition_numbers(reference_of(run.call), index)
            self._surface = key, Surface(view, self.result.comparisons[index], array)
        return self._surface[1]

    def plane(self, display: Display) -> Plane:
        key = display.view, display.output, tuple(display.axes), display.cuts
        if not self._plane or self._plane[0] != key:
            self._plane = key, Plane.of(self.surface(display).scores, display.axes, display.cuts)
        return self._plane[1]

    def around_worst(self, display: Display) -> dict[str, Any]:
        """The changes to the display that bring the verdict's worst error into view.

        From there they lead to the cell that is furthest over its tolerance, where that is another.
        """
        comparisons = self.result.comparisons
        index = max(comparisons, key=lambda index: comparisons[index].summary.max_ulp)
        worst = comparisons[index].summary.worst_by_ulp
        if self.result.failures and (index, worst) == (self.output(display), display.cell):
            index = max(comparisons, key=lambda index: comparisons[index].summary.max_ratio)
            worst = comparisons[index].summary.worst
        if worst is None:
            return {}
        comparison, changes = comparisons[index], dict[str, Any]()
        if index != self.output(display):
            changes = {"output": index, "axes": [], "slices": {}}
            display = replace(display, **changes)
        plane, position = self.plane(display), np.unravel_index(worst, comparison.output.shape)
        corner = [
            max(0, min(at - span // 2, size - span))
            for at, span, size in zip(plane.locate(worst), _ZOOMED, plane.scores.shape, strict=True)
        ]
        slices = {
            axis: int(position[int(axis)])
            for axis, at in display.slices.items()
            if at is not None and int(axis) < len(position)
        }
        window = [*corner, corner[0] + _ZOOMED[0], corner[1] + _ZOOMED[1]]
        return changes | {"cell": worst, "slices": slices, "window": window}

    def draw(self, display: Display, scale: Scale, window: Sequence[int] | None) -> dict[str, Any]:
        surface, plane = self.surface(display), self.plane(display)
        shape = plane.tensor_shape
        frame: dict[str, Any] = {"title": self.result.title, "shape": shape}
        if not plane.scores.size:
            return frame | {"empty": True}
        raster = plane.raster([max(side, 16) for side in display.room], window)
        painted, of_output = surface.paint(raster.cells, scale), surface.view != "input"
        overlays = self._overlay(painted.marks, raster, display) if of_output else _NO_OVERLAYS
        cell = self.cell(display)
        with np.errstate(over="ignore"):
            narrow = surface.view in ("ratio", "ulp")
            values = painted.values.astype("<f4" if narrow else "<f8")
        return frame | {
            "plane": plane.scores.shape,
            "axes": plane.axes,
            "longAxes": long_axes(shape),
            "wraps": plane.wraps,
            "window": raster.window,
            "step": raster.step,
            "size": raster.cells.shape,
            "levels": painted.levels.tobytes(),
            "marks": painted.marks.tobytes(),
            "values": values.tobytes(),
            "cells": raster.cells.astype("<i4", copy=False).tobytes(),
            "selected": plane.locate(cell) if cell is not None and of_output else None,
            "selectable": of_output,
            **overlays,
        }

    def _overlay(self, marks: Array, raster: Raster, display: Display) -> dict[str, bool]:
        """Flags in `marks` the edges of workgroups and the cells of a finding. Returns which of the two there are."""
        program, index = self.result.run.program if self.result.run else None, self.output(display)
        ownership = program.ownership if isinstance(program, Plan) and not index else None
        if ownership and display.workgroups:
            owner = ownership.workgroup(self.plane(display).corners(raster, display.cuts))
            marks[:, 1:][owner[:, 1:] != owner[:, :-1]] |= _EDGE_LEFT
            marks[1:][owner[1:] != owner[:-1]] |= _EDGE_TOP
        findings = self.result.causes if display.finding is not None else []
        for finding in findings[display.finding : (display.finding or 0) + 1]:
            if finding.output == index:
                marks[finding.where.reshape(-1)[np.maximum(raster.cells, 0)]] |= _FOUND
        return {"hasWorkgroups": ownership is not None, "highlights": bool(findings)}


def picture(canvases: Sequence[Canvas], captions: Sequence[str], display: Display) -> dict[str, Any]:
    """The heatmaps of the pinned result, if any, and the current one, on one scale."""
    surfaces = [canvas.surface(display) for canvas in canvases]
    scale, current = shared_scale(surfaces), canvases[-1]
    run, view = current.result.run, surfaces[-1].view
    if view == "input" and run:
        tensors = dict(enumerate(run.call.names))
        shown = min(display.output or 0, len(tensors) - 1)
    else:
        tensors = {i: run.call.op.output_name(i) if run else "actual" for i in current.result.comparisons}
        shown = current.output(display)
    # The cell and the window hold for each map of the selected one's shape.
    shape, maps = (canvases[0] if display.in_pinned else current).plane(display).tensor_shape, []
    for canvas, caption in zip(canvases, captions, strict=True):
        is_alike = canvas.plane(display).tensor_shape == shape
        drawn = canvas.draw(display, scale, display.window if is_alike else None)
        maps.append(drawn | {"caption": " · ".join(filter(None, [canvas.node, caption]))})
        if not is_alike:
            maps[-1]["selected"] = None
    return {
        "maps": maps,
        "asked": {"cell": display.cell, "window": display.window},
        "legend": {"ramps": [asdict(ramp) for ramp in scale.ramps], "broken": scale.broken, "unit": VIEWS[view][1]},
        "tensors": list(tensors.items()),
        "tensor": shown,
        "node": current.node and {"label": current.node, "figures": current.result.summary},
    }


def _condition_numbers(reference: Reference, index: int) -> Array:
    """How much each output magnifies a relative change of the inputs.

    Exact for sums, as `sum(|terms|) / |sum|`; elsewhere the largest effect of a few small nudges.
    """
    values = reference.values[index].astype(np.float64)
    with np.errstate(all="ignore"):
        if index == 0 and reference.magnitude is not None:
            effect = reference.magnitude.astype(np.float64)
        else:
            random, inputs, effect = np.random.default_rng(0), reference.call.widened(), np.zeros(values.shape)
            for _ in range(_TRIES):
                nudged = [
                    x * (1 + _NUDGE * random.choice([-1, 1], x.shape)) if x.dtype.kind == "f" else x for x in inputs
                ]
                effect = np.maximum(effect, np.abs(reference.evaluate(nudged)[index] - values) / _NUDGE)
        return np.where(effect == 0, 0.0, effect / np.abs(values))
