"""An output, or an input, that is off by one factor."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...finding import Finding
from ...tensors import Array
from ..comparison import Cells
from ..suspect import Suspect

_REMEDY = "Check the divisor and any constant factor."


def _times(factor: float, cells: Cells) -> Array:
    return np.asarray(cells.reference * float(factor))


def _guess(suspect: Suspect, factor: float, meaning: str = "", *, far_fetched: bool = False) -> Iterator[Finding]:
    shown = f"{factor:.6g}" if abs(factor - 1) > 1e-4 else f"(1 {'+' if factor > 1 else '−'} {abs(factor - 1):.2g})"
    story = f"every output is {shown} times the reference{f': {meaning}' if meaning else ''}"
    return suspect.guess("wrong_scale", partial(_times, factor), story, _REMEDY, far_fetched=far_fetched)


def _is_no_rounding(suspect: Suspect, factor: float) -> bool:
    """A kernel may round a constant to its dtype, so a factor that close to 1 is no bug.

    With no reruns, the roundings of a row's own sum cannot be told from a constant's.
    """
    unit = suspect.noise.unit if suspect.noise and suspect.format.is_float else suspect.format
    return abs(factor - 1) > (1.5 if suspect.kernel else 2.5) * unit.unit_roundoff * unit.is_float


def _slope(suspect: Suspect, direction: Array, residual: Array) -> tuple[float, float]:
    """By least squares over the sample: the residual's multiple of the direction, and the share that this explains."""
    weights = 1 / (suspect.sample.allowed + (not suspect.format.is_float))
    usable = np.isfinite(direction * weights) & np.isfinite(residual * weights)
    a, b = (direction * weights)[usable], (residual * weights)[usable]
    return float(a @ b / (a @ a)), float((a @ b) ** 2 / (a @ a) / (b @ b))


def _has_factor(suspect: Suspect, factor: float) -> bool:
    """A single value with a wide tolerance fits some count by luck, so it must have the factor itself."""
    sample = suspect.sample
    if sample.output.size > 1:
        return True
    near = min(abs(factor - 1), factor) / 32 * np.abs(sample.reference) + 2 * suspect.format.spacing(sample.output)
    if not np.abs(sample.output - factor * sample.reference) <= near + 2e-6 * np.abs(sample.output):
        return False
    can_be_rerun = suspect.kernel and suspect.reruns.movable and suspect.format.bits >= 32 and abs(factor - 1) > 1e-3
    return not (can_be_rerun and suspect.witnesses.output.size) or _factor_of_reruns(suspect) is not None


def explain_by_count(suspect: Suspect) -> Iterator[Finding]:
    """The factors that a wrong count gives. These tell even where there is only one value."""
    yield from _guess(suspect, -1, "the sign is flipped")
    if not suspect.reference:
        return
    sizes = [size for spec in suspect.call.specs for size in (*spec.shape, spec.size)]
    is_custom = bool(suspect.call.op.stepwise)
    for n in dict.fromkeys(size for size in (sizes if is_custom else [suspect.call.term_count]) if size > 1):
        likely = {n / d: f"the divisor is {d:,} where it should be {n:,}" for d in (n + 1, n - 1)}
        if is_custom:  # Its own divisor may be n or n − 1, and the factors hardly differ.
            likely = {f: f"a divisor of about {n:,} is too {'small' if f > 1 else 'large'} by 1" for f in likely}
        likely |= {n: f"a division by {n:,} is missing", 1 / n: f"there is one division by {n:,} too many"}
        others = [] if is_custom else [*sizes, *(d for width in suspect.widths for d in (width, n + -n % width))]
        guesses = likely | {
            n / d: f"as if the divisor were {d:,} where it should be {n:,}"
            for d in others
            if d > 1 and n / d not in likely
        }
        for factor, meaning in guesses.items():
            may_be_rounding = is_custom and not _is_no_rounding(suspect, factor)
            # With no sum, nothing is counted.
            if not (may_be_rounding and suspect.most_terms < 4) and _has_factor(suspect, factor):
                yield from _guess(suspect, factor, meaning, far_fetched=may_be_rounding or factor not in likely)


def explain(suspect: Suspect) -> Iterator[Finding]:
    sample = suspect.sample
    factor = 1 + _slope(suspect, sample.reference.astype(float), sample.signed)[0]
    # With few distinct values, any error looks like a factor.
    if np.unique(suspect.witnesses.reference).size >= 3 and abs(factor) > 1e-30 and _is_no_rounding(suspect, factor):
        yield from _guess(suspect, factor, far_fetched=True)
    elif 0 < suspect.witnesses.output.size <= sample.output.size < 3 and (kept := _factor_of_reruns(suspect)):
        yield from _guess(suspect, kept)


def _factor_of_reruns(suspect: Suspect) -> float | None:
    """One value has some factor to any other, so it must keep that factor for quite other inputs."""
    factor, movable = suspect.witnesses.output[0] / suspect.witnesses.reference[0], suspect.reruns.movable
    for run in range(4 if movable and abs(factor) > 1e-30 else 0):
        random = np.random.default_rng(run)
        rerun = suspect.reruns.on(
            [x * random.uniform(0, 1, x.shape) if i in movable else x for i, x in enumerate(suspect.inputs)]
        )
        most = min(abs(factor - 1) / 8, 8 * abs(factor) * suspect.format.unit_roundoff + abs(factor - 1) / 100)
        if not rerun or not (np.abs(rerun.output.astype(float) / rerun.reference - factor) < most).all():
            return None
    return float(factor) if movable and abs(factor) > 1e-30 else None


def fitted_factor(suspect: Suspect, evaluate: Callable[[float], Array | None]) -> tuple[float, Array] | None:
    """The factor at which `evaluate` comes closest to the output, by the secant method, and its values there."""
    sample = suspect.sample
    before, values, factor = 1.0, sample.reference.astype(float), 1.01
    # Whole numbers move only in jumps, which any small factor sets off alike.
    if np.unique(suspect.witnesses.reference).size < 4 or np.array_equal(values, np.trunc(values)):
        return None
    for turn in range(7):
        if (predicted := evaluate(factor)) is None:
            return None
        at = suspect.at(predicted, sample)
        step, share = _slope(
            suspect, (at - values) / (factor - before), sample.output - at + (at - values) * (not turn)
        )
        if not turn and not share > 0.3:
            return None
        if turn and not share > 0.02:
            break
        before, values, factor = (before, values, 1 + step) if not turn else (factor, at, factor + step)
    else:
        return None
    return (factor, predicted) if _is_no_rounding(suspect, factor) else None


def explain_inputs(suspect: Suspect) -> Iterator[Finding]:
    for i, x in enumerate(suspect.inputs):
        scaled = partial(lambda at, values, factor: suspect.evaluate(suspect.with_input(at, values * factor)), i, x)
        if x.dtype.kind == "f" and (fitted := fitted_factor(suspect, scaled)):
            story = f"the output is what {fitted[0]:.5g} times the input `{suspect.names[i]}` gives"
            yield from suspect.guess("wrong_scale" if fitted[0] > 0 else "wrong_formula", fitted[1], story, _REMEDY)


def _by_line(suspect: Suspect, leaders: Callable[[Array], Array]) -> Callable[[Cells], Array]:
    """The reference, times the factor that the output has to it at each cell's leader."""

    def predicted(cells: Cells) -> Array:
        leading = suspect.derived.cells(leaders(cells.positions))
        return np.asarray(cells.reference * np.nan_to_num(leading.output / leading.reference, nan=1))

    return predicted


def explain_by_row(suspect: Suspect) -> Iterator[Finding]:
    """One factor for each row, or for each lane of each row, read off the output itself."""
    shape, few, reference = suspect.shape, suspect.witnesses, suspect.comparison.reference
    # The factors must move the output far beyond rounding, so that noise cannot pass for them.
    if not suspect.format.is_float or np.median(few.ratio) < 2 or np.mean(few.output == 0) > 0.5:
        return
    for axis in (axis for axis in reversed(range(len(shape))) if shape[axis] >= 4):
        stride = int(np.prod(shape[axis + 1 :]))
        largest = np.abs(reference[(slice(None),) * axis + (slice(256),)]).argmax(axis).reshape(-1)

        def leaders(flat: Array, size: int = shape[axis], stride: int = stride, largest: Array = largest) -> Array:
            outer, inner = flat // (size * stride), flat % stride
            return np.asarray((outer * size + largest[outer * stride + inner]) * stride + inner)

        predicted = _by_line(suspect, leaders)
        factors = predicted(suspect.sample) / suspect.sample.reference
        line = "row" if axis == len(shape) - 1 else f"line along axis {axis}"
        low, high = np.fmin.reduce(factors), np.fmax.reduce(factors)
        story = f"each {line} is the reference times a factor of its own, from {low:.7g} to {high:.7g}"
        yield from suspect.guess("wrong_scale", predicted, story, "Check the factor or the divisor that comes with it.")
    if (threads := suspect.threads) and shape and shape[-1] >= 8:
        predicted = _by_line(suspect, lambda flat: flat - flat % shape[-1] + flat % shape[-1] % threads // 4 * 4)
        story = "the lanes of a workgroup scale one row by different factors, so they disagree about its total"
        remedy = "Put a workgroupBarrier() between writing shared memory and reading it."
        yield from suspect.guess("lane_error", predicted, story, remedy)
