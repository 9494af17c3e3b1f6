"""Errors that no hypothesis reproduces, but whose kind shows when the kernel runs on other inputs."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ...formats import Array, widen
from ..excuses import Excuses
from ..suspect import Explanation, Suspect
from .accumulators import ruined


def _relative_error(output: Array, reference: Array) -> float:
    return float(np.linalg.norm(np.ravel(widen(output) - reference)) / np.linalg.norm(np.ravel(reference)))


def explain(suspect: Suspect, excuses: Excuses) -> Iterator[Explanation]:
    """Noise, as it changes with the inputs' last digits, and more of it than a careful kernel makes."""
    if not suspect.format.is_float or not suspect.kernel or not excuses.noise.spread:
        return
    everywhere, level = np.ones(suspect.shape, bool), _relative_error(suspect.comparison.output, suspect.reference)
    is_noise = suspect.reruns.persists() is False
    for i in suspect.reruns.movable if is_noise or np.isnan(level) else ():
        x = suspect.inputs[i]
        if x.size > 1 and abs(x.mean()) > 4 * x.std() > 0:
            centred = suspect.reruns.on(suspect.with_input(i, x - x.mean()))
            if centred and _relative_error(centred.output, centred.reference) < np.fmin(level, 1) / 16:
                story = f"large terms cancel: the error goes when the mean is taken out of `{suspect.names[i]}`"
                yield Explanation("cancellation", everywhere, story, "Subtract the mean first.", gain=np.inf)
    if is_noise and level < 0.25 and excuses.is_noisy:
        story = (
            "the error is drawn anew when the inputs move a little, as rounding is, "
            f"but it is {level / excuses.noise.unit.unit_roundoff:,.0f} roundings of {excuses.noise.unit} in size"
        )
        remedy = "Look for a sum or a step that is kept in a narrow format."
        yield Explanation("low_precision", everywhere, story, remedy, gain=np.inf)


def explain_range(suspect: Suspect) -> Iterator[Explanation]:
    """Small values that come out as 0, and errors that smaller inputs do not give."""
    output, size, wrong = suspect.output, np.abs(suspect.reference), suspect.beyond
    zeros = wrong & (output == 0)
    threshold = size[zeros].max(initial=0)
    if suspect.format.is_float and zeros.sum() > 0.1 * wrong.sum() and (size > 16 * threshold).any():
        if np.mean(output[(size > 0) & (size < threshold / 2)] == 0) > 0.99:
            story = (
                f"values under about {threshold:.2g} come out as 0, so a step on the way is too small for its format"
            )
            yield Explanation(
                "underflow", size < 1000 * threshold, story, "Scale the values up, or use a wider format."
            )
    lost = wrong & ruined(output) & np.isfinite(size)
    movable = suspect.reruns.movable
    if np.isnan(output[wrong]).all() and any((suspect.inputs[i] == 0).any() for i in movable):
        filled = [np.where(x == 0, np.abs(x).mean(), x) if i in movable else x for i, x in enumerate(suspect.inputs)]
        if (rerun := suspect.reruns.on(filled)) and np.isfinite(rerun.output).all():
            story = "zeros in the inputs give NaN, as in 0 / 0 or 0 × log 0: without them, it is gone"
            yield Explanation("missing_epsilon", wrong, story, "Guard the division or the logarithm.")
    quantised = [i for i, spec in enumerate(suspect.call.specs) if spec.format.name in ("int8", "uint8")]
    largest = sorted(quantised, key=lambda i: -suspect.inputs[i].size)
    experiments = [(movable, lost)] * bool(lost.sum() > 0.1 * wrong.sum()) + [([i], wrong) for i in largest[:2]]
    for (chosen, cells), power in product(experiments, (4, 6, 12)):
        smaller = [
            (x * 2.0**-power if x.dtype.kind == "f" else x >> power) if i in chosen else x
            for i, x in enumerate(suspect.inputs)
        ]
        rerun = suspect.reruns.on(smaller) if chosen and all(np.ptp(smaller[i]) != 0 for i in chosen) else None
        if rerun and _relative_error(rerun.output[cells], rerun.reference[cells]) < min(
            0.05, np.nan_to_num(_relative_error(output[cells], suspect.reference[cells]), nan=1) / 16
        ):
            story = f"a step overflows on the way: these cells are right for inputs that are {2**power:,} times smaller"
            yield Explanation("overflow", wrong, story, "Subtract the maximum, scale first, or use a wider format.")
