"""The fit test: whether a hypothesis reproduces an output clearly better than the reference does."""

import math

import numpy as np

from ..tensors import Array, convert, same_value, widen
from .comparison import Cells

# The share of the cells that a fault of the whole output must reproduce.
NEARLY_ALL = 0.9
# How many times smaller than the reference's a hypothesis's residual must be.
LEAST_GAIN, LEAST_GAIN_WITH_OFFSET = 3, 7
# A hypothesis that misses some cells yields to a good one that misses none.
_GAIN_WITH_MISSES = 8
# The residual that noise leaves, as an rms share of the tolerance.
_MOST_RESIDUAL = 0.3


def distance(cells: Cells, predicted: Array) -> Array:
    """From the output to the prediction as the output's format would hold it. Special values match or are far off."""
    rounded = widen(convert(predicted, cells.format))
    apart = np.nan_to_num(np.abs(np.subtract(cells.output, rounded, dtype=float)), nan=np.inf, posinf=np.inf)
    return np.where(same_value(cells.output, rounded), 0, np.maximum(apart, not cells.format.is_float))


def gain(cells: Cells, predicted: Array, slack: Array, wrong: Array) -> float:
    """The rms residual against the rounded reference, over that against the rounded prediction.

    It is 0 where the prediction does not reproduce the output within `slack`.
    """
    own = distance(cells, predicted)
    close = own <= slack
    if close.mean() < NEARLY_ALL or close[wrong].mean() < NEARLY_ALL:
        return 0.0
    most = math.inf if close[wrong].all() else _GAIN_WITH_MISSES
    if not cells.format.is_float:
        return most
    # Zeros are near any small prediction.
    if not cells.output[wrong].any() and own[wrong].any():
        return 0.0
    own, plain, slack = own[close], distance(cells, cells.reference)[close], slack[close]
    residual = np.square(own / slack).sum()
    if residual > _MOST_RESIDUAL**2 * (own.size + 12):
        return 0.0
    # Half a spacing in one cell keeps a few lucky cells from counting as a perfect fit.
    floor = np.median(np.square(np.minimum(cells.format.spacing(predicted[close]) / 2 / slack, 1)))
    return min(most, math.sqrt((np.square(np.minimum(plain / slack, 1e9)).sum() + floor) / (residual + floor + 1e-30)))


def luck(cells: Cells, predicted: Array) -> float:
    """The odds that a false prediction comes as close to these wrong cells. Equal values count once."""
    seen = cells.output.astype(float)
    grain = np.maximum(cells.format.spacing(seen), np.array_equal(seen, np.trunc(seen))) / 2
    chances = np.fmin((distance(cells, predicted) + grain) / distance(cells, cells.reference), 1)
    return float(np.where(seen != 0, chances, 1)[np.unique(seen, return_index=True)[1]].prod())
