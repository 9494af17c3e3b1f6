"""The error that the WGSL specification allows each builtin. Outside a stated range it allows any."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...formats import FLOAT16, Array
from ..error_model import UNBOUNDED, ErrorModel

Promise = Callable[..., Array]


def _by_width(model: ErrorModel, float32: float, float16: float) -> float:
    return float16 if model.output is FLOAT16 else float32


def ulps(float32: float, float16: float | None = None) -> Promise:
    return lambda model, y, *_, **__: _by_width(model, float32, float16 or float32) * model.output.spacing(y)


def absolute(float32: float, float16: float) -> Promise:
    """For the inverse sine and cosine: this, or else what atan allows."""
    return lambda model, y, x: np.maximum(_by_width(model, float32, float16), ulps(4096, 5)(model, y))


def divide(model: ErrorModel, y: Array, *operands: Array) -> Array:
    size, smallest = np.abs(operands[-1]), model.output.min_normal
    return np.where((size >= smallest) & (size <= 1 / smallest), 2.5 * model.output.spacing(y), UNBOUNDED)


def exp(model: ErrorModel, y: Array, x: Array) -> Array:
    return (_by_width(model, 3, 1) + 2 * np.abs(x)) * model.output.spacing(y)


def sigmoid(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from 1 / (1 + exp(-x)): exp's error as far as it shows, a sum and a division."""
    relative = 2 * model.output.unit_roundoff * ((_by_width(model, 3, 1) + 2 * np.abs(x)) * (1 - y) + 1)
    return y * relative + 2.5 * model.output.spacing(y)


def log(model: ErrorModel, y: Array, x: Array) -> Array:
    return np.where((x >= 0.5) & (x <= 2), _by_width(model, 2.0**-21, 2.0**-7), 3 * model.output.spacing(y))


def sine(model: ErrorModel, _: Array, x: Array) -> Array:
    return np.where(np.abs(x) <= np.pi, _by_width(model, 2.0**-11, 2.0**-7), UNBOUNDED)


def tan(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from sin(x) / cos(x)."""
    error = sine(model, y, x)
    margin = np.abs(np.cos(x)) - error
    return np.where(margin > 0, error * (1 + np.abs(y)) / margin + 2.5 * model.output.spacing(y), UNBOUNDED)


def tanh(model: ErrorModel, y: Array, x: Array) -> Array:
    """Inherited from sinh(x) / cosh(x), and those from exp."""
    relative = 2 * (3 + 2 * np.abs(x)) * model.output.unit_roundoff
    return np.maximum(1e-5, relative * (1 + np.abs(y)) + 4 * model.output.spacing(y))


def power(model: ErrorModel, result: Array, x: Array, y: Array, **_: Any) -> Array:
    """Inherited from exp2(y * log2(x))."""
    exponent = y * np.log2(x)
    error = np.abs(y) * log(model, np.log2(x), x) + model.output.spacing(exponent)
    return np.where(x > 0, np.abs(result) * np.expm1(error) + exp(model, result, exponent), UNBOUNDED)
