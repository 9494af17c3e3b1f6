"""The right answer to one call, and the sizes that its noise follows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .. import progress
from ..devices import Tensor
from ..ops.accuracy import Spread
from ..ops.op import Call
from ..ops.operations import Watch
from ..tensors import FLOAT64, Array, Format, convert, widen
from .formula_noise import FormulaNoise
from .sensitivity import Sensitivity

# The most terms for which a float64 output gets a reference wider than float64.
WIDE_LIMIT = 1 << 16
# A user's reference has run already, to give the outputs' shapes. So has a bit cast, whose NaN widening would change.
_RUN_BY_INFER = ("custom", "convert")


def _with_own_extremes(values: Array, output: Format) -> Array:
    """A mask of `finfo(x.dtype).min` is float64's in a reference, and stands for the output's own."""
    if values.min(initial=0) > FLOAT64.min and values.max(initial=0) < FLOAT64.max:
        return values
    return np.where(np.abs(values) == FLOAT64.max, np.copysign(output.max, values), values)


class Reference:
    """`values` has one float64 or 64-bit integer array for each output."""

    def __init__(self, call: Call) -> None:
        # A copy, since the call keeps its reference, and a cycle would keep their arrays alive.
        self.op, self.call = (op := call.op), replace(call)
        self.apply = self.call.apply
        self._notes: list[str] = []
        self.residuals: list[Array | None] = [None] * len(call.outputs)
        progress.report("Computing the reference")
        known = [spec.values for spec in call.outputs if spec.values is not None and op.family in _RUN_BY_INFER]
        known = known or self._in_chunks()
        inputs = [] if known else call.widened()
        self.values = self._settled(known or self.apply(op.reference, *inputs), self._notes)
        # Kept only until `spreads` has used them.
        self._inputs = inputs if op.spread else []
        self._has_more_digits = call.outputs[0].format is not FLOAT64
        # A conversion's reference is exact already.
        if not op.is_exact and not self._has_more_digits and op.family != "convert":
            self._go_wider()

    def _in_chunks(self) -> list[Array]:
        """A large elementwise float reference, which so needs no widened copy of an input. Otherwise nothing."""
        output = self.call.outputs[0]
        is_large = self.op.ignores_position and output.format.is_float and output.size >= progress.SHARED_FROM
        if not is_large or any(x.shape != output.shape for x in self.call.specs):
            return []
        values, inputs = np.empty(output.size), [x.array.reshape(-1) for x in self.call.inputs]

        def fill(chunk: slice) -> None:
            (values[chunk],) = self.apply(self.op.reference, *(widen(x[chunk]) for x in inputs))

        progress.over_chunks("Computing the reference", output.size, fill)
        return [values]

    @property
    def is_wider(self) -> bool:
        """Whether its own rounding errors are negligible beside a kernel's."""
        return self._has_more_digits and not (self.op.stepwise and self.sensitivity.is_float32)

    @property
    def notes(self) -> list[str]:
        return (self.sensitivity.notes if self.op.stepwise else []) + self._notes

    def on(self, inputs: Sequence[Array]) -> "Reference":
        """The reference of the same call, for other widened inputs."""
        tensors = (Tensor.of(convert(x, spec.format)) for x, spec in zip(inputs, self.call.specs, strict=True))
        outputs = (replace(spec, values=None) for spec in self.call.outputs)
        return Reference(replace(self.call, inputs=tuple(tensors), outputs=tuple(outputs)))

    def evaluate(self, inputs: Sequence[Array]) -> list[Array]:
        """The values for other widened inputs."""
        return self._settled(self.apply(self.op.reference, *inputs), [])

    def unrounded(self, inputs: Sequence[Array], watch: Watch | None = None) -> list[Array]:
        """As float64, with each operation on the way shown to `watch`. The reference may change `inputs`."""
        assert self.op.stepwise
        outputs = self.apply(self.op.stepwise, watch, *inputs)
        pairs = zip(outputs, self.call.outputs, strict=True)
        return [_with_own_extremes(np.asarray(y, float).reshape(spec.shape), spec.format) for y, spec in pairs]

    def _settled(self, outputs: Sequence[Any], notes: list[str]) -> list[Array]:
        """Integers wrap into the output's range."""
        values = []
        for spec, exact in zip(self.call.outputs, outputs, strict=True):
            exact = np.asarray(exact).reshape(spec.shape)
            if spec.format.is_float:
                # An exact op's answer is a value of the output format, such as a rounded constant.
                wide = convert(convert(exact, spec.format) if self.op.is_exact else exact, FLOAT64)
                values.append(_with_own_extremes(wide, spec.format) if self.op.stepwise else wide)
                continue
            values.append(np.array(widen(convert(exact, spec.format))))
            if exact.dtype.kind == "f":
                # An infinite answer, such as the maximum of nothing, is the end of the range.
                values[-1][exact == np.inf], values[-1][exact == -np.inf] = spec.format.max, spec.format.min
            if exact.dtype.kind in "iuO" and (wrapped := np.count_nonzero(values[-1] != exact)):
                notes.append(f"{wrapped:,} of the exact results do not fit {spec.format}, so they wrap around.")
        return values

    @cached_property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity(self.call, self.values, self.unrounded)

    @cached_property
    def formula_noise(self) -> FormulaNoise:
        return FormulaNoise(self.sensitivity)

    @cached_property
    def spreads(self) -> Sequence[Spread]:
        """For each output, the sizes that its noise follows: as the op states them, or else as measured."""
        if self.op.spread:
            values = self.values[0] if len(self.values) == 1 else tuple(self.values)
            inputs, self._inputs = self._inputs, []
            return self.apply(self.op.spread, values, *inputs or self.call.widened())
        return self.sensitivity.spreads if self.op.stepwise else ()

    @cached_property
    def magnitude(self) -> Array | None:
        """`sum(|terms|)` for each element of the first output, where the op sums."""
        return self.apply(self.op.terms.magnitude, *self.call.widened())[0] if self.op.terms.magnitude else None

    @cached_property
    def sums_exactly(self) -> bool:
        """Whether the terms are whole numbers so small that no partial sum rounds, in any order."""
        output = self.call.outputs[0].format
        if not self.op.terms.plain_sum or not output.is_float:
            return False
        whole = all(np.array_equal(x, np.trunc(x)) for x in self.call.widened())
        return whole and bool(np.all(self.magnitude is not None and self.magnitude <= 1 / output.working.unit_roundoff))

    def _go_wider(self) -> None:
        if not self.op.widens:
            if self.op.stepwise and self.sensitivity.is_float32:
                return
            self._notes.append("This reference runs in float64, so it is no better than a float64 output.")
            return
        if self.call.outputs[0].size * (1 if self.op.terms.shares_sums else self.call.term_count) > WIDE_LIMIT:
            self._notes.append(
                f"Past {WIDE_LIMIT:,} terms the reference is float64 too: it is no better than the "
                "output, and the derived tolerance allows for the errors of both."
            )
            return
        self._has_more_digits = True
        from ..tensors.wide import from_wide, to_wide  # mpmath loads only when float64 is judged.

        inputs = [to_wide(x) if x.dtype == np.float64 else x for x in self.call.widened()]
        for index, exact in enumerate(self.apply(self.op.reference, *inputs)):
            plain = self.values[index]
            if plain.dtype == np.float64:
                high, low = (part.reshape(plain.shape) for part in from_wide(exact))
                # mpmath has one zero, so the sign of a zero, and of its reciprocal, comes from float64.
                signless = ((high == 0) & (plain == 0)) | (np.isinf(high) & np.isinf(plain))
                if self.op.elementwise:  # An angle is π or −π by the sign of a zero.
                    has_zero = reduce(np.logical_or, (x == 0 for x in self.call.widened()))
                    signless |= has_zero & ~np.isclose(high, plain, equal_nan=True)
                self.values[index] = np.where(signless, plain, high)
                self.residuals[index] = np.where(signless, 0.0, low)


def reference_of(call: Call) -> Reference:
    """Computed once for a call, whichever routes and devices run it."""
    if "reference" not in call.derived:
        call.derived["reference"] = Reference(call)
    return call.derived["reference"]
