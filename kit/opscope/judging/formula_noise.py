"""What a reference's own formula loses when each of its steps is rounded, measured by nudging their results."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np

from .. import progress
from ..ops.accuracy import hypot
from ..ops.operations import Operation
from ..tensors import FLOAT32, FLOAT64, Array, Format
from .sensitivity import Sensitivity, uniform

_RUNS, _RUNS_FOR_JUMPS = 16, 96
# A step that a reference repeats more often than this is a long sum, which must not be kept in a narrow dtype.
_SHORT_LOOP = 32
_LEAST_MASK = 8000
_DIVISIONS = ("div", "divide", "truediv")


def rms_of_rows(values: Array, outputs: Array, shortest: int = 8) -> Array:
    """Or of the whole, where rows are short. Outputs that hold a mask such as −10⁴ are no neighbours of the rest."""
    values, sizes = (np.abs(np.nan_to_num(np.atleast_1d(x), posinf=0, neginf=0)) for x in (values, outputs))
    counts, axis = sizes < _LEAST_MASK, -1 if values.shape[-1] >= shortest else None
    if sizes.max(initial=0, where=counts) > _LEAST_MASK / 8 or not counts.any():
        counts = np.ones(sizes.shape, bool)
    squares = np.square(values * counts).sum(axis, keepdims=True)
    return np.asarray(np.sqrt(squares / np.maximum(counts.sum(axis, keepdims=True), 1)))


def _has_integers(operation: Operation) -> bool:
    return any(isinstance(x, np.ndarray) and x.dtype.kind == "i" for x in operation.operands.values())


class FormulaNoise:
    def __init__(self, sensitivity: Sensitivity) -> None:
        self._of = sensitivity

    def _watched(self, inputs: list[Array]) -> tuple[dict[Hashable, Operation], Counter[Hashable], list[Array] | None]:
        first: dict[Hashable, Operation] = {}
        passes: Counter[Hashable] = Counter()

        def watch(operation: Operation) -> None:
            first.setdefault(operation.site, operation)
            passes[operation.site] += 1

        return first, passes, self._of.moves(inputs, watch)

    @cached_property
    def operations(self) -> list[tuple[Operation, int]]:
        """The reference's steps, each with the number of its passes. There are none where it cannot be watched."""
        first, passes, moves = self._watched(self._of.inputs)
        return [] if self._of.differs(moves, 1e-6) else [(one, passes[site]) for site, one in first.items()]

    @cached_property
    def _formats(self) -> dict[Hashable, Format]:
        """What each step may be rounded to. One that a wide input reaches is wide, as in any library."""
        of = self._of
        formats = {one.site: of.working if passes > _SHORT_LOOP else of.unit for one, passes in self.operations}
        if of.wide:
            moved = self._watched(of.nudged(of.wide, 2.0**-20, 0))[0]
            for one, _ in self.operations:
                if one.site not in moved or not np.array_equal(one.result, moved[one.site].result, equal_nan=True):
                    formats[one.site] = of.call.specs[of.wide[0]].format
        return formats

    def _runs(self, inputs_too: list[int], runs: int = _RUNS) -> Iterator[list[Array]]:
        of, count = self._of, 0

        def watch(operation: Operation) -> None:
            nonlocal count
            count, y = count + 1, operation.result
            if y.dtype.kind == "f":
                step = self._formats.get(operation.site, of.unit).spacing(y)
                inexact = np.rint(y / step) * step != y
                if y.dtype == np.float32:  # The reference has rounded it already.
                    inexact |= np.abs(np.frexp(y)[0] * 256) % 1 != 0
                if inexact.mean() > 0.5:  # Then a tie is exact only by luck, and need not be so in fewer bits.
                    inexact |= np.abs(y - np.rint(y)) == 0.5
                if operation.name in _DIVISIONS and 1 in operation.operands:  # A kernel may multiply by a reciprocal.
                    inexact |= np.abs(np.frexp(operation.operands[1])[0]) != 0.5
                # An integer stands for no rounding, so that of a table which it multiplies counts here.
                if self._formats.get(operation.site) is FLOAT32 and _has_integers(operation):
                    step = 3 * step
                # Values on one grid round alike when one number is added to each, so every other run moves whole rows.
                shape = (*y.shape[:-1], 1) if run % 2 and y.ndim else y.shape
                y += (uniform(shape, count) * 1.5 * step * inexact).astype(y.dtype)

        for run in range(runs):
            progress.report("Measuring the noise of each step", run / runs)
            inputs = of.nudged(inputs_too, max(1.4 * of.unit.unit_roundoff, 2.0**-52), 10 + run, by_format=True)
            if moves := of.moves(inputs, watch if self._formats else None):
                yield moves

    def _reach(self, inputs_too: list[int]) -> list[Array]:
        """The steps move three times as far as rounding takes them, so three times the rms is nine deviations."""
        sizes, peaks = ([np.zeros(y.shape) for y in self._of.values] for _ in range(2))
        for moves in self._runs(inputs_too):
            for index, move in enumerate(moves):
                sizes[index], peaks[index] = hypot(sizes[index], move), np.maximum(peaks[index], np.abs(move))
        # A jump is as large as it was seen to be, however seldom that was.
        return [np.maximum(3 * size / math.sqrt(_RUNS), peak) for size, peak in zip(sizes, peaks, strict=True)]

    def jumps_to(self, index: int, output: Array, failing: Array) -> Array:
        """The failing cells that jump to the output's value in some run, and stay where they are in many others.

        Of thousands of cells near a threshold, some stay put in all of a few runs, so it goes on while that helps.
        """
        errors = output[failing] - self._of.values[index][failing]
        hits = found = np.zeros(errors.shape, bool)
        stays = np.zeros(errors.shape)
        for runs, moves in enumerate(self._runs([], _RUNS_FOR_JUMPS), 1):
            shares = moves[index][failing] / errors
            hits, stays = hits | (np.abs(shares - 1) < 0.25), stays + (np.abs(shares) < 0.125)
            found = hits & (stays >= 0.4 * runs)
            if (runs >= 4 and errors.size >= 16 and not hits.any()) or (runs >= _RUNS and not 0.5 <= found.mean() < 1):
                break
        jumped = np.zeros(failing.shape, bool)
        jumped[failing] = found
        return jumped

    @cached_property
    def of_steps_alone(self) -> list[Array]:
        """With the inputs as they are."""
        return self._reach([])

    @cached_property
    def limits(self) -> list[Array]:
        """How far a rounding after each step can move each cell."""
        return self._with_narrower_runs(self._reach(self._of.movable) if self._is_smooth else self.of_steps_alone)

    @cached_property
    def limits_for_exact_inputs(self) -> list[Array]:
        return self._with_narrower_runs(self.of_steps_alone)

    @property
    def _is_smooth(self) -> bool:
        return any(np.ndim(spread.steps) or spread.steps for spread in self._of.spreads)

    def _with_narrower_runs(self, limits: list[Array]) -> list[Array]:
        of, is_smooth, limits = self._of, self._is_smooth, list(limits)
        for inputs in self._narrower_inputs():
            for index, move in enumerate(of.moves(inputs) or ()):
                row = rms_of_rows(move, of.values[index], shortest=1) if move.ndim and is_smooth else 0
                # Some cells that lose every digit excuse no such loss in the others: ten times this is a quarter.
                row = np.minimum(row, rms_of_rows(of.values[index], of.values[index]).max(initial=0) / 40)
                lost = np.maximum(np.abs(move), 2 * row * ((of.values[index] != 0) | (move != 0)))
                limits[index] = np.maximum(limits[index], lost * (5 if is_smooth else 1))
        return limits

    def _narrower_inputs(self) -> Iterator[list[Array]]:
        """One step may hide many, such as a whole backward pass. Run in fewer bits, it shows what they lose."""
        of, call = self._of, self._of.call
        if not call.op.is_custom or any(x.format is FLOAT64 for x in call.specs):
            return
        yield [x.astype(np.float32) if x.dtype.kind == "f" else x for x in of.inputs]
        # PyTorch sums 16-bit values in float32, as a careful kernel must. NumPy and a long loop do not.
        if (
            of.unit.bits == 16
            and call.case.library.startswith("torch")
            and all(n <= _SHORT_LOOP for _, n in self.operations)
        ):
            yield [
                x.array.copy() if x.format.bits >= 16 and x.format.is_float else wide
                for x, wide in zip(call.inputs, of.inputs, strict=True)
            ]

    @cached_property
    def exact_jumps(self) -> list[Array]:
        """How far each cell jumps right at the inputs, as at `x > 0.5` for 0.5, where no rounded step could decide."""
        of = self._of
        jumps = [np.zeros(y.shape) for y in of.values]
        for factor in () if of.is_float32 else (1 + 2.0**-44, 1 - 2.0**-44):
            for i in of.movable:
                moves = of.moves([x * factor if j == i else x for j, x in enumerate(of.inputs)]) or jumps
                jumps = [np.maximum(jump, np.abs(move)) for jump, move in zip(jumps, moves, strict=True)]
        if not of.differs(jumps, 2.0**-24):
            return [np.zeros(())] * len(jumps)
        return [jump * (jump > 2 * reach) for jump, reach in zip(jumps, self.of_steps_alone, strict=True)]
