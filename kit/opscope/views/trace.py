"""A model's trace as plain data: its figure, where each op lies in it, and a line about each."""

import math
from typing import Any

from ..errors import OpscopeError
from ..runner.wording import amount
from ..tensors import FORMATS
from ..tools.tracing.figure import trace_figure
from ..tools.tracing.trace import ModelTrace
from .speed import themed_svg


def _about(row: dict[str, Any]) -> dict[str, str]:
    facts = [f"{row['dtype']}[{row['shape']}]", f"largest value {amount(row['peak'] * FORMATS[row['dtype']].max)}"]
    facts += [] if math.isnan(row["drift"]) else [f"drift {amount(row['drift'])}"]
    return {key: row[key] for key in ("module", "op", "verdict", "cause", "reason")} | {"facts": ", ".join(facts)}


def trace_contents(trace: Any) -> dict[str, Any]:
    """`box` has the left, bottom, right and top of the plots, as shares of the figure."""
    if not isinstance(trace, ModelTrace):
        raise OpscopeError(f"Expected what opscope.trace returns; got {type(trace).__name__}.")
    figure = trace_figure(trace.rows, trace.faults, "")
    svg, (above, below) = themed_svg(figure), (axes.get_position() for axes in figure.axes)
    box = [float(edge) for edge in (below.x0, below.y0, below.x1, above.y1)]
    return {
        "lines": trace.lines,
        "figure": svg,
        "box": box,
        "faults": trace.faults,
        "ops": list(map(_about, trace.rows)),
    }
