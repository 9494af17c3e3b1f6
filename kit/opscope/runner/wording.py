"""A judgement in words, and as HTML that needs no script or style sheet."""

import math
from html import escape

from ..cases import Tolerance, shape_text
from ..errors import printable
from .judgement import Judgement
from .trial import Trial

_COLOURS = {"accurate": "#1a6fb5", "permitted": "#9a6700", "wrong": "#c2321f"}


def title(judgement: Judgement) -> str:
    run = judgement.execution
    if run is None:
        output = judgement.comparisons[0].output
        return f"{output.dtype}[{shape_text(output.shape)}] against the expected values"
    name = f"{printable(run.trial.case.name)}: " if run.trial.case.name else ""
    return f"{name}{call_text(run.trial)} on {run.device.name} by {run.route.name}"


def call_text(trial: Trial) -> str:
    return f"{trial.op.name}({', '.join(f'{spec.format}[{shape_text(spec.shape)}]' for spec in trial.call.specs)})"


def caption(judgement: Judgement) -> str:
    """What tells two runs of one case apart."""
    run = judgement.execution
    setting = [run.trial.call.inputs[0].format.name, run.device.name, run.route.name] if run else []
    return " · ".join([*setting, f"{amount(judgement.max_ulp)} ULP"])


def amount(value: float) -> str:
    return (
        "∞"
        if math.isinf(value)
        else f"{value:,.0f}"
        if 1000 <= value < 1e7
        else f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    )


def tolerance_name(judgement: Judgement) -> str:
    stated = next(iter(judgement.comparisons.values())).tolerance
    if isinstance(stated, Tolerance):
        return f"the tolerance ({stated})"
    return "WGSL's allowance" if judgement.tolerance == "wgsl" else "the derived tolerance"


def figures(judgement: Judgement) -> str:
    cells = sum(comparison.output.size for comparison in judgement.comparisons.values())
    if not judgement.passed and not judgement.failures:
        if not (judgement.execution and judgement.execution.traps):
            return f"Each cell is within {tolerance_name(judgement)}, but together the errors are no rounding noise."
        return "The values are right, but the route did something that it must not."
    if not cells:
        return "The output is empty, as it should be."
    if cells == 1:
        count = f"The value {'misses' if judgement.failures else 'is within'}"
    elif judgement.failures:
        count = f"{judgement.failures:,} of {cells:,} cells {'miss' if judgement.failures > 1 else 'misses'}"
    else:
        count = f"All {cells:,} cells are within"
    return f"{count} {tolerance_name(judgement)}; the worst error is {amount(judgement.max_ulp)} ULP."


def html(judgement: Judgement, picture: str) -> str:
    badge = f"background:{_COLOURS[judgement.verdict]};color:#fff;padding:1px 8px;border-radius:4px"
    items = [f"<li><code>{finding.cause}</code> {escape(finding.message)}</li>" for finding in judgement.findings]
    items += [f"<li>{escape(printable(note))}</li>" for note in judgement.notes]
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b style="{badge}">{judgement.verdict}</b> '
        f"{escape(figures(judgement))}</p>"
        f"{'<ul>' + ''.join(items) + '</ul>' if items else ''}"
        f'<img alt="{escape(title(judgement))}" style="max-width:100%" src="data:image/png;base64,{picture}"></div>'
    )
