"""Misses that a conforming kernel may make: by the order of its sums, or by the steps of the op's own formula."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..finding import Finding
from ..ops.accuracy import rms
from ..ops.elementwise.record import Elementwise
from ..tensors import Array
from .common_forms import common_form_excuses
from .comparison import Cells
from .elementwise_excuses import Excuse, elementwise_excuses
from .error_traits import MARGIN, ErrorTraits
from .formula_noise import rms_of_rows
from .noise import MULTIPLE, flat_cells
from .suspect import Suspect

# Terms this many times larger than their sum are worth a word.
_CANCELLING = 1000
# What another float32 formula may lose in some cells, in unit roundoffs of their neighbours.
_OTHER_FORMULA = 32
# The rms error of Winograd's larger tiles, in unit roundoffs of the whole output. A tile's corners have far more.
_FAST_CONVOLUTION = 64
# Past this many steps, a running value that is kept in 16 bits is a fault.
_FEW_STEPS = 16


class Excuses(ErrorTraits):
    def _within_noise(self, cells: Cells) -> Array:
        return np.asarray(~cells.fails | (cells.error <= self.noise.limit_at(cells.selection, capped=False)))

    @cached_property
    def _second_order(self) -> Array | float:
        """A sum that is far off matters even where the reference is flat, as a constant's variance is in its mean."""
        if not self.op.stepwise or self.growth <= MULTIPLE:
            return 0.0
        sensitivity = self.noise.reference.sensitivity
        moves = sensitivity.moves(sensitivity.nudged(sensitivity.movable, min(self.sum_bias, 0.1), 0))
        return MARGIN * np.abs(moves[self.suspect.index]) if moves else 0.0

    def _by_order(self, cells: Cells) -> Array:
        """The worst case alone would excuse real bugs in a long sum, so a real order must come near too."""
        noise, at = self.noise, cells.selection
        reach = np.minimum(MARGIN * self.growth * noise.sum_sigma(at), 2 * noise.worst_case(at))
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
        if self.op.stepwise and self.suspect.most_terms < 4:
            yield Excuse("rounding", covers, "a few steps round, and lose a little more than the tolerance allows", "")
        else:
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
        typical = self.suspect.typical_size

        def covers(cells: Cells) -> Array:
            most = _FEW_STEPS / 2 * noise.output.unit_roundoff * np.maximum(np.abs(cells.reference), typical)
            return np.asarray(cells.error <= np.minimum(self.suspect.at(worst_case, cells), most))

        story = f"a rounding to {noise.output} after each of a few updates moves these cells that far"
        yield Excuse("rounding", covers, story, "Keep the running value in float32.")

    def _of_fast_convolution(self) -> Iterator[Excuse]:
        unit = self.noise.model.u * self.suspect.typical_size
        if not self.suspect.kernel or not rms(self.suspect.even_sample.error) <= _FAST_CONVOLUTION * unit:
            return
        reference = self.noise.reference
        names = [one.name for one, _ in reference.formula_noise.operations] if self.op.is_custom else [self.op.name]
        if any(name.startswith(("conv", "correlate")) for name in names) and self.suspect.reruns.persists() is False:
            story = "an FFT or Winograd's method spreads this much rounding noise over a convolution's cells"
            yield Excuse("rounding", lambda cells: cells.error <= 16 * _FAST_CONVOLUTION * unit, story, "")

    @cached_property
    def _row_limits(self) -> Array:
        """A kernel may use another formula than the reference, with other constants, or one that mixes neighbours."""
        limits, sizes = (rms_of_rows(values, self.suspect.exact) for values in (self.suspect.limit, self.suspect.exact))
        if is_noise := self.suspect.reruns.persists() is False:
            # A row that is exactly zero by one formula is the noise of the other rows by another.
            limits = np.where(sizes == 0, np.median(limits), limits)
        if self.noise.unit.bits < 32:
            return limits
        return np.asarray(limits * (MARGIN if is_noise else 1) + _OTHER_FORMULA * self.noise.model.u * sizes)

    def _by_neighbours(self, cells: Cells) -> Array:
        return np.asarray(cells.error <= flat_cells(self._row_limits, self.suspect.shape or (1,), cells.selection))

    def _of_reference(self) -> Iterator[Excuse]:
        if self.is_biased or (self.noise.unit.bits < 32 and self.is_noisy):
            return
        story = "a rounding after each step of the reference's own formula moves these cells, or others, that far"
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
        story = "a step that is rounded can land on the other side of a threshold, which gives these values"
        yield Excuse("rounding", lambda cells: self.suspect.at(self._jumped, cells), story, "")

    def _is_at_exact_jumps(self) -> bool:
        """Whether most wrong cells took the other side of a comparison that has no rounding to blame."""
        sample, jumps = self.suspect.sample, self.noise.reference.formula_noise.exact_jumps[self.suspect.index]
        return bool(np.mean((self.suspect.at(jumps, sample) > sample.error / 2)[sample.fails]) > 0.5)

    @cached_property
    def all(self) -> list[Excuse]:
        if self.op.stepwise and self.suspect.is_beyond and self._is_at_exact_jumps():
            return []
        sample = self.suspect.even_sample
        has_no_digit = self.op.is_custom and rms(sample.error) > rms(sample.reference) / 4
        if has_no_digit and self.is_beyond_steps and not self.may_be_by_order:
            return []  # The reference's own steps would leave some.
        if self.suspect.is_beyond and self.is_no_narrow_step:
            return []
        found = list(self._of_sums()) if self.noise.spread else []
        found += [*self._of_few_steps(), *self._of_fast_convolution(), *common_form_excuses(self.suspect)]
        if isinstance(record := self.op.structure, Elementwise):
            found += elementwise_excuses(self.suspect, record)
        # An expression's nodes are judged one by one, which says more.
        is_whole = self.suspect.kernel or self.op.is_composite
        return found + list(self._of_reference()) if self.op.stepwise and is_whole else found

    @cached_property
    def cover_everything(self) -> bool:
        sample = self.suspect.sample
        return bool(np.any([~sample.fails, *(excuse.covers(sample) for excuse in self.all)], 0).all())

    def explain(self, suspect: Suspect) -> Iterator[Finding]:
        if not self.noise.spread or suspect.call.term_count < 3:
            story = "the output is within ordinary rounding error, and the stated tolerance is tighter than that"
            yield Finding("rounding", ~suspect.beyond, story, "Allow a few ULP.", permitted=True)
        for excuse in self.all:
            if excuse.covers(suspect.sample)[suspect.wrong].any() or not suspect.is_default:
                yield Finding(excuse.cause, suspect.mark(excuse.covers), excuse.story, excuse.remedy, permitted=True)
