"""One view of a result, such as its error in ULP, ready to be coloured at any of its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..accuracy import Cells, Comparison
from ..formats import Array, widen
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
    "ratio": lambda cells: cells.ratio,
    "ulp": lambda cells: cells.ulp,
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
    unwritten: Callable[[Array], Array] | None = None

    def _values(self, cells: Cells, selection: slice | Array) -> Array:
        values = _MEASURES[self.view](cells) if self.array is None else widen(self._flat_array[selection])
        return values.astype(np.float64, copy=False)

    @cached_property
    def _flat_array(self) -> Array:
        assert self.array is not None
        return self.array.reshape(-1)

    @cached_property
    def scores(self) -> Array:
        """Integers that rank the cells: failing ones first, then by size, with NaN the largest."""
        if self.view == "ratio":
            ratio = self.comparison.ratios
            return ratio.view(np.uint32) | (ratio > 1) * _FAILS
        with np.errstate(all="ignore"):
            size = np.abs(self._whole).astype(np.float32).view(np.uint32)
        return np.asarray(size if self.view == "input" else size | (self.comparison.ratios > 1) * _FAILS)

    @cached_property
    def _whole(self) -> Array:
        if self.view == "ratio":
            return self.comparison.ratios
        return (
            self.comparison.map(_MEASURES[self.view])
            if self.array is None
            else widen(self.array).astype(np.float64, copy=False)
        )

    def extent(self, failing: bool | None = None) -> tuple[float, float] | None:
        """The least and greatest finite value: of all cells, or of the failing or passing ones."""
        chosen = np.isfinite(self._whole)
        if failing is not None:
            chosen &= (self.comparison.ratios > 1) == failing
        values = self._whole[chosen]
        return (float(values.min()), float(values.max())) if values.size else None

    def paint(self, positions: Array, scale: Scale) -> Painted:
        flat = np.maximum(positions.reshape(-1), 0)
        cells = self.comparison.cells(flat[:0] if self.view == "input" else flat)
        values = self._values(cells, flat)
        fails = np.zeros(flat.size, bool) if self.view == "input" else self.comparison.ratios.reshape(-1)[flat] > 1
        levels = scale.levels(values, fails)
        marks = (
            _special_marks(values) if self.view in ("input", "reference") else self._output_marks(cells, flat, fails)
        )
        padding = positions.reshape(-1) < 0
        levels[padding], marks[padding] = PADDING, 0
        return Painted(values, levels.reshape(positions.shape), marks.reshape(positions.shape))

    def _output_marks(self, cells: Cells, flat: Array, fails: Array) -> Array:
        marks = _special_marks(cells.output)
        if cells.format.is_float and (zero := np.flatnonzero(cells.output == 0)).size:
            right = cells.reference[zero]
            marks[
                zero[
                    (right == 0)
                    & cells.format.has_negative_zero
                    & (np.signbit(right) != np.signbit(cells.output[zero]))
                ]
            ] = 6
            marks[zero[fails[zero] & (right != 0) & (np.abs(right) < cells.format.min_normal)]] = 4
        if self.unwritten and fails.any():
            marks[fails & self.unwritten(self.comparison.flat["output"][flat])] = 5
        return marks


def _special_marks(values: Array) -> Array:
    marks = np.zeros(values.size, np.uint8)
    if (special := np.flatnonzero(~np.isfinite(values))).size:
        marks[special] = np.where(np.isnan(values[special]), 1, np.where(values[special] > 0, 2, 3))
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
