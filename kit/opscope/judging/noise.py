"""The default tolerance: the noise that rounding would really make in each cell, times a stated multiple."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import progress
from ..ops.accuracy import ErrorModel, Spread, hypot
from ..tensors import FLOAT32, Array, Format, widen
from ..tensors.tolerance import Allowance
from .reference import Reference

MULTIPLE = 6
# One standard deviation, in unit roundoffs: of the steps in the working format, of a sum for each √term, and of the
# steps in a narrow dtype. An op that is known only by its reference may have more steps than a built-in one.
_WORKING_STEPS, SUM_SHARE, _NARROW_STEPS, _UNKNOWN_NARROW_STEPS = 1.25, 0.3, 0.5, 0.7
# The tolerance stays under this share of the values, so that no output passes without a correct digit.
_MOST_OF_VALUE = 0.25
_CHUNK = 1 << 15

Selection = slice | Array


def flat_cells(values: Any, shape: tuple[int, ...], cells: Selection) -> Any:
    """Some flat cells of `values`, which broadcasts to `shape`."""
    if not np.ndim(values):
        return values
    if values.shape == shape and values.flags.c_contiguous:
        return values.reshape(-1)[cells]
    view = np.broadcast_to(values, shape)
    return _run_of(view, *cells.indices(view.size)[:2]) if isinstance(cells, slice) and view.size else view.flat[cells]


def _run_of(view: Array, start: int, stop: int) -> Array:
    """As view.flat[start:stop], which is many times slower."""
    if start >= stop:
        return np.empty(0, view.dtype)
    inner = view.size // len(view)
    first, last = start // inner, (stop - 1) // inner
    if inner <= stop - start:
        return view[first : last + 1].reshape(-1)[start - first * inner : stop - first * inner]
    parts = ((view[i], start - i * inner, stop - i * inner) for i in range(first, last + 1))
    return np.concatenate([_run_of(part, max(low, 0), min(high, inner)) for part, low, high in parts])


@dataclass(frozen=True)
class InUlp:
    """A tolerance of so many ULP from the unrounded reference, which needs no array."""

    most: float


@dataclass(frozen=True, eq=False)
class Noise:
    """For one output. `depth` is the most additions that a term goes through, where the route is known.

    A depth of 0 says that no addition rounds, and an infinite one asks for the worst case of any order.
    """

    reference: Reference
    index: int = 0
    depth: float | None = None
    flushes: bool = False

    @property
    def output(self) -> Format:
        return self.reference.call.outputs[self.index].format

    @property
    def values(self) -> Array:
        return self.reference.values[self.index]

    @cached_property
    def unit(self) -> Format:
        """The format that a kernel may round each step to."""
        return self.reference.sensitivity.unit if self.reference.op.stepwise else self.output

    @cached_property
    def spread(self) -> Spread | None:
        """None for an op that is exact or has a fixed bound."""
        return self.reference.spreads[self.index] if self.output.is_float and self.reference.spreads else None

    @cached_property
    def model(self) -> ErrorModel:
        working = (
            self.reference.sensitivity.working if self.spread and self.reference.op.stepwise else self.output.working
        )
        return ErrorModel(self.output, working if working.is_float else FLOAT32, self.flushes)

    @cached_property
    def limit(self) -> Array:
        """The tolerance of every cell."""
        if self.spread:
            return self._whole(self.limit_at)
        if in_ulp := self._in_ulp:
            return self._whole(lambda cells: in_ulp.most * FLOAT32.spacing(self._at(self.values, cells)))
        return self.fixed(self.reference.op.bound)

    @property
    def _in_ulp(self) -> InUlp | None:
        most = self.reference.op.float32_ulp
        return InUlp(most) if most and self.output is FLOAT32 else None

    def _whole(self, measure: Callable[[slice], Array]) -> Array:
        values = np.empty(self.values.size)

        def fill(chunk: slice) -> None:
            values[chunk] = measure(chunk)

        progress.over_chunks("Deriving the tolerance", values.size, fill)
        return values.reshape(self.values.shape)

    def fixed(self, bound: Callable[..., Any] | None, model: ErrorModel | None = None) -> Array:
        """The tolerance that one of the op's bounds gives, such as a few ULP."""
        reference, model = self.reference, model or self.model
        if bound is None or not self.output.is_float:
            return np.zeros(())

        def of(values: Any, inputs: list[Array]) -> Array:
            error = reference.apply(bound, model, values[0] if len(values) == 1 else tuple(values), *inputs)[self.index]
            with np.errstate(all="ignore"):
                return model.allowance(
                    values[self.index], error if reference.is_wider or not reference.op.widens else error * 2
                )

        if not reference.op.elementwise or any(x.shape != self.values.shape for x in reference.call.specs):
            return of(reference.values, reference.call.widened())
        y, *inputs = (x.reshape(-1) for x in (self.values, *(tensor.array for tensor in reference.call.inputs)))
        return self._whole(lambda chunk: of([y[chunk]], [widen(x[chunk]) for x in inputs]))

    def _at(self, values: Any, cells: Selection) -> Any:
        return flat_cells(values, self.values.shape, cells)

    @cached_property
    def _units(self) -> tuple[float, float]:
        """The relative standard deviations of the steps in the working format, and in a narrow dtype."""
        op, unit = self.reference.op, self.unit
        share = _NARROW_STEPS / 2 if unit.bits < 16 else _UNKNOWN_NARROW_STEPS if op.stepwise else _NARROW_STEPS
        working = max(self.model.u, op.approximates_to) * (1 if self.reference.is_wider else 1.5)
        return working * (self.depth != 0), share * unit.unit_roundoff * (unit.bits < 32)

    def sum_sigma(self, cells: Selection) -> Array:
        """The standard deviation that the long sums alone give."""
        if not self.spread:
            return np.zeros(())
        terms = self._at(self.spread.terms, cells)
        return np.asarray(self._at(self.spread.sums, cells) * (SUM_SHARE * self._units[0] * np.sqrt(terms)))

    def sigma(self, cells: Selection, *, narrow: bool = True) -> Array:
        """The standard deviation of a correct kernel's error, before its last rounding."""
        if not self.spread:
            return np.asarray(self._at(self.limit, cells) / 3)
        unit = math.hypot(_WORKING_STEPS * self._units[0], self._units[1] * narrow)
        if self.spread.steps is self.spread.sums and not np.ndim(terms := self.spread.terms):
            return np.asarray(
                self._at(self.spread.steps, cells) * math.hypot(unit, SUM_SHARE * self._units[0] * math.sqrt(terms))
            )
        return hypot(self._at(self.spread.steps, cells) * unit, self.sum_sigma(cells))

    def least(self, cells: Selection) -> Array:
        """The error of a kernel that sums pairwise and rounds once, under which there is nothing to explain."""
        if not self.spread:
            return np.asarray(2 * self.model.working.spacing(self._at(self.values, cells)))
        steps, sums, terms = (
            self._at(part, cells) for part in (self.spread.steps, self.spread.sums, self.spread.terms)
        )
        return np.asarray(self.model.u * hypot(2 * steps, sums * terms**0.25) + self.model.tiny * terms)

    def worst_case(self, cells: Selection, depth: float = math.inf) -> Array:
        """What the additions of a sum can lose in an order of that depth."""
        assert self.spread
        magnitude = self.reference.magnitude if depth == math.inf and not self.index else None
        size = self._at(self.spread.sums if magnitude is None else magnitude, cells)
        terms = self._at(self.spread.terms, cells)
        # Measured terms are known by their root sum of squares, which their sum exceeds by at most √n.
        size = size * np.sqrt(terms) if self.reference.op.stepwise else size
        return np.asarray(np.minimum(terms, depth) * self._units[0] * size)

    @cached_property
    def _typical(self) -> float:
        sample = np.abs(self.values.flat[:: 1 + self.values.size // 4999])
        sample = sample[np.isfinite(sample)]
        peak = sample.max(initial=0)
        return float(peak and peak * np.sqrt(np.mean(np.square(sample / peak))))

    def limit_at(self, cells: Selection, *, capped: bool = True, at_least: Any = None) -> Array:
        """Without the cap, it is all that rounding could give, even where that leaves no digit."""
        if not self.spread:
            return np.asarray(np.maximum(self._at(self.limit, cells), 0 if at_least is None else at_least))
        y, spread, tiny = self._at(self.values, cells), self.spread, self.model.tiny
        error = noise = MULTIPLE * self.sigma(cells)
        if self.output.bits == 64:  # The terms' size may overflow where the result does not.
            error = np.where(np.isfinite(error), error, MULTIPLE * self._units[0] * np.abs(y))
        if at_least is not None:
            error = np.maximum(error, at_least)
        if capped:
            error = np.minimum(error, _MOST_OF_VALUE * np.maximum(np.abs(y), self._typical))
        if self.depth:
            unavoidable = MULTIPLE * self.sigma(cells, narrow=False) if self._units[1] else noise
            known = np.maximum(unavoidable, self.worst_case(cells, self.depth))
            error = np.maximum(error, known, where=known < np.inf, out=np.array(error))
        if np.ndim(spread.most) or spread.most < np.inf:
            error = np.fmin(error, self._at(spread.most, cells))
        # Each term may underflow. Where the op magnifies that, as a root does, it must still leave some digits.
        terms, gain = self._at(spread.terms, cells), self._at(spread.underflow, cells)
        narrow = self.unit.min_subnormal * (self.unit.bits == 16)
        lost = 2 * terms * tiny + 2 * np.sqrt(terms) * narrow
        if np.any(gain):
            most = np.inf if self.flushes else np.maximum(lost, self._at(spread.steps, cells) / 16)
            error = error + np.fmin(lost * gain, most)
        return self.model.allowance(y, error + (2 * tiny + narrow))

    def formula_limit(self, cells: Selection) -> Array:
        """With a rounding after each step of the reference's own formula, which takes more runs of it to measure."""
        measured = self._at(self.reference.formula_noise.limits[self.index], cells)
        return np.asarray(np.maximum(MULTIPLE * self.sigma(cells), hypot(MULTIPLE * self.sum_sigma(cells), measured)))

    @cached_property
    def refined_limit(self) -> Array:
        """A formula's own steps may raise the tolerance fourfold, or to a typical cell's while that leaves two digits.

        What they lose beyond that is worth a finding.
        """
        nonzero = self.limit[self.values != 0]
        typical = np.median(nonzero[:: 1 + nonzero.size // 4999]) if nonzero.size >= 64 else 0

        def refined(cells: Selection) -> Array:
            most = np.fmax(
                4 * self._at(self.limit, cells), np.fmin(typical, np.abs(self._at(self.values, cells)) / 100)
            )
            return self.limit_at(cells, at_least=np.minimum(self.formula_limit(cells), most))

        return self._whole(refined)

    def tolerance_for(self, output: Array) -> Allowance | InUlp:
        return self._in_ulp or partial(self._limit_for, output)

    def _limit_for(self, output: Array) -> Array:
        """The tolerance, which is refined only for an output that the cheap estimate rejects."""
        if not (self.spread and self.reference.op.stepwise):
            return self.limit
        flat = [x.reshape(-1) for x in (output, self.values, self.limit)]
        with np.errstate(all="ignore"):
            chunks = ([x[chunk] for x in flat] for chunk in progress.chunks("Comparing", output.size, _CHUNK))
            fails = any((np.abs(widen(seen) - y) > limit).any() for seen, y, limit in chunks)
        return self.refined_limit if fails else self.limit
