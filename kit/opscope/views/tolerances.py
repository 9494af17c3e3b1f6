"""What the tolerance is made of, and what each preset would have let through."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..cases import Tolerance
from ..cases.tolerance import PRESETS
from ..errors import UnsupportedError
from ..formats import Array
from ..judging import Cells, Comparison, Noise
from ..judging.noise import MULTIPLE, Selection
from ..runner.judgement import Judgement
from ..runner.wording import tolerance_name

NOISE, WORST_CASE = "noise σ", "worst-case sum"


def yardsticks(noise: Noise, cells: Selection) -> dict[str, Array]:
    """Where the op has them: the noise of some cells, and the most that any order of adding could lose."""
    if not noise.spread:
        return {}
    with np.errstate(all="ignore"):
        sizes = {NOISE: noise.sigma(cells)}
        # Without the terms' magnitudes it would be no bound.
        if not noise.index and noise.truth.magnitude is not None:
            sizes[WORST_CASE] = noise.worst_case(cells)
    return sizes


def fails_by_fit(judgement: Judgement) -> bool:
    """Whether the fit test alone finds the result wrong."""
    return not (judgement.failures or judgement.passed or (judgement.execution and judgement.execution.traps))


def _power(comparison: Comparison, allowed: Callable[[Cells], Array] = lambda cells: cells.allowed) -> float:
    """The smallest uniform scale error that would take a cell past what it is allowed."""

    def share(cells: Cells) -> Array:
        size = np.abs(cells.expected.astype(np.float64))
        return np.where((size > 0) & (size < np.inf), allowed(cells) / size, np.inf)

    return float(comparison.map(share).min(initial=math.inf))


def _share_text(value: float) -> str:
    if not math.isfinite(value):
        return "none"
    return (
        "any"
        if value == 0
        else f"{value:.1e}".replace("e-0", "e-")
        if value < 1e-4
        else f"{100 * value:.2g}%"
        if value < 1
        else f"{value:.2g}×"
    )


def _power_text(judgement: Judgement) -> str:
    return _share_text(min(map(_power, judgement.comparisons.values())))


def _worst_case_power(judgement: Judgement) -> str | None:
    run = judgement.execution
    if not run or 0 not in judgement.comparisons or WORST_CASE not in yardsticks(noise := run.noise(0), slice(1)):
        return None
    return _share_text(
        _power(
            judgement.comparisons[0],
            lambda cells: noise.model.allowance(cells.reference, noise.worst_case(cells.selection)),
        )
    )


def _derivation(judgement: Judgement) -> str:
    """How the derived tolerance comes about, where it is the one in use."""
    run, (index, comparison) = judgement.execution, next(iter(judgement.comparisons.items()))
    if not run or isinstance(comparison.tolerance, Tolerance) or judgement.tolerance == "wgsl":
        return ""
    noise = run.noise(index)
    if noise.spread:
        text = f"That is {MULTIPLE} σ of each cell's rounding noise, plus the last rounding."
        if noise.depth:
            text += " This route gets the worst case of its order of adding, where that is more."
        elif run.trial.op.stepwise:
            text += " Rounding each step of the reference may raise it."
    elif noise.limit.any():
        text = "This op has a fixed limit of its own."
    else:
        return "This op must be exact."
    return text + " A fit test also looks for bugs that stay inside it." * run.may_be_faulty


def _outcome(judgement: Judgement) -> str:
    if judgement.failures:
        return f"{judgement.failures:,} miss"
    return "passes" if judgement.passed else "fails the fit test" if fails_by_fit(judgement) else "sets off a trap"


def survey(judgement: Judgement) -> dict[str, Any]:
    rows = []
    for name in ("derived" if judgement.execution else None, *PRESETS):
        try:
            other = judgement if name == (judgement.tolerance or "derived") else judgement.under(name)
        except UnsupportedError:
            continue
        rows.append(
            {"name": name, "rule": tolerance_name(other), "power": _power_text(other)}
            | {"passed": other.passed, "outcome": _outcome(other)}
        )
    return {
        "current": tolerance_name(judgement),
        "derivation": _derivation(judgement),
        "power": _power_text(judgement),
        "worstCase": _worst_case_power(judgement),
        "presets": rows,
    }
