"""Errors that are small enough for a rounding of the inputs, but stay as the inputs move.

Rounding can stay too: that of a constant, of a table, or of a sum that absorbs a small term. So each test here
also rules those out.
"""

import numpy as np

from ..ops.accuracy import rms
from ..ops.operations import Operation
from ..tensors import Array, convert, widen
from .fit import NEARLY_ALL
from .noise import Noise
from .suspect import Suspect

_RUNS = 8
# The variance of the errors in a cell, over that of one rounding. A second rounding would double it.
_ONE_ROUNDING = 1.25
# What a library's function may be off by, in unit roundoffs of a typical cell.
_LIBRARY_ROUNDINGS = 256


def _spacing(suspect: Suspect) -> Array:
    """Small cells count as typical ones, since a careful approximation may give up the far tail of a function."""
    return suspect.format.spacing(np.maximum(np.abs(suspect.sample.reference), suspect.typical_size))


def _lasts(suspect: Suspect, least: Array) -> bool:
    """Whether some errors are over `least` in two runs, and most of those keep their sign in each later one."""
    sample, reruns = suspect.sample, suspect.reruns
    chosen = np.isfinite(sample.error) & (np.abs(sample.excess) > least)
    if not (chosen.any() and reruns.persists()):
        return False
    (second, *later), signs = reruns.moved(_RUNS), np.sign(sample.signed)
    chosen &= signs * second.excess > least / 2
    return bool(chosen.any() and later) and all(np.mean((signs * np.sign(one.excess))[chosen]) > 0.5 for one in later)


def has_a_direction(suspect: Suspect) -> bool:
    """Where a threshold is off, other cells fail in each run, but all to one side."""
    signs = np.sign(suspect.sample.signed[suspect.sample.fails])
    return bool(signs.size >= 16 and abs(signs.mean()) > 0.9) or _lasts(suspect, _spacing(suspect))


def _is_mostly_exact(suspect: Suspect) -> bool:
    """Whether nearly all the cells that 16-bit steps would move are correctly rounded."""
    assert suspect.reference
    sample = suspect.sample
    reach = suspect.at(suspect.reference.formula_noise.of_steps_alone[suspect.index], sample)
    shows = reach > 4 * sample.spacing
    return bool(shows.sum() >= 32 and np.mean(sample.excess[shows] == 0) > NEARLY_ALL)


def _rounds_once(suspect: Suspect) -> bool:
    """Whether what is drawn anew in each run is no more than the last rounding."""
    runs = list(suspect.reruns.moved(_RUNS))
    variances = np.var([cells.signed for cells in runs], axis=0, ddof=1)
    shares = 12 * variances / np.mean([np.square(cells.spacing) for cells in runs], axis=0)
    shares = shares[shares > 0]
    return bool(shares.size >= 256 and np.mean(np.minimum(shares, 3)) < _ONE_ROUNDING)


def _outward_share(errors: Array, exact: Array) -> float:
    """1 where every error leads away from zero, and −1 where each leads to it."""
    signs = np.sign(errors * exact)
    return float(signs.sum() / max(np.count_nonzero(signs), 1))


def _rounds_one_way(suspect: Suspect) -> bool:
    """Whether many whole numbers are off to one side, as they are not when the reference's steps are rounded."""
    assert suspect.noise
    even, unit = suspect.even_sample, suspect.noise.unit
    side = _outward_share(even.signed, even.reference)
    if suspect.format.is_float or even.fails.sum() < 64 or abs(side) < 0.95:
        return False
    if even.error.sum() < 0.9 * unit.unit_roundoff * np.abs(even.reference).sum():
        return False  # A scale that is rounded does that much.

    def watch(step: Operation) -> None:
        if step.result.dtype.kind == "f":
            step.result[...] = convert(step.result, unit)

    rounded = suspect.evaluate(suspect.inputs, watch=watch)
    if rounded is None or side * _outward_share(rounded - suspect.exact, suspect.exact) > 0.8:
        return False
    return all(side * _outward_share(cells.signed, cells.reference) > 0.9 for cells in suspect.reruns.moved(_RUNS))


def _is_no_coefficient(suspect: Suspect) -> bool:
    """The rounded taps of a stencil let a little of an offset through, and just as much where the data is rough."""
    assert suspect.noise
    inputs = suspect.reruns.nudged(0.02)
    if (rerun := suspect.reruns.on(inputs)) is None:
        return False
    errors = np.nan_to_num(np.abs(widen(rerun.output) - rerun.reference), posinf=0)
    if rms(suspect.at(errors, suspect.sample)) < rms(np.nan_to_num(suspect.sample.error, posinf=0)) / 4:
        return True
    return bool((errors > Noise(suspect.noise.reference.on(inputs), suspect.index).limit).any())


def is_no_wide_rounding(suspect: Suspect) -> bool:
    """For 32 bits or more, where an offset in the inputs can make the tolerance far larger than what a kernel loses."""
    assert suspect.noise
    if not (suspect.kernel and suspect.noise.spread and suspect.noise.unit.bits >= 32):
        return False
    sample, reruns, u = suspect.sample, suspect.reruns, suspect.noise.unit.unit_roundoff
    size = np.maximum(np.abs(sample.reference), suspect.typical_size)
    # A long sum may absorb that much of itself in each run.
    excess = np.nan_to_num(sample.error - max(_LIBRARY_ROUNDINGS, suspect.most_terms) * u * size, posinf=0)
    if not ((excess > 0).any() and reruns.persists(2)):
        return False
    reference = suspect.noise.reference
    scaled = suspect.evaluate([x * (1 - 8 * u) if i in reruns.movable else x for i, x in enumerate(suspect.inputs)])
    if scaled is None or not reruns.persists():
        return False
    # A constant that is rounded acts as one factor on the inputs does, or as a rounding of a step.
    excess -= np.abs(suspect.at(scaled, sample) - sample.reference)
    if reference.op.stepwise and (excess > 0).any():
        excess -= 2 * suspect.at(reference.formula_noise.limits_for_exact_inputs[suspect.index], sample)
    chosen = excess > 0
    if not chosen.any():
        return False
    # Terms that cancel exactly stop doing so when they move, and what they absorbed stays lost.
    runs = list(reruns.moved(_RUNS))
    is_alike = np.all([np.abs(one.reference - sample.reference) < size / 2 for one in runs], axis=0)
    first = sample.signed[chosen] / size[chosen]
    shares = np.array([first @ (one.signed[chosen] / size[chosen]) for one in runs]) / (first @ first)
    return bool(is_alike[chosen].mean() > 0.5 and (np.abs(shares - 1) < 0.5).all()) and _is_no_coefficient(suspect)


def has_no_step_to_blame(suspect: Suspect) -> bool:
    """A kernel that shows none of the noise of 16-bit steps has no claim to their lasting errors either."""
    assert suspect.noise
    # A coefficient that is rounded once and for all moves a cell as far as a rounding of the inputs does.
    of_coefficients = 2 * suspect.noise.sigma(suspect.sample.selection)
    if _lasts(suspect, np.maximum(_spacing(suspect), of_coefficients)) and _rounds_once(suspect):
        return True
    return (_lasts(suspect, _spacing(suspect)) and _is_mostly_exact(suspect)) or _rounds_one_way(suspect)
