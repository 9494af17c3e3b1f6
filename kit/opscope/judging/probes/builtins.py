"""Each WGSL builtin's worst error on a device, beside what the specification allows it."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...devices import Device
from ...ops import OPS
from ...ops.calls import make_call
from ...ops.elementwise.wgsl_accuracy import wgsl_bound
from ...ops.run import run_route
from ...tensors import Case
from ..comparison import Comparison
from ..noise import Noise
from ..reference import Reference

_POINTS = 1 << 17
_INHERITED = "what {} inherits".format


@dataclass(frozen=True)
class _Builtin:
    wgsl: str
    low: float
    high: float
    allowed: str


# By the op whose `builtin` route is just that function. A second operand runs over the same range.
BUILTINS = {
    "div": _Builtin("x / y", 0.01, 100, "2.5 ULP"),
    "sqrt": _Builtin("sqrt", 0.01, 100, _INHERITED("1 / inverseSqrt")),
    "rsqrt": _Builtin("inverseSqrt", 0.01, 100, "2 ULP"),
    "exp": _Builtin("exp", -80, 80, "3 + 2|x| ULP"),
    "log": _Builtin("log", 0.01, 100, "2^-21 on [0.5, 2], else 3 ULP"),
    "log2": _Builtin("log2", 0.01, 100, "2^-21 on [0.5, 2], else 3 ULP"),
    "pow": _Builtin("pow", 0.1, 10, _INHERITED("exp2(y log2 x)")),
    "sin": _Builtin("sin", -3.14, 3.14, "2^-11"),
    "cos": _Builtin("cos", -3.14, 3.14, "2^-11"),
    "tan": _Builtin("tan", -1.5, 1.5, _INHERITED("sin / cos")),
    "asin": _Builtin("asin", -1, 1, "6.81e-5, or as atan"),
    "acos": _Builtin("acos", -1, 1, "6.77e-5, or as atan"),
    "atan": _Builtin("atan", -10, 10, "4,096 ULP"),
    "tanh": _Builtin("tanh", -1, 1, "1e-5, or as sinh / cosh"),
}


@dataclass(frozen=True)
class BuiltinError:
    """Over evenly spaced float32 values. `share` is the most that an error takes of what WGSL allows there."""

    builtin: str
    low: float
    high: float
    max_ulp: float
    max_abs: float
    share: float
    allowed: str


@cache
def builtin_error(device: Device, name: str) -> BuiltinError:
    """On NumPy's and PyTorch's devices, it is that of their own function."""
    op, builtin = OPS[name], BUILTINS[name]
    x = np.linspace(builtin.low, builtin.high, _POINTS, dtype=np.float32)
    # An odd stride visits every point once.
    operands = x, x[np.arange(_POINTS) * 6007 % _POINTS]
    call = make_call(op, Case(name, operands[: op.required_tensors]))
    route = next(one for one in op.routes_on(device) if one.name in ("builtin", "native", "eager"))
    output, reference = run_route(call, device, route).outputs[0], Reference(call)
    comparison = Comparison(output, reference.values[0], lambda: Noise(reference).fixed(wgsl_bound(op)))
    cells = comparison.cells(slice(None))
    ulp, absolute, share = (float(f"{measure.max():.3g}") for measure in (cells.ulp, cells.error, cells.ratio))
    return BuiltinError(builtin.wgsl, builtin.low, builtin.high, ulp, absolute, share, builtin.allowed)
