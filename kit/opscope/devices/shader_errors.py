"""Why a shader did not run. A compiler's message is moved to the line and column that the author wrote."""

import re
from collections.abc import Sequence

from ..errors import OpscopeError, ShaderError
from .plan import Origin, Pass, Plan

_PREAMBLE = re.compile(r"Validation Error|Caused by:|In wgpu\w+|Shader '.*?' parsing error:|Shader validation error:")
_EXCERPT = re.compile(r"^ *(\d*) [│·](.*)$", re.MULTILINE)
_SCALAR = re.compile(r"Scalar\(Scalar \{ kind: (\w)\w+, width: (\d) \}\)")
# The compiler's own numbers for expressions, types and functions. A line of the user's, after a bar, is left alone.
_HANDLE = re.compile(r"(?<=\s)\[\d+\] ?(?!.*[;{]\s*$)", re.MULTILINE)


def timeout_error(plan: Plan) -> ShaderError:
    advice = ", or raise timeout=" if plan.harness and plan.harness.stagings else ""
    return ShaderError(
        f"The shader {plan.label!r} did not finish within {plan.timeout:g} s, and was stopped. "
        f"Look for a loop that never ends{advice}.",
        field="route",
    )


def lost_error(device: str) -> OpscopeError:
    return OpscopeError(
        f"{device} was lost, as when its driver resets. Run again, which opens it anew.", field="device"
    )


def compile_error(message: str, step: Pass) -> ShaderError:
    text = _PREAMBLE.sub("", message).strip()
    text = _SCALAR.sub(lambda found: f"{found[1].lower().replace('s', 'i')}{8 * int(found[2])}", text)
    text = _HANDLE.sub("", text)
    place = re.search(r"┌─ \w*:(\d+):(\d+)", text)
    if not place:
        return ShaderError(f"The shader {step.label!r} does not compile: {' '.join(text.split())}", field="route")
    line, column = _innermost(text) or (int(place[1]), int(place[2]) - 1)
    labels = re.findall(r"\^+ ([^\^\s].*)", text) + re.findall(r"^ *= (?:note: )?(.*)", text, re.MULTILINE)
    details = [label for label in labels if not re.search(r"naga::|^Expression is invalid", label)]
    return error_at(step, line, column, text[: place.start()].strip(), details)


def error_at(step: Pass, line: int, column: int, message: str, details: Sequence[str]) -> ShaderError:
    """The place is in the pass's source, with lines counted from 1 and columns from 0."""
    lines = step.source.split("\n")
    line = min(line, len(lines))
    origin = step.origins[line - 1] if step.origins else Origin(step.label, line, lines[line - 1])
    column = origin.column(column)
    indent = re.sub(r"[^\t]", " ", origin.text[:column])
    return ShaderError(
        "\n".join(
            [
                f"{origin.file}, line {origin.line}, column {column + 1}: {message}",
                f"    {origin.text}",
                f"    {indent}^ {' '.join(details)}".rstrip(),
            ]
        ),
        field="route",
    )


def _innermost(text: str) -> tuple[int, int] | None:
    """The compiler first marks the function, or where an operand was declared. The last mark is the error's own."""
    line, found = 0, None
    for number, rest in _EXCERPT.findall(text):
        line = int(number or line)
        if not number and "^" in rest and "naga::ir::Function" not in rest and (not found or found[0] < line):
            found = line, rest.index("^") - (3 if "╭" in text else 1)
    return found
