"""The verdict line, and the contents of the tabs that follow a result."""

from typing import Any

from ..runner import wording
from ..runner.judgement import Judgement
from . import charts, tolerances
from .heatmap import Canvas, Display
from .inspector import inspect


def verdict(judgement: Judgement) -> dict[str, Any]:
    return {
        "verdict": judgement.verdict,
        "cause": judgement.causes[0].cause if judgement.causes else "",
        "figures": wording.figures(judgement),
        "title": wording.title(judgement),
    }


def panel(judgement: Judgement, shown: Canvas, display: Display) -> dict[str, Any]:
    """The open tab's contents. The others wait until they are opened. `shown` may be one node of the result."""
    index = shown.output(display)
    contents: dict[str, Any] = {}
    if display.tab == "why":
        contents = _why(judgement)
    elif display.tab == "cell":
        contents = inspect(shown.judgement, index, shown.cell(display))
    elif display.tab == "errors":
        contents = {
            "histogram": charts.histogram(shown.judgement.comparisons[index]),
            "scatter": charts.error_against_input(judgement),
        }
    elif display.tab == "tolerance":
        contents = tolerances.survey(judgement)
    return contents | {"tab": display.tab}


def _why(judgement: Judgement) -> dict[str, Any]:
    run = judgement.execution
    return {
        # The remedy is the cause's own, because the route that passes has a button.
        "findings": [
            {name: getattr(cause, name) for name in ("cause", "place", "summary", "remedy")}
            | {"evidence": finding.evidence}
            for cause, finding in zip(judgement.causes, judgement.findings, strict=True)
        ],
        "cure": judgement.cure and {"device": judgement.cure[0].name, "route": judgement.cure[1].name},
        "notes": judgement.notes,
        "byFit": tolerances.fails_by_fit(judgement),
        "cancels": judgement.passed and judgement.tolerance is None and judgement.max_ulp > 16,
        "headroom": wording.amount(100 * max(c.summary.max_ratio for c in judgement.comparisons.values())),
        "op": run and {"name": run.trial.op.name, "formula": run.trial.op.formula, "summary": run.trial.op.summary},
        "route": run and {"name": run.route.name, "summary": run.route.summary, "device": run.device.description},
    }
