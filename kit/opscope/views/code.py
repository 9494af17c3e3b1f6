"""The Python that reproduces what is on screen."""

import keyword
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..ops.graph.expression import Expression
from ..runner.result import Result
from ..tensors import Case
from ..tools.debugging.python_literals import input_source, is_long, literal, option_sources
from .browser import is_browser
from .examples import expressions


def as_python(result: Result, device: str, *, is_edit: bool = False, expression: Sequence[str] = ()) -> str:
    """For an expression, `expression` holds the lines that give it that name."""
    run = result.run
    tolerance = [] if result.tolerance is None else [f"tolerance={literal(result.tolerance)}"]
    if run is None:
        return f"result = opscope.compare({', '.join(['actual', 'expected', *tolerance])})\nresult"
    case, lines = run.call.case, ["import opscope", ""]
    inputs = [None if is_long(x) else input_source(x) for x in case.inputs]
    if expression:
        lines += expression
        arguments = ["expression", *(["*explorer.result.case.inputs"] if None in inputs else map(str, inputs))]
    elif case.file and case.expected:
        lines.append(f"case = next(c for c in opscope.load({case.file!r}, op={case.op!r}) if c.name == {case.name!r})")
        arguments = ["case"]
    elif None in inputs or callable(case.op):
        lines.append("case = explorer.result.case  # Its inputs cannot be spelt out here.")
        arguments = ["case"]
    else:
        arguments = [repr(case.op), *map(str, inputs)]
    arguments += option_sources(replace(case, attrs={}) if arguments == ["case"] else case)
    name, is_python = run.route.name, run.route.backend == "python"
    on_browser = is_browser(device) and not is_python
    if not is_python:
        arguments.append("device=device" if on_browser else f"device={device!r}")
    if is_edit:
        lines.append("# The edited shader lives in the Explorer. Its Source tab copies the text out.")
        arguments.append(f"route=explorer.edits[{name!r}]")
    elif run.route.own or is_python:
        lines.append("# Define or import your own kernel under the name that route= has below.")
        stand_in = "your_function" if is_python else "your_shader"
        arguments.append(f"route={name if name.isidentifier() and not keyword.iskeyword(name) else stand_in}")
    else:
        arguments.append(f"route={name!r}")
    call = "\n".join(["opscope.run(", *(f"    {argument}," for argument in arguments + tolerance), ")"])
    if on_browser:
        lines.insert(1, "from opscope_widgets import with_browser")
        call = f"await with_browser(lambda device: {call})"
    return "\n".join([*lines, f"result = {call}", "result"])


def expression_source(case: Case, node_dtypes: Mapping[str, str]) -> list[str]:
    if not isinstance(case.op, Expression):
        return []
    source = next((example.source for example in expressions() if example.case.op is case.op), "")
    return [
        f"expression = {source or 'explorer.result.case.op  # Or the code that built it.'}",
        *(f"expression = expression.override({label!r}, dtype={dtype!r})" for label, dtype in node_dtypes.items()),
    ]
