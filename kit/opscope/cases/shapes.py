"""Shapes as people type them, and the limits on their size."""

import math
import os
import re
from numbers import Integral
from typing import Any

from ..errors import OpscopeError

Shape = tuple[int, ...]

MAX_RANK = 8
_MAX_ELEMENTS = 1 << 28


def parse_shape(spec: Any) -> Shape:
    """A shape from a number, a sequence, or text such as `3x4`, `3, 4`, `(3, 4)` or `()`."""
    sizes = spec
    if isinstance(spec, str):
        text = spec.strip().strip("()[]").strip().removesuffix(",")
        sizes = re.split(r"\s*[x×X*,]\s*|\s+", text) if text and text != "scalar" else []
    elif not hasattr(spec, "__iter__"):
        sizes = [spec]
    shape = []
    for size in sizes:
        if isinstance(size, str) and re.fullmatch(r"0|[1-9][0-9]{0,18}", size):
            size = int(size)
        if isinstance(size, float) and size.is_integer():
            size = int(size)
        if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 0:
            raise OpscopeError(
                f"Bad shape {spec!r}: {size!r} is not a size. Write whole numbers, such as 64x256.",
                field="shape",
            )
        shape.append(int(size))
    return check_size(tuple(shape))


def check_size(shape: Shape) -> Shape:
    """Refuses a shape past the limits, before anything is allocated for it."""
    if len(shape) > MAX_RANK:
        raise OpscopeError(f"Shape {shape} has {len(shape)} axes; the limit is {MAX_RANK}.", field="shape")
    setting = os.environ.get("OPSCOPE_MAX_ELEMENTS", str(_MAX_ELEMENTS))
    if not setting.isdecimal():
        raise OpscopeError(f"OPSCOPE_MAX_ELEMENTS must be a whole number; got {setting!r}.")
    if max((math.prod(shape), *shape)) > int(setting):
        raise OpscopeError(
            f"Shape {shape_text(shape)} is past the limit of {int(setting):,} elements. "
            "Use a smaller shape, or raise the limit with OPSCOPE_MAX_ELEMENTS.",
            field="shape",
        )
    return shape


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"
