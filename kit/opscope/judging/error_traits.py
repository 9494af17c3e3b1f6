"""What kind of error an output has: noise or a bias, and more or less than its reference's steps would make."""

import math
from functools import cached_property

import numpy as np

from ..ops.accuracy import hypot, rms
from ..tensors import Array
from .comparison import Cells
from .lasting_errors import has_a_direction, has_no_step_to_blame
from .noise import MULTIPLE, SUM_SHARE
from .orders import order_growth
from .suspect import Suspect

_SUMS = ("matmul", "mm", "bmm", "dot", "linear", "sum", "conv1d", "conv2d")
# How much worse than the orders that were replayed an unknown one is believed to be.
MARGIN = 4
# An error that stays when the inputs move, or a level of noise, is no rounding past these standard deviations.
_MOST_BIAS, _MOST_LEVEL = 1.5, 1.2
# The roundings that one step of a reference may hide, at the size of the output. A float32 `exp` or `pow` may scale an
# argument of about 100 first.
_MOST_HIDDEN, _MOST_HIDDEN_IN_FLOAT32 = 16, 512


class ErrorTraits:
    """For the output of a run."""

    def __init__(self, suspect: Suspect) -> None:
        assert suspect.noise
        self.suspect, self.noise, self.op = suspect, suspect.noise, suspect.noise.reference.op

    @cached_property
    def growth(self) -> float:
        """What real orders lose on these inputs, in standard deviations of the model."""
        return order_growth(self.suspect) if self.noise.spread and self.noise.depth is None else 0.0

    @property
    def sum_bias(self) -> float:
        """What those orders lose, as a share of the longest sum."""
        return self.growth * SUM_SHARE * self.noise.model.u * math.sqrt(self.suspect.most_terms)

    @property
    def may_be_by_order(self) -> bool:
        """Whether the bias of a long sum in float32 can be as large as the rounding of a step."""
        return self.growth > MULTIPLE and self.sum_bias > self.noise.unit.unit_roundoff / 4

    def _formula_limit(self, cells: Cells) -> Array:
        if not self.noise.spread:
            return np.asarray(self.suspect.at(self.noise.reference.formula_noise.limits[self.suspect.index], cells))
        return self.noise.limit_at(cells.selection, capped=False, at_least=self.noise.formula_limit(cells.selection))

    @cached_property
    def _jumped(self) -> Array:
        suspect = self.suspect
        if not (suspect.is_beyond and self.op.stepwise):
            return np.zeros((), bool)
        return self.noise.reference.formula_noise.jumps_to(suspect.index, suspect.output, suspect.beyond)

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
        most = _MOST_BIAS if self.noise.unit.bits < 32 else MARGIN * MULTIPLE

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
        return rms(errors) > MARGIN * MULTIPLE * rms(wide) and all(
            rms(other - errors) < rms(errors) / 2 for other in later
        )

    @cached_property
    def lacks_float32_digits(self) -> bool:
        """Whether a float32 output has a 16-bit input's errors, although the reference keeps its digits beside it."""
        suspect, noise, sample = self.suspect, self.noise, self.suspect.sample
        if not self.op.is_custom or suspect.format.bits <= noise.unit.bits or not noise.spread:
            return False
        if (error := rms(np.nan_to_num(sample.error, posinf=0))) < 64 * rms(
            noise.sigma(sample.selection, narrow=False)
        ):
            return False
        if not (moves := noise.reference.sensitivity.moves([x.array.copy() for x in suspect.call.inputs])):
            return True
        return error > MARGIN * rms(suspect.at(moves[suspect.index], sample))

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
        return is_one_sum and rms(sample.error) > 2.2 * rms(sample.spacing) / math.sqrt(12)

    @cached_property
    def is_beyond_steps(self) -> bool:
        """A steep formula magnifies a nudge of its inputs, but those are exact: only its steps round."""
        suspect, sample, formula = self.suspect, self.suspect.sample, self.noise.reference.formula_noise
        if not self.op.stepwise or (suspect.most_terms >= 4 and self.noise.unit.bits >= 32):
            return False
        size = np.maximum(np.abs(sample.reference), rms(np.nan_to_num(sample.reference, posinf=0, neginf=0)))
        in_16_bits = _MOST_HIDDEN if suspect.most_terms < 4 else MARGIN
        hidden = in_16_bits if self.noise.unit.bits < 32 else _MOST_HIDDEN_IN_FLOAT32
        excess = sample.error - sample.spacing - hidden * self.noise.unit.unit_roundoff * size
        if not (excess > 0).any() or not formula.operations:
            return False
        limits = formula.of_steps_alone if suspect.most_terms < 4 else formula.limits_for_exact_inputs
        return bool((excess > 2 * suspect.at(limits[suspect.index], sample)).any())

    @cached_property
    def is_no_narrow_step(self) -> bool:
        """For errors that a rounding of 16-bit inputs would make. Those are exact, so a step would have to."""
        suspect = self.suspect
        if not (self.op.stepwise and suspect.kernel and self.noise.unit.bits == 16):
            return False
        is_odd = has_no_step_to_blame(suspect) or (has_a_direction(suspect) and self.is_beyond_steps)
        return is_odd and not self.may_be_by_order

    def is_above_noise(self, *, refined: bool) -> bool:
        """Whether the errors, also in further runs, are larger than correct rounding makes."""
        suspect = self.suspect
        most = _MOST_LEVEL if self.noise.unit.bits < 32 else MULTIPLE

        def is_high(cells: Cells, left_out: Array | bool = False) -> bool:
            errors = self._in_sigmas(np.where(left_out, 0, cells.excess), refined=refined)
            return rms(errors) > most or (suspect.sample.fails.sum() >= 8 and rms(errors[suspect.wrong]) > 2 * most)

        enough = bool(self.noise.spread) and (suspect.is_beyond or suspect.sample.output.size >= 32)
        if not (enough and is_high(suspect.sample) and all(map(is_high, suspect.reruns.moved(3)))):
            return False
        # A jump is large, however small the rounding that set it off.
        return not refined or is_high(suspect.sample, suspect.at(self._jumped, suspect.sample))

    @cached_property
    def is_noisy(self) -> bool:
        return self.is_above_noise(refined=False) and (not self.op.stepwise or self.is_above_noise(refined=True))
