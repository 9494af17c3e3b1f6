"""Misses that a conforming kernel may make: by the order of its sums, or by the steps of the op's own formula."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..finding import Finding
from ..ops.accuracy import finite_magnitudes, hypot
from ..ops.elementwise.record import Elementwise
from ..tensors import Array
from .comparison import Cells
from .elementwise_excuses import Excuse, elementwise_excuses
from .formula_noise import rms_of_rows
from .noise import MULTIPLE, SUM_SHARE, flat_cells
from .orders import order_growth
from .suspect import Suspect

_SUMS = ("matmul", "mm", "bmm", "dot", "linear", "sum", "conv1d", "conv2d")
# Terms this many times larger than their sum are worth a word.
_CANCELLING = 1000
# How much worse than the orders that were replayed an unknown one is believed to be.
_MARGIN = 4
# An error that stays when the inputs move, or a level of noise, is no rounding past these standard deviations.
_MOST_BIAS, _MOST_LEVEL = 1.5, 1.2
# What another float32 formula may lose in some cells, in unit roundoffs of their neighbours.
_OTHER_FORMULA = 32
# The roundings that one step of a reference may hide, at the size of the output. A float32 `exp` or `pow` may scale an
# argument of about 100 first.
_MOST_HIDDEN, _MOST_HIDDEN_IN_FLOAT32 = 16, 512
# Past this many steps, a running value that is kept in 16 bits is a fault.
_FEW_STEPS = 16


def _rms(values: Array) -> float:
    return math.sqrt(np.mean(np.square(values))) if values.size else 0.0


class Excuses:
    """For the output of a run."""

    def __init__(self, suspect: Suspect) -> None:
        assert suspect.noise
        self.suspect, self.noise, self.op = suspect, suspect.noise, suspect.noise.reference.op

    @cached_property
    def growth(self) -> float:
        """What real orders lose on these inputs, in standard deviations of the model."""
        return order_growth(self.suspect) if self.noise.spread and self.noise.depth is None else 0.0

    def _within_noise(self, cells: Cells) -> Array:
        return np.asarray(~cells.fails | (cells.error <= self.noise.limit_at(cells.selection, capped=False)))

    @cached_property
    def _second_order(self) -> Array | float:
        """A sum that is far off matters even where the reference is flat, as a constant's variance is in its mean."""
        nudge = min(self.growth * SUM_SHARE * self.noise.model.u * math.sqrt(self.suspect.most_terms), 0.1)
        if not self.op.stepwise or self.growth <= MULTIPLE:
            return 0.0
        sensitivity = self.noise.reference.sensitivity
        moves = sensitivity.moves(sensitivity.nudged(sensitivity.movable, nudge, 0))
        return _MARGIN * np.abs(moves[self.suspect.index]) if moves else 0.0

    def _by_order(self, cells: Cells) -> Array:
        """The worst case alone would excuse real bugs in a long sum, so a real order must come near too."""
        noise, at = self.noise, cells.selection
        reach = np.minimum(_MARGIN * self.growth * noise.sum_sigma(at), 2 * noise.worst_case(at))
        reach = np.maximum(reach, self.suspect.at(self._second_order, cells)) + MULTIPLE * noise.sigma(at)
        return np.asarray(cells.error <= noise.limit_at(at, capped=False, at_least=reach))

    def _of_sums(self) -> Iterator[Excuse]:
        magnitude = None if self.suspect.index else self.noise.reference.magnitude
        covers = self._by_order if self.growth else self._within_noise
        if magnitude is not None:
            yield Excuse(
                "summation_order",
                lambda cells: (
                    covers(cells) & (self.suspect.at(magnitude, cells) > _CANCELLING * np.abs(cells.reference))
                ),
                "large terms cancel, so the order of the additions decides which small ones survive",
                "Keep one order, or sum in a wider format.",
            )
        else:
            story = "the inputs nearly cancel, so their last digits leave few of the result's determined"
            yield Excuse(
                "cancellation",
                lambda cells: cells.fails & self._within_noise(cells),
                story,
                "Compute in a wider format.",
            )
        story = "every addition rounds, and in this order they lose more than the tolerance allows"
        yield Excuse("summation_order", covers, story, "Sum pairwise, or in a wider format.")

    def _of_few_steps(self) -> Iterator[Excuse]:
        """A scatter or a short product may round after each update, as one with 16-bit atomics must."""
        noise, is_short = self.noise, self.suspect.call.term_count <= _FEW_STEPS
        if (
            self.op.family not in ("move", "reduce", "scan")
            or not self.op.bound
            or noise.output.bits != 16
            or not is_short
        ):
            return
        worst_case = noise.fixed(self.op.bound, replace(noise.model, working=noise.output))
        typical = _rms(finite_magnitudes(self.suspect.even_sample.reference))

        def covers(cells: Cells) -> Array:
            most = _FEW_STEPS / 2 * noise.output.unit_roundoff * np.maximum(np.abs(cells.reference), typical)
            return np.asarray(cells.error <= np.minimum(self.suspect.at(worst_case, cells), most))

        story = f"a rounding to {noise.output} after each of a few updates moves these cells that far"
        yield Excuse("rounding", covers, story, "Keep the running value in float32.")

    def _formula_limit(self, cells: Cells) -> Array:
        if not self.noise.spread:
            return np.asarray(self.suspect.at(self.noise.reference.formula_noise.limits[self.suspect.index], cells))
        return self.noise.limit_at(cells.selection, capped=False, at_least=self.noise.formula_limit(cells.selection))

    @cached_property
    def _row_limits(self) -> Array:
        """A kernel may use another formula than the reference, with other constants, or one that mixes neighbours."""
        limits, sizes = (rms_of_rows(values, self.suspect.exact) for values in (self.suspect.limit, self.suspect.exact))
        if is_noise := self.suspect.reruns.persists() is False:
            # A row that is exactly zero by one formula is the noise of the other rows by another.
            limits = np.where(sizes == 0, np.median(limits), limits)
        if self.noise.unit.bits < 32:
            return limits
        return np.asarray(limits * (_MARGIN if is_noise else 1) + _OTHER_FORMULA * self.noise.model.u * sizes)

    def _by_neighbours(self, cells: Cells) -> Array:
        return np.asarray(cells.error <= flat_cells(self._row_limits, self.suspect.shape or (1,), cells.selection))

    def _of_reference(self) -> Iterator[Excuse]:
        if self.is_biased or (self.noise.unit.bits < 32 and self.is_noisy):
            return
        story = "a rounding after each step of the reference's own formula moves these cells that far"
        smooth = bool(self.noise.spread and np.ndim(self.noise.spread.steps))
        remedy = "Rearrange the formula, or keep more of its steps in float32." if smooth else ""
        yield Excuse(
            "cancellation" if smooth else "rounding",
            lambda cells: cells.error <= self._formula_limit(cells),
            story,
            remedy,
        )
        if smooth and not self.is_noisy:
            story = "the error is what rounding makes at the size of the cells around these"
            yield Excuse("rounding", self._by_neighbours, story, "")

    def _is_at_exact_jumps(self) -> bool:
        """Whether most wrong cells took the other side of a comparison that has no rounding to blame."""
        sample, jumps = self.suspect.sample, self.noise.reference.formula_noise.exact_jumps[self.suspect.index]
        return bool(np.mean((self.suspect.at(jumps, sample) > sample.error / 2)[sample.fails]) > 0.5)

    @cached_property
    def all(self) -> list[Excuse]:
        if self.op.stepwise and self.suspect.is_beyond and self._is_at_exact_jumps():
            return []
        sample = self.suspect.even_sample
        if self.op.is_custom and _rms(sample.error) > _rms(sample.reference) / 4 and self.is_beyond_steps:
            return []  # No digit is left, and the reference's own steps would leave some.
        found = list(self._of_sums()) if self.noise.spread else []
        found += self._of_few_steps()
        if isinstance(record := self.op.structure, Elementwise):
            found += elementwise_excuses(self.suspect, record)
        # An expression's nodes are judged one by one, which says more.
        is_whole = self.suspect.kernel or self.op.is_composite
        return found + list(self._of_reference()) if self.op.stepwise and is_whole else found

    @cached_property
    def cover_everything(self) -> bool:
        sample = self.suspect.sample
        return bool(np.any([~sample.fails, *(excuse.covers(sample) for excuse in self.all)], 0).all())

    def _in_sigmas(self, errors: Array, *, refined: bool = False) -> Array:
        cells = self.suspect.sample
        sigma = self._formula_limit(cells) / MULTIPLE if refined else self.noise.sigma(cells.selection)
        sigma = np.broadcast_to(hypot(sigma, np.minimum(cells.spacing, cells.allowed) / MULTIPLE), errors.shape)
        typical = np.median(sigma) or sigma.mean()
        return np.nan_to_num(errors / (np.maximum(sigma, typical) + 1e-300), posinf=0, neginf=0).clip(-1e9, 1e9)

    @cached_property
    def is_biased(self) -> bool:
        """Whether the part of the error that stays when the inputs move is more than any one rounding could make."""
        suspect = self.suspect
        among = suspect.wrong if suspect.is_beyond else slice(None)
        # A library's float32 functions are off by a few ULP, and by the same few for nearby arguments.
        most = _MOST_BIAS if self.noise.unit.bits < 32 else _MARGIN * MULTIPLE

        def holds(refined: bool) -> bool:
            first = self._in_sigmas(suspect.sample.signed, refined=refined)[among]
            later = (self._in_sigmas(cells.signed, refined=refined)[among] for cells in suspect.reruns.moved(8))
            return all(np.mean(first * other) > max(most**2, 0.2 * np.mean(first**2)) for other in later)

        return bool(suspect.reruns.persists()) and holds(False) and (not self.op.stepwise or holds(True))

    @cached_property
    def is_float32_and_off(self) -> bool:
        """Whether a float32 output of narrow inputs has no narrow rounding to blame: nearly all its error stays."""
        suspect, noise, sample = self.suspect, self.noise, self.suspect.sample
        if not self.op.stepwise or suspect.format.bits <= noise.unit.bits or noise.reference.sensitivity.wide:
            return False
        errors = suspect.reruns.weighted(sample.signed)
        wide = suspect.reruns.weighted(noise.sigma(sample.selection, narrow=False))
        later = (suspect.reruns.weighted(cells.signed) for cells in suspect.reruns.moved(8))
        return _rms(errors) > _MARGIN * MULTIPLE * _rms(wide) and all(
            _rms(other - errors) < _rms(errors) / 2 for other in later
        )

    @cached_property
    def lacks_float32_digits(self) -> bool:
        """Whether a float32 output has a 16-bit input's errors, although the reference keeps its digits beside it."""
        suspect, noise, sample = self.suspect, self.noise, self.suspect.sample
        if not self.op.is_custom or suspect.format.bits <= noise.unit.bits or not noise.spread:
            return False
        if (error := _rms(np.nan_to_num(sample.error, posinf=0))) < 64 * _rms(
            noise.sigma(sample.selection, narrow=False)
        ):
            return False
        if not (moves := noise.reference.sensitivity.moves([x.array.copy() for x in suspect.call.inputs])):
            return True
        return error > _MARGIN * _rms(suspect.at(moves[suspect.index], sample))

    @property
    def rounds_a_sum_often(self) -> bool:
        """A reference that is a single sum has only its result to round, and perhaps a bias."""
        suspect, sample = self.suspect, self.suspect.even_sample
        if not self.op.is_custom or suspect.most_terms < 64 or sample.output.size < 64 or suspect.format.bits != 16:
            return False
        formats = {spec.format for spec in suspect.call.specs}
        steps = [one.name for one, _ in self.noise.reference.formula_noise.operations]
        is_one_sum = len(steps) == 1 and steps[0] in _SUMS and formats == {suspect.format}
        # One rounding has an rms of a spacing over √12.
        return is_one_sum and _rms(sample.error) > 2.2 * _rms(sample.spacing) / math.sqrt(12)

    @cached_property
    def is_beyond_steps(self) -> bool:
        """A steep formula magnifies a nudge of its inputs, but those are exact: only its steps round."""
        suspect, sample, formula = self.suspect, self.suspect.sample, self.noise.reference.formula_noise
        if not self.op.stepwise or (suspect.most_terms >= 4 and self.noise.unit.bits >= 32):
            return False
        size = np.maximum(np.abs(sample.reference), _rms(np.nan_to_num(sample.reference, posinf=0, neginf=0)))
        in_16_bits = _MOST_HIDDEN if suspect.most_terms < 4 else _MARGIN
        hidden = in_16_bits if self.noise.unit.bits < 32 else _MOST_HIDDEN_IN_FLOAT32
        excess = sample.error - sample.spacing - hidden * self.noise.unit.unit_roundoff * size
        if not (excess > 0).any() or not formula.operations:
            return False
        limits = formula.of_steps_alone if suspect.most_terms < 4 else formula.limits_for_exact_inputs
        return bool((excess > 2 * suspect.at(limits[suspect.index], sample)).any())

    def is_above_noise(self, *, refined: bool) -> bool:
        """Whether the errors, also in further runs, are larger than correct rounding makes."""
        suspect = self.suspect
        most = _MOST_LEVEL if self.noise.unit.bits < 32 else MULTIPLE

        def is_high(cells: Cells) -> bool:
            errors = self._in_sigmas(cells.excess, refined=refined)
            return _rms(errors) > most or (suspect.sample.fails.sum() >= 8 and _rms(errors[suspect.wrong]) > 2 * most)

        enough = bool(self.noise.spread) and (suspect.is_beyond or suspect.sample.output.size >= 32)
        return enough and is_high(suspect.sample) and all(map(is_high, suspect.reruns.moved(3)))

    @cached_property
    def is_noisy(self) -> bool:
        return self.is_above_noise(refined=False) and (not self.op.stepwise or self.is_above_noise(refined=True))

    def explain(self, suspect: Suspect) -> Iterator[Finding]:
        if not self.noise.spread or suspect.call.term_count < 3:
            story = "the output is within ordinary rounding error, and the stated tolerance is tighter than that"
            yield Finding("rounding", ~suspect.beyond, story, "Allow a few ULP.", permitted=True)
        for excuse in self.all:
            if excuse.covers(suspect.sample)[suspect.wrong].any() or not suspect.is_default:
                yield Finding(excuse.cause, suspect.mark(excuse.covers), excuse.story, excuse.remedy, permitted=True)
