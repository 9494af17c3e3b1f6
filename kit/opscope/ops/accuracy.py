"""What an op's accuracy is stated with: a limit in ULP, the sizes that its noise follows, and exact sums.

The sums and products are for references, and are right even where float64 itself cancels or overflows.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..tensors import Array, Format

# A limit of this size says that a specification promises nothing: even NaN is within it.
UNBOUNDED = sys.float_info.max
# A float64 sum is kept unless its terms are this many times larger than it.
CANCELLATION = 2.0**16


@dataclass(frozen=True)
class ErrorModel:
    """The formats that a route rounds in. With `flushes`, results under the smallest normal number are lost whole."""

    output: Format
    working: Format
    flushes: bool = False

    @property
    def u(self) -> float:
        return self.working.unit_roundoff

    @property
    def tiny(self) -> float:
        """The most that one operation loses to underflow."""
        return self.working.min_normal if self.flushes else self.working.min_subnormal

    def gamma(self, roundings: float) -> float:
        """The relative error of that many roundings in a row."""
        return roundings * self.u / (1 - min(roundings * self.u, 0.5))

    def ulps(self, reference: Array, count: Any, narrow: float = 1) -> Array:
        """The arithmetic's share of `count` ULP, or of `narrow` ULP of an output that is narrower than float32."""
        own = (count - 0.5) * self.working.spacing(reference)
        # In 8 bits or fewer, the neighbouring value is a different answer.
        if self.output is self.working or self.output.bits <= 8:
            return own
        return np.asarray(np.maximum(own, (narrow - 0.5) * self.output.spacing(reference)))

    def allowance(self, reference: Array, arithmetic: Any) -> Array:
        """The whole tolerance: the arithmetic's error, and the final rounding to the output format."""
        # An error that overflowed beside an infinite input must not excuse everything.
        error = np.where(np.isfinite(arithmetic), arithmetic, 0.0)
        # A narrow output may round in the next binade, where the spacing is twice as wide.
        rounded = reference if self.output is self.working else np.abs(reference) + np.maximum(error, 0)
        return np.asarray(np.minimum(error + 0.5 * self.output.spacing(rounded), UNBOUNDED))


@dataclass(frozen=True)
class Spread:
    """How far each output moves when values on the way to it are off by a relative 1, as a root sum of squares.

    `steps` is for the values that a kernel may round to its dtype. `sums` is for the terms and the total of its long
    sums, which have `terms` terms. `underflow` is the factor by which an absolute error of one term reaches the output,
    and no rounding can move the output by more than `most`.
    """

    steps: Any
    sums: Any
    terms: Any = 1
    underflow: Any = 0.0
    most: Any = np.inf

    def map(self, arrange: Callable[[Array], Array]) -> "Spread":
        """With each of its arrays rearranged."""
        return Spread(*(arrange(part) if np.ndim(part) else part for part in vars(self).values()))


def size_of_terms(add: Callable[..., Array], operands: Sequence[Array]) -> Array:
    """The root sum of squares of the terms that `add` sums. Each term is a product of the operands' elements."""
    size = np.sqrt(add(*map(np.square, operands)))
    if size.size and not 1e-140 < size.min() <= size.max() < 1e140:
        # Where float64's own squares leave its range, the sum of magnitudes stands in.
        magnitude = np.minimum(add(*map(np.abs, operands)), np.finfo(float).max)
        size = np.where((size > 1e-140) & (size < 1e140), size, magnitude)
    return np.asarray(size)


def hypot(a: Any, b: Any) -> Array:
    """As np.hypot, which is several times slower and so is kept for values whose squares leave the range."""
    root = np.asarray(np.square(a, dtype=float) + np.square(b, dtype=float))
    np.sqrt(root, out=root)
    if root.size and not 1e-140 < root.min() <= root.max() < 1e140:
        np.hypot(a, b, out=root, where=~((root > 1e-140) & (root < 1e140)))
    return root


def total(rows: Array) -> Array:
    """The sum along the last axis."""
    rows = np.ascontiguousarray(rows)  # NumPy sums pairwise only along a contiguous axis.
    sums = np.asarray(rows.sum(-1))
    if rows.dtype != np.float64 or rows.shape[-1] < 3:
        return sums
    size = np.abs(rows).sum(-1)
    cancels = (size > CANCELLATION * np.abs(sums)) & (size < 1e290)
    if cancels.any():
        sums[cancels] = exact_sum(rows[cancels])
    return sums


def running_total(rows: Array) -> Array:
    """Every partial sum along the last axis."""
    sums = rows.cumsum(-1)
    if rows.dtype == np.float64:
        size = np.abs(rows).cumsum(-1)
        cancels = (size > CANCELLATION * np.abs(sums)).any(-1) & (size[..., -1] < 1e290)
        sums[cancels] = exact_sum(rows[cancels], np.cumsum)
    return sums


def exact_sum(rows: Array, add: Any = np.sum) -> Array:
    """Finite rows summed without error, by peeling off the bits that add exactly (Rump, 2008).

    `add` is `np.sum` or `np.cumsum`.
    """
    headroom = (rows.shape[-1] + 1).bit_length()
    high = low = add(np.zeros_like(rows), axis=-1)
    while rows.any():
        pivot = np.ldexp(1.0, np.frexp(np.abs(rows).max(-1, keepdims=True))[1] + headroom)
        leading = (pivot + rows) - pivot
        rows, part = rows - leading, add(leading, axis=-1)
        summed = high + part
        shifted = summed - high
        high, low = summed, low + ((high - (summed - shifted)) + (part - shifted))
    return high + low


def product(rows: Array) -> Array:
    """The product along the last axis, with the exponents kept apart so that none is lost on the way."""
    if rows.dtype != np.float64:
        return np.asarray(rows.prod(-1))
    mantissas, exponents = np.frexp(rows)
    result, exponent = np.ones(rows.shape[:-1]), exponents.sum(-1, dtype=np.int64)
    for start in range(0, rows.shape[-1], 512):
        result, carried = np.frexp(result * mantissas[..., start : start + 512].prod(-1))
        exponent = exponent + carried
    return np.ldexp(result, np.clip(exponent, -9999, 9999).astype(np.int32))


def as_float(values: Any) -> Array:
    """float64, also from wide scalars, for the tests that NumPy has only for floats."""
    return np.asarray(values).astype(np.float64, copy=False)


def finite_magnitudes(values: Array) -> Array:
    """`|x|`, with 0 for NaN and the infinities."""
    return np.where(np.isfinite(values), np.abs(values), 0)


def rms(values: Array) -> float:
    return math.sqrt(np.mean(np.square(values))) if values.size else 0.0


def finite_peak(rows: Array) -> Array:
    """The maximum of each row, or 0 where it is not finite: the shift that keeps `exp` in range."""
    peak = as_float(rows).max(-1, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0.0)


def truncated_quotient(a: Any, b: Any) -> Array:
    """Integer division toward zero, as in C. Division by 0 gives 0."""
    divisor = np.where(b == 0, 1, b)
    floor = a // divisor
    return np.where(b == 0, 0, floor + ((floor * divisor != a) & ((a < 0) != (divisor < 0))))
