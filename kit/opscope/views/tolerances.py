"""What each preset would have let through."""

import math
from typing import Any

import numpy as np

from ..cases.tolerance import PRESETS
from ..errors import UnsupportedError
from ..formats import Array
from ..judging import Cells
from ..runner.judgement import Judgement
from ..runner.wording import tolerance_name


def power(judgement: Judgement) -> float:
    """The smallest uniform scale error that the tolerance would catch."""

    def share(cells: Cells) -> Array:
        size = np.abs(cells.expected.astype(np.float64))
        return np.where((size > 0) & (size < np.inf), cells.allowed / size, np.inf)

    return min(float(c.map(share).min(initial=math.inf)) for c in judgement.comparisons.values())


def _power_text(judgement: Judgement) -> str:
    value = power(judgement)
    if math.isinf(value):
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


def survey(judgement: Judgement) -> dict[str, Any]:
    rows = []
    for name in ("derived" if judgement.execution else None, *PRESETS):
        try:
            other = judgement if name == (judgement.tolerance or "derived") else judgement.under(name)
        except UnsupportedError:
            continue
        rows.append(
            {"name": name, "rule": tolerance_name(other), "failures": other.failures, "power": _power_text(other)}
        )
    return {"current": tolerance_name(judgement), "power": _power_text(judgement), "presets": rows}
