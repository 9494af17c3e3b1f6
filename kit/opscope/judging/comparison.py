"""One output against its reference, element by element."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from .. import progress
from ..caching import cached_property
from ..ops.accuracy import UNBOUNDED
from ..tensors import Array, Format, Tolerance, convert, format_of, same_value, widen
from ..tensors.tolerance import Allowance
from . import screen
from .noise import InUlp, Noise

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
    tolerance: Tolerance | Allowance | InUlp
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
        if callable(self.tolerance):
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
        return _merged(self._unscreened() if self._can_be_screened else self._each_chunk(attrgetter("summary")))

    @cached_property
    def ratios(self) -> Array:
        """Error ÷ tolerance at every element, as float32. A failing cell does not round down to 1."""

        def kept_over_one(cells: Cells) -> Array:
            return np.maximum(cells.ratio, cells.fails * (1 + 2.0**-23)) if cells.summary.failures else cells.ratio

        return self._drawn(kept_over_one, np.float32)

    @cached_property
    def ulps(self) -> Array:
        """The error in ULP at every element."""
        return self._drawn(lambda cells: cells.ulp, np.float64)

    def _drawn(self, measure: Callable[["Cells"], Array], dtype: Any) -> Array:
        """As `map`, but the same pass finds the summary and the failing cells."""
        values, failing = np.empty(self.output.shape, dtype), np.zeros(self.output.shape, bool)

        def keep(cells: Cells) -> Summary:
            values.reshape(-1)[cells.selection] = measure(cells)
            if cells.summary.failures:
                failing.reshape(-1)[cells.selection] = cells.fails
            return cells.summary

        vars(self).update(summary=_merged(self._each_chunk(keep)), failing=failing)
        return values

    def _each_chunk(self, summarise: Callable[["Cells"], Summary]) -> list[Summary]:
        return progress.over_chunks("Comparing", self.output.size, lambda chunk: summarise(self.cells(chunk)))

    @property
    def _can_be_screened(self) -> bool:
        """Whether these are two bare float32 or float64 arrays."""
        is_bare = self.stored is self.reference and self.residual is None and type(self.tolerance) is Tolerance
        return is_bare and self.output.dtype in screen.DTYPES and self.reference.dtype in screen.DTYPES

    def _unscreened(self) -> list[Summary]:
        """Of the chunks that a cheap screen cannot prove to be no worse than earlier ones."""
        assert isinstance(self.tolerance, Tolerance)
        parts, ulp, ratio = list[Summary](), 0.0, 0.0
        with np.errstate(all="ignore"):
            for chunk in progress.chunks("Comparing", self.output.size, _CHUNK):
                arrays = self.flat["output"][chunk], self.flat["stored"][chunk]
                # After a chunk that failed, the next is likely to fail too, and a screen would be wasted.
                if not parts or parts[-1].failures or not screen.is_within(*arrays, self.tolerance, ulp, min(ratio, 1)):
                    parts.append(self.cells(chunk).summary)
                    ulp, ratio = max(ulp, parts[-1].max_ulp), max(ratio, parts[-1].max_ratio)
        return parts


def _merged(parts: list[Summary]) -> Summary:
    """Of equal errors, the first is the worst. Where one measure is 0 everywhere, the other names the cell."""
    by_ulp, by_ratio = max(parts, key=attrgetter("max_ulp")), max(parts, key=attrgetter("max_ratio"))
    worst = by_ratio.worst if by_ratio.max_ratio else by_ulp.worst_by_ulp
    worst_by_ulp = by_ulp.worst_by_ulp if by_ulp.max_ulp else worst
    return Summary(sum(part.failures for part in parts), by_ulp.max_ulp, by_ratio.max_ratio, worst, worst_by_ulp)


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
        if isinstance(stated, InUlp):
            return stated.most * self.spacing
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

    @cached_property
    def summary(self) -> Summary:
        """For a slice of cells."""
        if not self.output.size:
            return Summary(0, 0.0, 0.0, None, None)
        assert isinstance(self.selection, slice)
        by_ulp, by_ratio, start = int(self.ulp.argmax()), int(self.ratio.argmax()), self.selection.start
        failures = int(np.count_nonzero(self.fails)) if self.ratio[by_ratio] > 1 else 0
        return Summary(failures, float(self.ulp[by_ulp]), float(self.ratio[by_ratio]), start + by_ratio, start + by_ulp)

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
