"""Lessons 5 to 8: overflow on the way, builtins, tolerances, and quantising."""

import math
import statistics
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from ..tensors import Array
from .checking import NUMBER, NUMBERS, TRUTH, Form, exercise, expect, is_numeric

_PAIR = Form(
    "two arrays, as in `return elements, scales`",
    lambda value: isinstance(value, tuple | list) and len(value) == 2 and all(map(is_numeric, value)),
)


# Lesson 5 gives float64 inputs, so that a wider format is no way out.
def _agrees(answer: Any, reference: Callable[[list[float]], float], *samples: list[float]) -> None:
    for values in samples:
        result = answer(np.array(values, np.float64))
        expect(np.asarray(result).itemsize <= 8, "A format wider than float64 only moves the limit. Mend the formula.")
        exact, given = reference(values), float(result)
        expect(math.isclose(given, exact, rel_tol=1e-9), f"For {values} you gave {given:.12g}, not {exact:.12g}.")


@exercise("5.1", "Shift the scores as softmax does. Here the shift does not cancel: what undoes it?", returns=NUMBER)
def _log_sum_exp(answer: Any) -> str:
    def reference(values: list[float]) -> float:
        return float(sum((Decimal(value).exp() for value in values), Decimal(0)).ln())

    _agrees(answer, reference, [1, 2, 3], [1000, 1000], [-2000, -2001], [-30_000, 0, 20_000], [5])
    return "No power overflows, and their sum cannot vanish."


@exercise(
    "5.2", "Bring the values near 1 before you square them. Mind their signs, and what you divide by.", returns=NUMBER
)
def _length(answer: Any) -> str:
    samples: list[list[float]] = [[3, 4], [3e200, 4e200], [3e-200, 4e-200], [-1e300, 1, -2e300], [-5, 0], [0, 0]]
    _agrees(answer, lambda values: math.hypot(*values), *samples)
    return "Your length is right from 1e-200 to 1e300, and at zero."


@exercise(
    "5.3", "Moving every value by the same amount leaves the variance as it is. Which amount helps?", returns=NUMBER
)
def _variance(answer: Any) -> str:
    timestamps: list[float] = [1_700_000_000 + seconds for seconds in (0, 1, 2, 3)]
    _agrees(answer, statistics.pvariance, [1, 2, 3, 4], timestamps, [-1e12, -1e12 + 0.5], [1e9, 1e9], [-3, 1, 8])
    return "Your variance depends on the spread of the values, and not on how far they are from zero."


def _wraps(name: str, answer: Any, builtin: Callable[..., Array], exact: Array, *inputs: Array) -> None:
    calls = []

    def watched(in_place_of_nan: float, *operands: Any) -> Array:
        calls.append(operands)
        result = builtin(*(np.asarray(operand, np.float32) for operand in operands))
        return np.where(np.isnan(result), np.float32(in_place_of_nan), result)

    quiet = " That is on a driver that gives 0 in place of NaN, as WGSL allows. Guard what goes into `builtin`."
    for in_place_of_nan, remark in ((np.nan, ""), (0.0, quiet)):
        given = np.asarray(answer(*(x.copy() for x in inputs), partial(watched, in_place_of_nan)), np.float64)
        expect(calls, "Your function never called `builtin`. A shader has no other way to get this function.")
        expect(given.shape == exact.shape, f"For inputs of shape {exact.shape} you gave the shape {given.shape}.")
        right = np.isclose(given, exact, rtol=1e-5, atol=0)
        at = int(right.argmin())
        call = f"{name}({', '.join(f'{values[at]:g}' for values in inputs)})"
        expect(right.all(), f"For {call} you gave {given[at]:.7g}, and it is {exact[at]:.7g}.{remark}")


def _textbook_tanh(x: Array) -> Array:
    grown = np.exp(2 * x.astype(np.float64)).astype(np.float32)
    return (grown - 1) / (grown + 1)


@exercise(
    "6.1",
    "There are two ends to mend. Past which x is tanh 1 to float32's precision? Near zero, use `np.where` to "
    "switch to the short formula: the switch must lie where both it and the builtin have five digits.",
    returns=NUMBERS,
)
def _tanh(answer: Any) -> str:
    sizes = np.concatenate([[120, 1e-8, 0], np.geomspace(1e-30, 1e30, 61), np.geomspace(1e-4, 50, 400)])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    _wraps("tanh", answer, _textbook_tanh, np.tanh(x.astype(np.float64)), x)
    return "The builtin now works only where it is good, and your tanh has five digits from 1e-30 to 1e30."


@exercise(
    "6.2",
    "Give the builtin only positive bases. For which exponents does a negative base keep its sign?",
    returns=NUMBERS,
)
def _pow(answer: Any) -> str:
    x, y = (grid.ravel() for grid in np.meshgrid([-2, -3, -0.5, -1, 1.5, 7], [3, 2, 0, 1, -1, -2, -3, 6]))
    _wraps("pow", answer, lambda a, b: np.exp2(b * np.log2(a)), x**y, x.astype(np.float32), y.astype(np.float32))
    return "The builtin finds the size, and you supply the sign. That works on every driver."


@exercise(
    "7.1",
    "An error of scale e moves a cell by e × |expected|. Set that equal to what the cell is allowed, and solve "
    "for e. One failing cell fails the test.",
    returns=NUMBER,
)
def _power(answer: Any) -> str:
    for expected, atol, rtol in (
        ([0.001, 0.002], 0.01, 0.01),
        ([0.5, -8.0, 2.0], 0.1, 0.001),
        ([0.0, 40.0], 1.0, 0.0),
        ([3.0, 5.0], 0.0, 0.02),
    ):
        given, right = float(answer(np.array(expected), atol, rtol)), rtol + atol / max(map(abs, expected))
        expect(
            abs(given - right) <= 0.01 * right,
            f"For {expected} with atol={atol:g} and rtol={rtol:g} you gave {given:.4g}, "
            f"but the test starts to fail at an error of {right:.4g}.",
        )
    return "The largest output decides: it is where `atol` counts for least."


@exercise(
    "7.2", "How many additions are there, and how large can a running total get if nothing cancels?", returns=NUMBER
)
def _sum_bound(answer: Any) -> str:
    rng = np.random.default_rng(7)
    noise = rng.normal(size=100)
    rows = {
        "100 values near 1e-9": rng.uniform(1e-9, 2e-9, 100),
        "100 values near -1e9": rng.uniform(-2e9, -1e9, 100),
        "200 values that cancel": rng.permutation(np.concatenate([noise, -noise])),
        "1,000 copies of 0.1": np.full(1000, 0.1),
        "4 values near 1": rng.uniform(1, 2, 4),
    }
    _try_sums(answer, rows, sort=True)
    return "Correct sums pass in three orders, at any scale, and a dropped term does not."


@exercise("7.3", "Take 6 σ. The running total follows the terms' squares, and also the sum itself.", returns=NUMBER)
def _sum_noise(answer: Any) -> str:
    rng = np.random.default_rng(7)
    noise = rng.normal(size=5000)
    rows = {
        "100 values near 1e-9": rng.uniform(1e-9, 2e-9, 100),
        "10,000 values that cancel": rng.permutation(np.concatenate([noise, -noise])),
        "20,000 values near -1e9": rng.uniform(-2e9, -1e9, 20_000),
        "200,000 values of both signs": rng.normal(size=200_000),
    }
    _try_sums(answer, rows, sort=False)
    return "Even among 200,000 terms, you would notice a missing one."


def _try_sums(answer: Any, rows: dict[str, Any], *, sort: bool) -> None:
    for name, row in rows.items():
        x = row.astype(np.float32)
        allowed, exact = float(answer(x.copy())), x.sum(dtype=np.float64)
        orders = [x, x[::-1], np.sort(x)] if sort else [x, x[::-1]]
        honest = max(abs(float(np.cumsum(order)[-1]) - exact) for order in orders)
        bug = float(np.abs(x).mean())
        start = f"For {name} you allow {allowed:.3g}"
        expect(allowed >= honest, f"{start}, but a correct float32 sum is off by {honest:.3g}.")
        expect(allowed < bug, f"{start}, so a sum that drops a typical term, {bug:.3g}, would pass.")
        worst = x.size * 2.0**-24 * float(np.abs(x).sum())
        expect(allowed <= 10 * worst, f"{start}, far more than rounding can ever lose. Derive it from u = 2⁻²⁴.")


@exercise(
    "7.4",
    "Every comparison with NaN is False, and inf - inf is NaN. List the ways in which a cell can be right, "
    "and ask that every cell is right in one of them. `nan_to_num` would hide what you are looking for.",
    returns=TRUTH,
)
def _close(answer: Any) -> str:
    nan, inf, largest = np.nan, np.inf, np.finfo(np.float64).max
    for output, expected, right in (
        (2.0, 2.0, True),
        (nan, 2.0, False),
        (2.0, nan, False),
        (nan, nan, True),
        (inf, inf, True),
        (-inf, inf, False),
        (inf, 2.0, False),
        (2.0, inf, False),
        (nan, inf, False),
        (nan, 0.0, False),  # This and the next two are what `nan_to_num` makes equal.
        (0.0, nan, False),
        (inf, largest, False),
        (2.05, 2.0, True),
        (1.5, 2.0, False),
        (100.5, 100.0, False),
    ):
        given = bool(answer(np.array([1.0, output]), np.array([1.0, expected]), 0.1))
        expect(
            given == right,
            f"For the output [1, {output:g}], the expected [1, {expected:g}] and 0.1 allowed, you gave {given}.",
        )
    return "A cell now has to show that it is right, so a NaN cannot slip through."


@exercise(
    "8.1",
    "Make each row's largest magnitude land on 448; `axis=1, keepdims=True` helps. What does a row of zeros get?",
    returns=_PAIR,
)
def _row_scales(answer: Any) -> str:
    rng = np.random.default_rng(8)
    rows = {
        "values near 1": rng.normal(size=32),
        "values near 1e-6": rng.normal(0, 1e-6, 32),
        "values near 1e6": rng.normal(0, 1e6, 32),
        "negative values": -rng.uniform(0.1, 50, 32),
        "zeros": np.zeros(32),
    }
    x = np.array(list(rows.values()), np.float32)
    elements, scales = map(np.asarray, answer(x.copy()))
    expect(elements.dtype == ml_dtypes.float8_e4m3fn, f"Your elements are {elements.dtype}, not float8_e4m3fn.")
    expect(elements.shape == x.shape, f"For x of shape {x.shape}, your elements have the shape {elements.shape}.")
    expect(scales.size == len(x), f"For {len(x)} rows, the number of scales that you gave is {scales.size}.")
    restored = elements.astype(np.float64) * scales.astype(np.float64).reshape(-1, 1)
    for name, row, back in zip(rows, x, restored, strict=True):
        # Half a gap is at most a sixteenth of a normal value. The rest leaves room for any scale that fills the range.
        right = np.abs(back - row) <= 0.063 * np.abs(row) + 2e-5 * np.abs(row).max()
        at = int(right.argmin())
        expect(right.all(), f"In a row of {name}, {row[at]:.4g} came back as {back[at]:.4g}.")
    return "Each row fills float8's range by itself, whatever the size of the others."


@exercise(
    "8.2",
    "`rng.random(x.shape)` gives each element its own number between 0 and 1. "
    "The further a value lies above the whole number below it, the more often it should go up.",
    returns=NUMBERS,
)
def _stochastic(answer: Any) -> str:
    values = np.array([0.25, 2.9, -0.25, -7.6, 0.5, 3.0, -4.0])
    x = np.tile(values, 20_000)
    given = np.asarray(answer(x.copy(), np.random.default_rng(8)), np.float64)
    expect(given.shape == x.shape, f"For x of shape {x.shape} you gave the shape {given.shape}.")
    for value, rounded in zip(values, given.reshape(-1, values.size).T, strict=True):
        beside = (rounded == np.floor(value)) | (rounded == np.ceil(value))
        expect(beside.all(), f"You rounded {value:g} to {rounded[beside.argmin()]:g}, which is not a neighbour of it.")
        # Over five standard deviations of the mean, for answers that bring their own random numbers.
        expect(abs(rounded.mean() - value) < 0.02, f"20,000 copies of {value:g} average {rounded.mean():.3f}.")
    return "Each value goes to a neighbour, and the errors average to zero."
