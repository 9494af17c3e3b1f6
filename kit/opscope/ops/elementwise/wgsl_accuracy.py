"""The error that the WGSL specification allows each builtin. Outside a stated range it allows any."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...tensors import FLOAT16, Array, format_of, widen
from ..accuracy import UNBOUNDED, ErrorModel
from ..op import Op
from .record import Elementwise

Limit = Callable[..., Array]

CORRECTLY_ROUNDED = ("add", "sub", "mul")


def either_neighbour(output: Array, exact: Array) -> Array:
    """The error of what WGSL calls correctly rounded: under one step, so a result that the format holds is exact."""
    size, spacing = widen(output), format_of(output).spacing
    return np.asarray(np.minimum(spacing(size), spacing(np.nextafter(size, exact))) * (1 - 2.0**-52))


def wgsl_bound(op: Op) -> Limit | None:
    """What WGSL allows the op's builtin, less the last rounding as in `Op.bound`. Other formats compute in float32."""
    if not isinstance(op.structure, Elementwise) or not (limit := op.structure.wgsl_limit):
        return None

    def bound(model: ErrorModel, y: Array, /, *inputs: Array, **attrs: Any) -> Array:
        computed = model if model.output is FLOAT16 else replace(model, output=model.working)
        return np.asarray(np.maximum(limit(computed, y, *inputs, **attrs) - computed.output.spacing(y) / 2, 0))

    return bound


def _ulp(model: ErrorModel, y: Array) -> Array:
    """At a power of two, WGSL's is the smaller gap."""
    return model.output.spacing(np.nextafter(y, 0))


def _by_width(model: ErrorModel, float32: float, float16: float) -> float:
    return float16 if model.output is FLOAT16 else float32


def ulps(float32: float, float16: float | None = None) -> Limit:
    return lambda model, y, *_, **__: _by_width(model, float32, float16 or float32) * _ulp(model, y)


def absolute(float32: float, float16: float) -> Limit:
    """For the inverse sine and cosine: this, or else what atan allows."""
    return lambda model, y, x: np.maximum(_by_width(model, float32, float16), ulps(4096, 5)(model, y))


def _unless_overflow(model: ErrorModel, step: Array, limit: Array) -> Array:
    """Where a step of the formula that a builtin inherits from is not finite, the result is indeterminate."""
    return np.where(np.abs(step) < model.output.max, limit, UNBOUNDED)


def _is_divisor(model: ErrorModel, x: Array) -> Array:
    return (np.abs(x) >= model.output.min_normal) & (np.abs(x) <= 1 / model.output.min_normal)


def divide(model: ErrorModel, y: Array, *operands: Array) -> Array:
    return np.where(_is_divisor(model, operands[-1]), 2.5 * _ulp(model, y), UNBOUNDED)


def atan2(model: ErrorModel, y: Array, a: Array, b: Array) -> Array:
    is_normal = np.isfinite(a) & (np.abs(a) >= model.output.min_normal)
    return np.where(is_normal & _is_divisor(model, b), ulps(4096, 5)(model, y), UNBOUNDED)


def remainder(model: ErrorModel, y: Array, a: Array, b: Array, **_: Any) -> Array:
    """Inherited from a - b * trunc(a / b). Near a whole number, the quotient's error may change the multiple."""
    error = divide(model, a / b, b)
    slips = np.floor(a / b + error) - np.floor(a / b - error)
    rounding = _ulp(model, np.abs(a) + np.abs(b)) + _ulp(model, y)
    limit = slips * np.abs(b) + rounding
    largest = np.maximum(np.abs(a / b) + error, np.abs(a) + limit)
    return np.where(_is_divisor(model, b), _unless_overflow(model, largest, limit), UNBOUNDED)


def exp(model: ErrorModel, y: Array, x: Array) -> Array:
    return (_by_width(model, 3, 1) + 2 * np.abs(x)) * _ulp(model, y)


def sigmoid(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from 1 / (1 + exp(-x)): exp's error as far as it shows, a sum and a division."""
    relative = 2 * model.output.unit_roundoff * ((_by_width(model, 3, 1) + 2 * np.abs(x)) * (1 - y) + 1)
    return y * relative + 2.5 * _ulp(model, y)


def log(model: ErrorModel, y: Array, x: Array) -> Array:
    return np.where((x >= 0.5) & (x <= 2), _by_width(model, 2.0**-21, 2.0**-7), 3 * _ulp(model, y))


def sine(model: ErrorModel, _: Array, x: Array) -> Array:
    return np.where(np.abs(x) <= np.pi, _by_width(model, 2.0**-11, 2.0**-7), UNBOUNDED)


def tan(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from sin(x) / cos(x)."""
    error = sine(model, y, x)
    margin = np.abs(np.cos(x)) - error
    return np.where(margin > 0, error * (1 + np.abs(y)) / margin + 2.5 * _ulp(model, y), UNBOUNDED)


def hyperbolic(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from (exp(x) ∓ exp(-x)) / 2."""
    larger = np.exp(np.abs(x))
    error = exp(model, larger, x) + exp(model, 1 / larger, x)
    return _unless_overflow(model, larger + error, error / 2 + _ulp(model, y))


def _log_of(model: ErrorModel, y: Array, error: Array) -> Array:
    """Of a logarithm whose argument has that error."""
    share = error / np.exp(y)
    return np.where(share >= 1, UNBOUNDED, log(model, y, np.exp(y)) - np.log1p(-share))


def inverse_hyperbolic(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from log(x + sqrt(x * x ± 1))."""
    root = np.abs(np.exp(y) - x)
    under_root = _ulp(model, x * x) + _ulp(model, root * root)
    of_root = np.minimum(under_root / root, np.sqrt(under_root)) + 6.5 * _ulp(model, root)
    return _unless_overflow(model, x * x, _log_of(model, y, of_root + _ulp(model, np.exp(y))))


def atanh(model: ErrorModel, y: Array, _: Array) -> Array:
    """Inherited from log((1 + x) / (1 - x)) / 2."""
    quotient = np.exp(2 * y)
    error = _log_of(model, 2 * y, 4 * model.output.unit_roundoff * quotient + 2.5 * _ulp(model, quotient))
    return np.where(np.isfinite(y), error / 2, 0)


def tanh(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from sinh(x) / cosh(x), and those from exp."""
    relative = 2 * (_by_width(model, 3, 1) + 2 * np.abs(x)) * model.output.unit_roundoff
    limit = np.maximum(1e-5, relative * (1 + np.abs(y)) + 4 * _ulp(model, y))
    return np.where(_is_divisor(model, np.cosh(x)), limit, UNBOUNDED)


def power(model: ErrorModel, result: Array, x: Array, y: Array, **_: Any) -> Array:
    """Inherited from exp2(y * log2(x))."""
    exponent = y * np.log2(x)
    error = np.abs(y) * log(model, np.log2(x), x) + _ulp(model, exponent)
    return np.where(x > 0, np.abs(result) * np.expm1(error) + exp(model, result, exponent), UNBOUNDED)
