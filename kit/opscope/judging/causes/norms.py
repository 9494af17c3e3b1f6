"""How softmax and the norms go wrong."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...finding import Finding
from ...ops import Call
from ...ops.accuracy import rms
from ...ops.normalise.geometry import Geometry
from ...tensors import FLOAT16, Array, Format
from ..comparison import Cells
from ..suspect import Prediction, Suspect
from .ranges import SUBTRACT_MAXIMUM, looks_overflowed
from .term_rows import TermRows, by_rows

_NO_EPSILON, _ADD_EPSILON = "epsilon is left out", "Add it to the variance, under the square root."


def explain_unshifted(suspect: Suspect) -> Iterator[Finding]:
    """A softmax that does not subtract the row's maximum."""
    geometry, limits, x = suspect.call.op.structure(suspect.call), suspect.format.working, suspect.inputs[0]
    if np.abs(x).max() + math.log(geometry.rows.terms) < min(16, math.log(suspect.format.max)) or np.abs(x).max() < 6:
        return
    values = geometry.matrix(x)
    sums = np.exp(np.where(values < np.inf, values, 0)).sum(-1, keepdims=True)
    sums, lost = geometry.restore(sums), looks_overflowed(suspect.output)
    whole_row = geometry.restore(geometry.matrix(lost).all(-1, keepdims=True))
    for narrowest in dict.fromkeys([limits, suspect.format]):
        story = f"exp(x) overflowed on the way: {narrowest} ends at exp({math.log(narrowest.max):.1f})"
        yield Finding("overflow", whole_row & (sums > narrowest.max), story, SUBTRACT_MAXIMUM)
    for narrowest in dict.fromkeys([limits, suspect.format]):
        cells = (suspect.exact < math.log(narrowest.min_normal)) & (suspect.output == -np.inf).any()
        story = f"the logarithm is taken of a probability that is too small for {narrowest}"
        yield Finding("underflow", cells & ~whole_row, story, "Compute x − max − log Σ exp(x − max).")
    story = f"without the row's maximum, exp(x) falls under the normal numbers of {limits}"
    tiny = np.isfinite(suspect.exact) & (x < math.log(limits.min_normal)) & (sums > 0) & (sums < 1)
    if tiny.any() and (predicted := suspect.on_host("naive")) is not None:
        yield Finding("underflow", tiny & (lost | suspect.reproduces(predicted)), story, SUBTRACT_MAXIMUM)
    if (suspect.exact < 0).any() and (predicted := suspect.on_host("naive")) is not None:
        # log(sum) is as large as the logits, so its rounding error is too.
        cells = (np.log(sums) > 16) & suspect.reproduces(predicted, 4 * limits.spacing(np.log(sums)))
        story = "x − log Σ exp(x) subtracts two large numbers that nearly agree"
        yield Finding("cancellation", cells, story, SUBTRACT_MAXIMUM)


def _parts(geometry: Geometry, inputs: list[Array]) -> tuple[Array, Array, Array]:
    """x, the gain and the bias, as rows."""
    x = geometry.matrix(inputs[0])
    given: list[Any] = [geometry.matrix(parameter, parameter=True) for parameter in inputs[1:3]]
    gain, bias = (np.broadcast_to(part, x.shape) for part in given + [1.0, 0.0][len(given) :])
    return x, gain, bias


def _mean(rows: Array, count: int | None = None) -> Array:
    return rows.sum(-1, keepdims=True) / (rows.shape[-1] if count is None else count)


def term_rows_of(geometry: Geometry, call: Call, inputs: list[Array]) -> TermRows | None:
    if geometry.given:
        return None
    x, gain, bias = _parts(geometry, inputs)
    centred, n = geometry.centred, x.shape[1]

    def outputs(part: slice, terms: Array) -> Iterator[Array]:
        row = x[part]
        # Either statistic may have the fault, or both; and the divisor may count the terms that were taken.
        for of_mean, of_variance in ((terms, terms), (terms, row), (row, terms)) if centred else ((terms, terms),):
            for count in (n, None):
                mean = _mean(of_mean, count) * centred
                variances = [_mean(np.square(of_variance - mean), count)]
                if of_mean is of_variance and centred:
                    variances.append(_mean(np.square(terms), count) - mean**2)
                for variance in variances:
                    yield (row - mean) / np.sqrt(variance + call.attrs["epsilon"]) * gain[part] + bias[part]

    return by_rows(geometry, call, x, outputs)


def _other_epsilons(suspect: Suspect, predict: Callable[[float], Prediction]) -> Iterator[Finding]:
    if not (epsilon := suspect.call.attrs["epsilon"]):
        return
    yield from suspect.guess("missing_epsilon", predict(0), _NO_EPSILON, _ADD_EPSILON, far_fetched=False)
    for other in (epsilon * factor for factor in (0.1, 10, 0.01, 100)):
        story = f"epsilon is {other:.3g}, and the case has {epsilon:.3g}"
        yield from suspect.guess("wrong_formula", predict(other), story, _ADD_EPSILON)


def explain_formula(suspect: Suspect) -> Iterator[Finding]:
    geometry: Geometry = suspect.call.op.structure(suspect.call)
    if geometry.given:
        return
    rows, gain, bias = _parts(geometry, suspect.inputs)
    gain, bias = geometry.restore(gain), geometry.restore(bias)
    row_of = geometry.restore(np.arange(len(rows), dtype=np.int32)[:, None]).ravel()
    centred, n, epsilon = geometry.centred, rows.shape[1], suspect.call.attrs["epsilon"]
    mean = _mean(rows)
    offsets = rows - mean
    about_mean, deviation = _mean(offsets * offsets), _mean(np.abs(offsets if centred else rows))
    about_zero, centre = about_mean + mean * mean, mean * centred
    variance = about_mean if centred else about_zero

    def normalised(shift: Array, divisor: Array, cells: Cells) -> Array:
        row = row_of[cells.selection]
        scores = (suspect.at(suspect.inputs[0], cells) - shift[row, 0]) / divisor[row, 0]
        return np.asarray(scores * suspect.at(gain, cells) + suspect.at(bias, cells))

    def standard(shift: Array, square: Array, added: float = epsilon) -> Callable[[Cells], Array]:
        return partial(normalised, shift, np.sqrt(square + added))

    yield from _other_epsilons(suspect, partial(standard, centre, variance))
    counts = [n - 1, 1, n + 1, len(rows), *(c for width in suspect.widths for c in (width, n + -n % width))]
    formulas: dict[str, Callable[[Cells], Array]] = {
        "epsilon is added outside the square root": partial(normalised, centre, np.sqrt(variance) + epsilon),
        "the square root is missing": partial(normalised, centre, variance + epsilon),
        "it multiplies by the deviation where it should divide": partial(
            normalised, centre, (variance + epsilon) ** -0.5
        ),
        "the variance is taken about 0, not about the mean": standard(centre, about_zero),
        "the deviations are not squared": standard(centre, deviation),
        "the mean is not subtracted from x": standard(0 * mean, variance),
        "the mean is never subtracted": standard(0 * mean, about_zero),
        "the mean is subtracted, which this norm does not do": standard(mean, about_mean),
        "the bias is added before the scale": lambda cells: (
            cells.reference + suspect.at(bias, cells) * (suspect.at(gain, cells) - 1)
        ),
    }
    remedy = "Check the kernel against (x − mean) / √(variance + ε) × scale + bias." if centred else ""
    for count in dict.fromkeys(count for count in counts if count not in (0, n)):
        story = f"the sum of squares is divided by {count:,} where it should be {n:,}"
        yield from suspect.guess("wrong_scale", standard(centre, variance * n / count), story, remedy)
    for story, predicted in formulas.items():
        yield from suspect.guess("wrong_formula", predicted, story, remedy)


def explain_statistics(suspect: Suspect) -> Iterator[Finding]:
    """Fits each row's output with a mean and a deviation of its own."""
    op = suspect.call.op if suspect.reference and not suspect.index else None
    if not op or not op.routes or op.is_composite or not op.name.endswith("_normalization"):
        return
    geometry: Geometry = op.structure(suspect.call)
    if geometry.given or geometry.rows.terms < 6:
        return
    x, gain, bias = _parts(geometry, suspect.inputs)
    scores, offsets = (geometry.matrix(suspect.output) - bias) / gain, x - _mean(x) * geometry.centred
    slope = _mean(scores * offsets) / _mean(offsets * offsets)
    story, remedy = "each row is divided by a wrong deviation", "Check how the row's sum of squares is gathered."
    yield from suspect.guess("wrong_scale", geometry.restore(offsets * slope * gain + bias), story, remedy)
    story, remedy = "each row is shifted by a wrong mean", "Check how the row's sum is gathered."
    shifted = geometry.restore((offsets * slope + _mean(scores)) * gain + bias)
    yield from suspect.guess("wrong_statistics", shifted, story, remedy)


def _fits_one_pass(suspect: Suspect, geometry: Geometry, mean: Array, variance: Array) -> Array:
    """For each row. mean(x²) - mean(x)² is off by up to n roundings of mean², which rescales a whole row alike."""
    roundings = 2 * geometry.rows.terms * suspect.format.working.unit_roundoff
    lost = roundings * mean**2 / (variance + suspect.call.attrs["epsilon"])
    if suspect.index:
        # The other outputs have one value a row: only 1 / deviation can show this fault.
        got, right = (y.reshape(-1, 1) for y in (suspect.output, suspect.exact))
        return (suspect.index == 2) & (~(np.abs((right / got) ** 2 - 1) > lost) | (geometry.kind == "batch"))
    *_, bias = _parts(geometry, suspect.inputs)
    got, right = geometry.matrix(suspect.output) - bias, geometry.matrix(suspect.exact) - bias
    factor = (got * right).sum(-1, keepdims=True) / (right * right).sum(-1, keepdims=True)
    slack = geometry.matrix(suspect.limit) * np.maximum(factor, 1) + suspect.format.spacing(got + bias)
    rescaled = (np.abs(got - factor * right) <= 2 * slack).all(-1, keepdims=True) & (np.abs(factor**-2 - 1) <= lost)
    # A variance that is only noise is negative in about half of the rows, not in all of many.
    negative = ~np.isfinite(got).any(-1, keepdims=True)
    return rescaled | (negative & (lost >= 1) & (len(got) < 5 or not negative.all()))


def explain_numerics(suspect: Suspect) -> Iterator[Finding]:
    geometry, x = suspect.call.op.structure(suspect.call), suspect.inputs[0]
    if geometry.given or not x.size:
        return
    rows, n = geometry.matrix(x), geometry.rows.terms
    finite = np.where(np.isfinite(rows), rows, 0)
    mean = finite.mean(-1, keepdims=True) * geometry.centred
    squares = np.square(finite - mean).sum(-1, keepdims=True)

    def spread(per_row: Array) -> Array:
        """A fact about each row, at each cell of the output under suspicion."""
        return per_row.reshape(suspect.shape) if suspect.index else geometry.restore(per_row)

    peak = np.maximum(squares, np.abs(finite).sum(-1, keepdims=True))
    offset = mean**2 > 4 * squares / n
    if not suspect.is_small and peak.max() < FLOAT16.max and not offset.any():
        return
    # An infinite variance leaves each output at its bias.
    collapsed = looks_overflowed(suspect.output)
    if suspect.index == 0 and len(suspect.inputs) > 2:
        collapsed |= suspect.reproduces(geometry.restore(geometry.matrix(suspect.inputs[2], parameter=True)), 0)

    def overflowed(accumulator: Format, reproduced: Any = True) -> Finding:
        story = f"a sum over the row overflowed on the way: {accumulator} ends at {accumulator.max:.3g}"
        cells = reproduced & collapsed & spread(peak >= accumulator.max * 0.999)
        return Finding("overflow", cells, story, "Keep the statistics in float32, and scale huge rows first.")

    yield overflowed(suspect.format.working)

    if suspect.index == 0 and suspect.call.attrs["epsilon"] and not np.isfinite(suspect.output).all():
        predicted = suspect.evaluate(suspect.inputs, epsilon=0.0)
        yield from suspect.guess("missing_epsilon", predicted, _NO_EPSILON, _ADD_EPSILON, far_fetched=False)

    if offset.any():
        offset &= _fits_one_pass(suspect, geometry, mean, squares / n)
    # Another epsilon can be as large, but what cancellation leaves changes as the inputs move.
    is_slight = rms(suspect.even_sample.error) < suspect.typical_size / 4
    if offset.any() and is_slight and suspect.reruns.persists() and suspect.reruns.keeps_size():
        offset[...] = False
    story = "the variance was taken as mean(x²) − mean(x)², which cancels when the mean is far from 0"
    yield Finding("cancellation", spread(offset), story, "Subtract the mean first, or use Welford's method.")

    if (narrow := suspect.on_host("float16_accumulator")) is not None:
        reproduced = suspect.reproduces(narrow)
        # Any NaN matches any other, so float16 must be right about the other cells too.
        yield overflowed(FLOAT16, reproduced & (reproduced.mean() >= 0.9))
        story, remedy = "the statistics are summed in float16", "Keep the statistics in float32."
        yield from suspect.guess("low_precision_accumulator", narrow, story, remedy, far_fetched=False)
