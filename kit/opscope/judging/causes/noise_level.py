"""Errors that no hypothesis reproduces, but whose kind shows when the kernel runs on other inputs."""

from collections.abc import Iterator

import numpy as np

from ...formats import Array, widen
from ..excuses import Excuses
from ..suspect import Explanation, Suspect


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
        if excuses.noise.unit.bits < 32 and suspect.most_terms >= 8:
            remedy = "Accumulate in float32, and round once at the end."
            yield Explanation("low_precision_accumulator", everywhere, story, remedy, gain=np.inf)
        yield Explanation("low_precision", everywhere, story, "Look for a step in a narrower format.", gain=np.inf)


def explain_overflow(suspect: Suspect) -> Iterator[Explanation]:
    """NaN, infinities and zeros that smaller inputs do not give."""
    lost = suspect.beyond & (~np.isfinite(suspect.output) | (suspect.output == 0)) & np.isfinite(suspect.reference)
    movable = suspect.reruns.movable
    if not movable or lost.sum() < 0.1 * suspect.beyond.sum():
        return
    for power in (4, 12):
        rerun = suspect.reruns.on([x * 2.0**-power if i in movable else x for i, x in enumerate(suspect.inputs)])
        if rerun and _relative_error(rerun.output[lost], rerun.reference[lost]) < 0.05:
            story = f"a step overflows on the way: these cells are right for inputs that are {2**power:,} times smaller"
            yield Explanation("overflow", suspect.beyond, story, "Subtract the maximum, scale first, or use float32.")
