"""One output against its reference, element by element."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import progress
from ..ops.accuracy import UNBOUNDED
from ..tensors import Array, Format, Tolerance, convert, format_of, same_value, widen
from ..tensors.tolerance import Allowance
from . import screen
from .noise import Noise

# Small enough that the float64 temporaries stay in cache.
_CHUNK = 1 << 15


@dataclass(frozen=True)
class Summary:
    failures: int
    max_ulp: float
    max_ratio: float
    worst: int | None
    worst_by_ulp: int | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """`tolerance` is stated (against `expected`), or an allowance for each element of the reference.

    `residual` is what a reference wider than float64 has beyond `reference`. Maps are computed on
    demand and in chunks, so a verdict needs no memory beyond the arrays themselves.
    """

    output: Array
    reference: Array
    tolerance: Tolerance | Allowance
    stored: Array | None = None
    residual: Array | None = None
    # The output's rounding noise, which two bare arrays lack, and whether the tolerance is the default one.
    noise: Noise | None = None
    is_default: bool = False

    @cached_property
    def format(self) -> Format:
        return format_of(self.output)

    @cached_property
    def flat(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in ("output", "reference", "stored", "residual")}
        if not isinstance(self.tolerance, Tolerance):
            arrays["allowance"] = np.broadcast_to(self.tolerance(), self.output.shape)
        return {name: array.reshape(-1) for name, array in arrays.items() if array is not None}

    def cells(self, selection: slice | Array) -> "Cells":
        """The measures at some flat positions."""
        return Cells(self, selection)

    @cached_property
    def failing(self) -> Array:
        return self.map(lambda cells: cells.fails, bool) if self.summary.failures else np.zeros(self.output.shape, bool)

    def map(self, measure: Callable[["Cells"], Array], dtype: Any = np.float64) -> Array:
        """One measure at every element, in the output's shape."""
        values = np.empty(self.output.size, dtype)
        with np.errstate(all="ignore"):
            for chunk in progress.chunks("Comparing", values.size, _CHUNK):
                values[chunk] = measure(self.cells(chunk))
        return values.reshape(self.output.shape)

    @cached_property
    def summary(self) -> Summary:
        return self._sweep()

    @cached_property
    def ratios(self) -> Array:
        """Error ÷ tolerance at every element, as float32. The same pass makes the summary."""
        ratios = np.empty(self.output.shape, np.float32)
        vars(self)["summary"] = self._sweep(ratios.reshape(-1))
        return ratios

    @cached_property
    def ulps(self) -> Array:
        """The error in ULP at every element. The same pass makes the ratios and the summary."""
        ulps, ratios = np.empty(self.output.shape), np.empty(self.output.shape, np.float32)
        vars(self).update(summary=self._sweep(ratios.reshape(-1), ulps.reshape(-1)), ratios=ratios)
        return ulps

    def _sweep(self, ratios: Array | None = None, ulps: Array | None = None) -> Summary:
        if not self.output.size:
            return Summary(0, 0.0, 0.0, None, None)
        failures, max_ulp, max_ratio, worst, worst_by_ulp = 0, 0.0, 0.0, 0, 0
        ratio = np.inf
        with np.errstate(all="ignore"):
            for chunk in progress.chunks("Comparing", self.output.size, _CHUNK):
                # After a chunk that failed, the next is likely to fail too, and a screen would be wasted.
                if ratios is None and ratio <= 1 and self._is_within(chunk, max_ulp, min(max_ratio, 1)):
                    continue
                cells = self.cells(chunk)
                if cells.ulp[at := int(cells.ulp.argmax())] > max_ulp:
                    max_ulp, worst_by_ulp = float(cells.ulp[at]), chunk.start + at
                if (ratio := cells.ratio[at := int(cells.ratio.argmax())]) > max_ratio:
                    max_ratio, worst = float(ratio), chunk.start + at
                failures += int(np.count_nonzero(cells.fails)) if ratio > 1 else 0
                if ulps is not None:
                    ulps[chunk] = cells.ulp
                if ratios is not None:
                    # A failing cell must not round down to 1.
                    ratios[chunk] = (
                        np.where(cells.fails, np.maximum(cells.ratio, 1 + 2.0**-23), cells.ratio)
                        if ratio > 1
                        else cells.ratio
                    )
        return Summary(
            failures, max_ulp, max_ratio, worst if max_ratio else worst_by_ulp, worst_by_ulp if max_ulp else worst
        )

    def _is_within(self, chunk: slice, ulp: float, ratio: float) -> bool:
        """Whether a cheap screen proves that no cell exceeds these. It covers two bare float32 or float64 arrays."""
        if self.stored is not self.reference or self.residual is not None or type(self.tolerance) is not Tolerance:
            return False
        if self.output.dtype not in screen.DTYPES or self.reference.dtype not in screen.DTYPES:
            return False
        return screen.is_within(self.flat["output"][chunk], self.flat["stored"][chunk], self.tolerance, ulp, ratio)


def _measure(compute: Callable[["Cells"], Array]) -> "cached_property[Array]":
    return cached_property(np.errstate(all="ignore")(compute))


class Cells:
    """The measures of some elements of a comparison, as flat float64 arrays that are never NaN."""

    def __init__(self, comparison: Comparison, selection: slice | Array) -> None:
        self._arrays = {name: array[selection] for name, array in comparison.flat.items()}
        self.selection, self._tolerance = selection, comparison.tolerance
        self.format = comparison.format
        self.output = widen(self._arrays["output"])
        self.reference = widen(self._arrays["reference"])

    @property
    def positions(self) -> Array:
        """The flat positions."""
        chosen = self.selection
        return np.arange(self.output.size) + (chosen.start or 0) if isinstance(chosen, slice) else chosen

    @_measure
    def expected(self) -> Array:
        """What a stated tolerance is measured from: the stored output, or the rounded reference."""
        stored = self._arrays.get("stored")
        return widen(convert(self.reference, self.format) if stored is None else stored)

    @_measure
    def signed(self) -> Array:
        """Output minus the unrounded reference."""
        return self.difference(self.reference, self._arrays.get("residual"))

    @_measure
    def error(self) -> Array:
        return np.abs(self.signed)

    @_measure
    def spacing(self) -> Array:
        return self.format.spacing(self.reference)

    @_measure
    def excess(self) -> Array:
        """The signed error, less what the last rounding accounts for."""
        return np.asarray(np.copysign(np.maximum(self.error - self.spacing / 2, 0), self.signed))

    @_measure
    def ulp(self) -> Array:
        return self.error / self.spacing

    @_measure
    def relative(self) -> Array:
        size = np.nan_to_num(np.abs(self.reference.astype(np.float64)), nan=1.0)
        return np.where(self.error == 0, 0.0, self.error / size)

    @_measure
    def allowed(self) -> Array:
        stated = self._tolerance
        if not isinstance(stated, Tolerance):
            return self._arrays["allowance"]
        return stated.allowed(self.output, self.expected, self.format)

    @_measure
    def miss(self) -> Array:
        """The distance that the tolerance limits."""
        if isinstance(self._tolerance, Tolerance) or "stored" in self._arrays:
            return np.abs(self.difference(self.expected))
        if self.error.max(initial=0) < np.inf:
            return self.error
        # An output may overflow where the reference is within its allowance of doing so.
        edge = widen(convert(self.reference + np.copysign(self.allowed, self.reference), self.format))
        excused = same_value(self.output, edge) | (self.allowed >= UNBOUNDED)
        return np.where(np.isinf(self.error) & excused, self.allowed, self.error)

    @_measure
    def ratio(self) -> Array:
        """Error ÷ tolerance: over 1 fails."""
        return np.asarray(np.fmax(self.miss / self.allowed, 0.0))

    @_measure
    def fails(self) -> Array:
        return self.ratio > 1

    @np.errstate(all="ignore")
    def difference(self, target: Array, residual: Array | None = None) -> Array:
        """Output minus `target`: 0 where special values match, and infinite where they do not."""
        if "f" not in (self.output.dtype.kind, target.dtype.kind):
            return _integer_difference(self.output, target)
        difference = np.subtract(self.output, target, dtype=np.float64)
        if residual is not None:
            difference -= residual
        in_range = not self.format.is_float or np.abs(target).max(initial=0) <= self.format.max
        if in_range and np.isfinite(difference).all():
            return difference
        special = ~np.isfinite(difference) | (np.abs(target) > self.format.max)
        # Past the range, the right answer is whatever the format overflows to.
        right = widen(convert(target, self.format)) if self.format.is_float else target
        matches = special & same_value(self.output, right)
        matches &= ~(np.isfinite(difference) & (np.abs(difference) <= self.format.spacing(target) / 2))
        return np.where(matches, 0.0, np.where(np.isnan(difference), np.inf, difference))


def _integer_difference(a: Array, b: Array) -> Array:
    """Subtracts as integers, because values past 2**53 do not survive float64."""
    if a.dtype != b.dtype:
        return np.asarray(a.astype(object) - b.astype(object), np.float64)
    magnitude = np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)
    return np.where(a < b, -1.0, 1.0) * magnitude
