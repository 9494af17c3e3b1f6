"""One view of a result, such as its error in ULP, ready to be coloured at any of its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...devices.device import unwritten_cells
from ...judging.comparison import Cells, Comparison
from ...tensors import Array, widen
from .palette import ABOVE, BELOW, FLUSHED, NAN, OTHER_ZERO, UNWRITTEN
from .scale import PADDING, Scale, condition_scale, error_scale, signed_scale, value_scale

# Each view's label, and the unit of its legend.
VIEWS = {
    "ratio": ("Error ÷ tolerance", "× tolerance"),
    "ulp": ("Error in ULP", "ULP"),
    "absolute": ("Absolute error", "|error|"),
    "relative": ("Relative error", "|error| ÷ |reference|"),
    "signed": ("Signed error", "output − reference"),
    "output": ("Output", "value"),
    "reference": ("Reference", "value"),
    "input": ("Input", "value"),
    "condition": ("Condition number", "condition"),
}
_MEASURES: dict[str, Callable[[Cells], Array]] = {
    "absolute": lambda cells: cells.error,
    "relative": lambda cells: cells.relative,
    "signed": lambda cells: cells.signed,
    "output": lambda cells: cells.output,
    "reference": lambda cells: cells.reference,
}
_ERRORS = ("ratio", "ulp", "absolute", "relative")
_FAILS = np.uint32(1 << 31)


@dataclass(frozen=True, eq=False)
class Painted:
    values: Array
    levels: Array
    marks: Array


@dataclass(frozen=True, eq=False)
class Surface:
    """`array` holds the values of a view that the comparison lacks: an input, or the condition."""

    view: str
    comparison: Comparison
    array: Array | None = None

    @cached_property
    def scores(self) -> Array:
        """Integers that rank the cells: failing ones first, then by size, with NaN the largest."""
        with np.errstate(all="ignore"):
            scores = self._whole.astype(np.float32).view(np.uint32)
        scores &= ~_FAILS
        if self.view != "input" and self.comparison.summary.failures:
            scores |= self.comparison.failing * _FAILS
        return scores

    @cached_property
    def _whole(self) -> Array:
        if self.view in ("ratio", "ulp"):
            return self.comparison.ratios if self.view == "ratio" else self.comparison.ulps
        return (
            self.comparison.map(_MEASURES[self.view])
            if self.array is None
            else widen(self.array).astype(np.float64, copy=False)
        )

    def extent(self, failing: bool | None = None) -> tuple[float, float] | None:
        """The least and greatest finite value: of all cells, or of the failing or passing ones."""
        values = self._whole
        if failing is not None and (failing or self.comparison.summary.failures):
            values = values[self.comparison.failing == failing]
        if values.size and np.isfinite(ends := (float(values.min()), float(values.max()))).all():
            return ends
        values = values[np.isfinite(values)]
        return (float(values.min()), float(values.max())) if values.size else None

    def paint(self, positions: Array, scale: Scale) -> Painted:
        flat = np.maximum(positions.reshape(-1), 0, dtype=np.intp)
        values = self._whole.reshape(-1)[flat]
        has_failures = self.view != "input" and self.comparison.summary.failures
        fails = self.comparison.failing.reshape(-1)[flat] if has_failures else np.zeros(flat.size, bool)
        levels = scale.levels(values, fails)
        marks = _special_marks(values) if self.view in ("input", "reference") else self._output_marks(flat, fails)
        padding = positions.reshape(-1) < 0
        levels[padding], marks[padding] = PADDING, 0
        return Painted(values, levels.reshape(positions.shape), marks.reshape(positions.shape))

    def _output_marks(self, flat: Array, fails: Array) -> Array:
        output, shown = self.comparison.flat["output"][flat], self.comparison.format
        marks = _special_marks(widen(output))
        if shown.is_float and (zero := np.flatnonzero(output == 0)).size:
            cells = self.comparison.cells(flat[zero])
            right = cells.reference
            other_sign = shown.has_negative_zero & (np.signbit(right) != np.signbit(cells.output))
            marks[zero[(right == 0) & other_sign]] = OTHER_ZERO
            marks[zero[fails[zero] & (right != 0) & (np.abs(right) < shown.min_normal)]] = FLUSHED
        if fails.any():
            marks[fails & unwritten_cells(output)] = UNWRITTEN
        return marks


def _special_marks(values: Array) -> Array:
    marks = np.zeros(values.size, np.uint8)
    if (special := np.flatnonzero(~np.isfinite(values))).size:
        marks[special] = np.where(np.isnan(values[special]), NAN, np.where(values[special] > 0, ABOVE, BELOW))
    return marks


def shared_scale(surfaces: Sequence[Surface]) -> Scale:
    """One scale for the same view of several results."""

    def extent(failing: bool | None = None, among: Sequence[Surface] = surfaces) -> tuple[float, float] | None:
        found = [one for surface in among if (one := surface.extent(failing))]
        return (min(low for low, _ in found), max(high for _, high in found)) if found else None

    view = surfaces[0].view
    failed = [surface for surface in surfaces if surface.comparison.summary.failures]
    if view == "ratio":
        return error_scale(1.0, (1.0, max((extent(True, failed) or (0, 0))[1], 10.0)))
    if view in _ERRORS:
        return error_scale((extent(False) or (0, 0))[1], extent(True, failed))
    low, high = extent() or (0.0, 0.0)
    if view == "signed":
        return signed_scale(max(-low, high))
    return condition_scale(high) if view == "condition" else value_scale(low, high)
