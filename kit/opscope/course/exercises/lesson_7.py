"""Tolerances."""

from typing import Any

import numpy as np

from ..exercise import Exercise, expect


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
        honest = max(abs(float(np.cumsum(order)[-1]) - exact) for order in (x, x[::-1], *[np.sort(x)] * sort))
        bug = float(np.abs(x).mean())
        start = f"For {name} you allow {allowed:.3g}"
        expect(allowed >= honest, f"{start}, but a correct float32 sum is off by {honest:.3g}.")
        expect(allowed < bug, f"{start}, so a sum that drops a typical term, {bug:.3g}, would pass.")


def _close(answer: Any) -> str:
    nan, inf = np.nan, np.inf
    for output, expected, right in (
        (2.0, 2.0, True),
        (nan, 2.0, False),
        (2.0, nan, False),
        (nan, nan, True),
        (inf, inf, True),
        (-inf, inf, False),
        (inf, 2.0, False),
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


EXERCISES = (
    Exercise(
        _power,
        "An error of scale e moves a cell by e × |expected|. Set that equal to what the cell is allowed, and solve "
        "for e. One failing cell fails the test.",
    ),
    Exercise(_sum_bound, "How many additions are there, and how large can a running total get if nothing cancels?"),
    Exercise(_sum_noise, "Take 6 σ. The running total follows the terms' squares, and also the sum itself."),
    Exercise(
        _close,
        "Every comparison with NaN is False, and inf - inf is NaN. List the ways in which a cell can be right, "
        "and ask that every cell is right in one of them.",
    ),
)
