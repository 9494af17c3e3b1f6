"""The verdict line, and the contents of the tabs that follow a result."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import unknown_name
from ..runner import wording
from ..runner.result import Result
from . import charts, tolerances
from .controls import OWN, Controls
from .heatmap import Canvas, Display
from .inspector import inspect

_NOT_IN_A_TITLE = {
    "kind": "input",
    "seed": "seed",
    "layout": "layout",
    "inplace": "in place",
    "attrs": "attributes",
    "node_dtypes": "nodes",
}


def verdict(result: Result) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "cause": result.causes[0].cause if result.causes else "",
        "figures": result.summary,
        "title": result.title,
    }


def caption(canvas: Canvas, display: Display, controls: Controls, shown: Sequence[Controls]) -> str:
    """The call, the tolerance and the outcome, and whatever else tells the results on screen apart."""
    differing = [
        name for name in _NOT_IN_A_TITLE if any(getattr(one, name) != getattr(controls, name) for one in shown)
    ]
    differing = differing if all(one.op == controls.op for one in shown) else []
    settings = [f"{_NOT_IN_A_TITLE[name]} {_setting_text(getattr(controls, name))}" for name in differing]
    result = canvas.at(display).result
    outcome = f"{result.verdict} by {wording.tolerance_name(result.comparisons, result.tolerance)}"
    return " · ".join([*settings, canvas.result.title, outcome, f"{wording.amount(result.max_ulp)} ULP"])


def _setting_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={one}" for name, one in value.items()) or "as given"
    return "as given" if value in (None, OWN) else str(value)


def graph(canvas: Canvas, display: Display) -> dict[str, Any]:
    labels = [node["label"] for node in canvas.graph.get("nodes", ())]
    problem = "" if display.node in (None, *labels) else unknown_name("node", display.node, labels)
    return canvas.graph and canvas.graph | {"problem": problem}


def panel(canvas: Canvas, display: Display) -> dict[str, Any]:
    """The open tab's contents. The others wait until they are opened."""
    key = display.tab, display.node, canvas.at(display).output(display), display.cell if display.tab == "cell" else None
    if not canvas.panel or canvas.panel[0] != key:
        canvas.panel = key, _panel(canvas, display)
    return canvas.panel[1]


def _panel(canvas: Canvas, display: Display) -> dict[str, Any]:
    result, shown = canvas.result, canvas.at(display)
    index = shown.output(display)
    contents: dict[str, Any] = {}
    if display.tab == "why":
        contents = _why(result)
    elif display.tab == "cell":
        contents = inspect(shown.result, index, shown.cell(display))
    elif display.tab == "errors":
        contents = {
            "histogram": charts.histogram(shown.result.comparisons[index]),
            "scatter": charts.error_against_input(result),
        }
    elif display.tab == "tolerance":
        contents = tolerances.survey(result)
    return contents | {"tab": display.tab}


def _why(result: Result) -> dict[str, Any]:
    run = result.run
    return {
        # The remedy is the cause's own, because the route that passes has a button.
        "findings": [
            {name: getattr(cause, name) for name in ("cause", "place", "summary", "remedy")}
            | {"evidence": finding.evidence}
            for cause, finding in zip(result.causes, result.findings, strict=True)
        ],
        "cure": result.cure and {"device": result.cure[0].name, "route": result.cure[1].name},
        "notes": result.notes,
        "byFit": tolerances.fails_by_fit(result),
        "cancels": result.passed and result.tolerance is None and result.max_ulp > 16,
        "headroom": wording.amount(100 * max(c.summary.max_ratio for c in result.comparisons.values())),
        "op": run and {"name": run.call.op.name, "formula": run.call.op.formula, "summary": run.call.op.summary},
        "route": run and {"name": run.route.name, "summary": run.route.summary, "device": run.device.description},
    }
