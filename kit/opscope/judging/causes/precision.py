"""Results, inputs or sums that went through a narrower format, or were rounded toward zero."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...finding import Finding
from ...ops.accuracy import rms
from ...tensors import FLOAT16, FLOAT32, FORMATS, Array, Format, convert, round_to, same_value, widen
from ..comparison import Cells
from ..excuses import Excuses
from ..reruns import Rerun
from ..suspect import Fault, Suspect
from . import scale
from .ranges import looks_overflowed

_BFLOAT16 = FORMATS["bfloat16"]
_NARROWER = (_BFLOAT16, FLOAT16, FLOAT32)
# What tensor cores make of float32 operands.
_TF32 = replace(FLOAT32, name="TF32", mantissa_bits=10)
_INPUT_ROUNDINGS = ((_TF32, "away"), (_TF32, "zero"), (FLOAT16, "even"), (_BFLOAT16, "even"), (_BFLOAT16, "zero"))


def _through(narrow: Format, cells: Cells) -> Array:
    fits = same_value(widen(convert(cells.output, narrow)), cells.output)
    close = cells.error <= 2 * narrow.spacing(cells.reference) + cells.allowed
    return same_value(cells.output, widen(convert(cells.reference, narrow))) | (fits & close)


def explain(suspect: Suspect) -> Iterator[Finding]:
    sample, remedy = suspect.sample, f"Keep the computation in {suspect.format}."
    for narrow in (one for one in _NARROWER if one.mantissa_bits < suspect.format.mantissa_bits):
        finite = sample.output[np.isfinite(sample.output)]
        if np.isinf(sample.output).any() and finite.size and _through(narrow, sample).all():
            story = f"the result went through {narrow}, which ends at {narrow.max:.5g}"
            yield Finding("overflow", np.isinf(suspect.comparison.output), story, remedy)
        # Round numbers fit any format, so a few values prove nothing.
        if np.unique(finite).size >= 4:
            story = f"the result went through {narrow}: every output is a {narrow} value near the reference"
            yield from suspect.if_everywhere("low_precision", partial(_through, narrow), story, remedy)


def _cut_off(target: Format, cells: Cells) -> Array:
    computed = convert(cells.reference, FLOAT32) if target.bits < 32 else cells.reference
    return widen(round_to(computed, target, "toward_zero"))


def _is_one_nearer_zero(cells: Cells) -> Array:
    return np.asarray(~cells.fails | (cells.signed == -np.sign(cells.reference)))


def _explain_cut_quotients(suspect: Suspect) -> Iterator[Finding]:
    few, sample = suspect.witnesses, suspect.sample
    if np.unique(few.reference).size < 6 or not _is_one_nearer_zero(sample).all():
        return
    # An offset would move every value of one sign, and a truncation spares the exact ones.
    if not sample.fails[np.sign(sample.reference) == np.sign(few.reference[0])].all():
        story = "each wrong value is 1 nearer to zero than the reference, as when a quotient is cut off"
        yield Finding("truncation", suspect.beyond, story, "Round as the reference does.", gain=np.inf)


def explain_truncation(suspect: Suspect) -> Iterator[Finding]:
    few = suspect.witnesses
    if suspect.format.kind in ("int", "uint"):
        yield from _explain_cut_quotients(suspect)
    if (
        not suspect.format.is_float
        or np.count_nonzero(np.abs(few.output) < np.abs(few.reference)) < 0.8 * few.output.size
    ):
        return
    for target in (one for one in dict.fromkeys([suspect.format, *_NARROWER]) if one.bits <= suspect.format.bits):
        story = f"the result is cut off toward zero in {target}, so every error has one direction"
        predicted = partial(_cut_off, target)
        for found in suspect.guess("truncation", predicted, story, "Round to nearest."):
            # WGSL lets a driver round its own formats either way.
            yield replace(
                found, permitted=bool(suspect.plan) and target is suspect.format and target in (FLOAT16, FLOAT32)
            )


def _with_fewer_bits(x: Array, narrow: Format, mode: str) -> Array:
    steps = x / narrow.spacing(x)
    whole = np.rint(steps) if mode == "even" else np.trunc(steps + np.copysign(0.5, x) if mode == "away" else steps)
    return np.where(np.isfinite(x), whole * narrow.spacing(x), x)


def explain_inputs(suspect: Suspect) -> Iterator[Finding]:
    few, formats = suspect.witnesses, [spec.format for spec in suspect.call.specs] if suspect.reference else []
    if (
        not suspect.format.is_float
        or not suspect.is_small
        or np.median(few.error) > 0.2 * np.median(np.abs(few.reference))
    ):
        return
    for narrow, mode in _INPUT_ROUNDINGS:
        wider = [i for i, one in enumerate(formats) if one.mantissa_bits > narrow.mantissa_bits]
        singly = [[i] for i in wider]
        for chosen in [wider, *singly] if len(wider) > 1 else singly:
            inputs = [_with_fewer_bits(x, narrow, mode) if i in chosen else x for i, x in enumerate(suspect.inputs)]
            which = f"the input `{suspect.names[chosen[0]]}` is" if len(chosen) == 1 else "the inputs are"
            fate = "cut off" if mode == "zero" else "rounded"
            story = f"{which} {fate} to the {narrow.mantissa_bits + 1} bits of {narrow}"
            yield from suspect.guess("low_precision", suspect.evaluate(inputs), story, "Keep the operands' own format.")


def narrow_sum(simulate: Callable[[Suspect, Format], Iterable[tuple[str, Array]]]) -> Fault:
    """`simulate` gives the outputs, each with its order's name, of summing in a narrower format."""

    def explain(suspect: Suspect) -> Iterator[Finding]:
        # Zeros and infinities say nothing about precision.
        if not suspect.format.is_float or looks_overflowed(suspect.sample.output[suspect.wrong]).all():
            return
        wide = suspect.format.working
        for accumulator in (one for one in (FLOAT16, _BFLOAT16, FLOAT32) if one.bits < wide.bits):
            for order, predicted in simulate(suspect, accumulator):
                story = f"the sum is kept in {accumulator}: a {order} {accumulator} sum gives these values"
                remedy = f"Accumulate in {wide}, and round once at the end."
                yield from suspect.guess("low_precision_accumulator", predicted, story, remedy, far_fetched=False)

    return explain


def _is_rounding(suspect: Suspect, level: float) -> bool:
    """Any error may change with a large move. A rounding's does once the output moves by its own size."""
    assert suspect.noise and suspect.noise.spread
    even = suspect.even_sample
    # A narrow format leaves few cells with all of float32's digits.
    if suspect.noise.unit.bits >= 32 and suspect.is_beyond and np.mean(even.error < even.allowed / 8) > 0.4:
        return False
    gain = rms(suspect.at(suspect.noise.spread.steps, even)) / suspect.typical_size
    size = np.clip(2 * level / gain, 8 * suspect.noise.unit.unit_roundoff, 2.0**-6)
    return not suspect.reruns.stays_under(float(size))


def explain_noise(suspect: Suspect, excuses: Excuses) -> Iterator[Finding]:
    """Noise, as it changes with the inputs' last digits, and more of it than a careful kernel makes."""
    if not suspect.format.is_float or not suspect.kernel or not excuses.noise.spread:
        return
    everywhere, level = np.ones(suspect.shape, bool), Rerun(suspect.output, suspect.exact).relative_error()
    is_noise = suspect.reruns.persists() is False
    for i in suspect.reruns.movable:
        x = suspect.inputs[i]
        if x.size > 1 and abs(x.mean()) > 4 * x.std() > 0:
            # Noise under a root or a square keeps its sign, but not its value.
            if not is_noise and level < np.inf and suspect.reruns.stays_under(8 * excuses.noise.unit.unit_roundoff):
                continue
            centred = suspect.reruns.on(suspect.with_input(i, x - x.mean()))
            if centred and centred.relative_error() < np.fmin(level, 1) / 16:
                story = f"large terms cancel: the error goes when the mean is taken out of `{suspect.names[i]}`"
                yield Finding("cancellation", everywhere, story, "Subtract the mean first.", gain=np.inf)
    # A threshold that is off also hits other cells in each run, but it drops or adds whole values.
    is_dropped = (suspect.witnesses.output == 0) | (suspect.witnesses.reference == 0)
    if is_noise and level < 0.25 and excuses.is_noisy and is_dropped.mean() <= 0.25 and _is_rounding(suspect, level):
        story = (
            "the error is drawn anew when the inputs move a little, as rounding is, "
            f"but it is {level / excuses.noise.unit.unit_roundoff:,.0f} roundings of {excuses.noise.unit} in size"
        )
        remedy = "Look for a sum or a step that is kept in a narrow format."
        yield Finding("low_precision", everywhere, story, remedy, gain=np.inf)


def explain_bias(suspect: Suspect) -> Iterator[Finding]:
    """In 16 bits, a few ULP are enough to hide a factor of 1%, or a truncation."""
    if suspect.format.is_float and suspect.format.bits <= 16 and suspect.witnesses.output.size >= 16:
        yield from explain_truncation(suspect)
        yield from scale.explain(suspect)
        yield from _beside_a_rounded_array(suspect)


def _beside_a_rounded_array(suspect: Suspect) -> Iterator[Finding]:
    """Where the expected array is rounded too, the exact values are unknown, and only a pattern shows."""
    cells = suspect.sample
    ours, theirs = (values[suspect.wrong] for values in (cells.output, cells.reference))
    if suspect.wrong.mean() < 0.25 or np.unique(ours).size < 32:
        return
    if (np.abs(ours) < np.abs(theirs)).all() and cells.ulp.max() <= 1:
        story = "many cells are one step closer to zero than expected, and none is further from it"
        yield Finding("truncation", suspect.output != suspect.exact, story, "Round to the nearest value.")
    elif (
        suspect.format is FLOAT16 and same_value(widen(convert(cells.output, FORMATS["bfloat16"])), cells.output).all()
    ):
        story = "every value fits the 8 bits of bfloat16, and the expected ones do not"
        yield Finding("low_precision", suspect.output != suspect.exact, story, "Keep the result in float16.")
