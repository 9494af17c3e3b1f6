"""JSON as people save it: in any Unicode encoding, with comments, trailing commas, and bare NaN and Infinity."""

import json
import re
from collections.abc import Callable
from typing import Any

from .errors import OpscopeError

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])", re.DOTALL)
# The json5 package reads about this many characters a second.
_LONGEST_JSON5 = 1 << 16


def parse(raw: bytes, as_object: Callable[[Any], Any] = dict, *, is_json5: bool = False) -> Any:
    """`as_object` makes each object from its pairs. Deep nesting raises RecursionError."""
    text = _decoded(raw)
    if not text.strip():
        raise OpscopeError("the file is empty.")
    try:
        try:
            return json.loads(text, object_pairs_hook=as_object)
        except json.JSONDecodeError:
            strict = _TRAILING_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))
        if not strict.strip():
            raise OpscopeError("the file is empty but for comments.")
        return json.loads(strict, object_pairs_hook=as_object)
    except json.JSONDecodeError as problem:
        cause = f"line {problem.lineno}, column {problem.colno}: {problem.msg.removesuffix(' at')}"
        if is_json5 or len(text) <= _LONGEST_JSON5:
            return _json5(text, as_object, cause)
    except ValueError:
        cause = "a number has thousands of digits"
    raise OpscopeError(f"not valid JSON: {cause}.")


def _decoded(raw: bytes) -> str:
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as problem:
        line = raw.count(b"\n", 0, problem.start) + 1
        name = encoding.removesuffix("-sig").upper()
        raise OpscopeError(f"line {line} is not {name}. Save the file as UTF-8.") from None


def _blanked(found: re.Match[str]) -> str:
    """Spaces keep the lines and columns for messages."""
    return re.sub(r"[^\n]", " ", found[1]) if found[1] else found[0]


def _json5(text: str, as_object: Callable[[Any], Any], strict_cause: str) -> Any:
    """Single quotes, bare keys, hexadecimal and the like."""
    import json5

    def whole(digits: str, **_: int) -> int:
        return int(str(int(digits, 0)))  # Python reads more hexadecimal digits than it will print.

    try:
        return json5.loads(text, object_pairs_hook=as_object, parse_int=whole)
    except ValueError as problem:
        cause = re.sub(r"<string>:(\d+) (.*) at (column \d+)", r"line \1, \3: \2", str(problem), flags=re.DOTALL)
        # Where both stop on one line, JSON's parser says better what it missed.
        same_line = cause.partition(",")[0] == strict_cause.partition(",")[0]
        raise OpscopeError(f"not valid JSON: {strict_cause if same_line else cause}.") from None
