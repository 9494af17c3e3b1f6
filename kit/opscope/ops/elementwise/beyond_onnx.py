"""Functions that PyTorch has and ONNX lacks, with PyTorch's meaning."""

import math
from typing import Any

import numpy as np

from ...tensors import Array, fixture
from ..accuracy import as_float
from ..op import NUMBERS, sample
from . import derivatives, wgsl_accuracy
from .record import Elementwise, Textbook, predicate
from .special import erf, erfc, like


def _sinc_derivative(b: Any, g: Any, y: Any, x: Any) -> Any:
    """Near 0, cos(πx) − sinc(x) cancels, so a series takes over."""
    is_near = abs(x) < 0.3
    angle = b.where(is_near, x, 0) * math.pi
    series = 0
    for k in range(9, 0, -1):
        series = 2 * k / math.factorial(2 * k + 1) - angle * angle * series
    return g * b.where(is_near, -math.pi * angle * series, (b.cos(x * math.pi) - y) / b.where(is_near, 1, x))


def _sinc(x: Array) -> Array:
    # The nearest whole number comes off exactly, before π can round it.
    whole, pi = np.rint(as_float(x)), np.arccos(like(x, -1))
    ratio = np.sin((x - whole) * pi) / pi / x * (1 - 2 * np.mod(whole, 2))
    return np.where(abs(x) < 1e-30, 1.0, np.where(x - whole == 0, 0.0, ratio))


BEYOND_ONNX = (
    Elementwise(
        "exp2",
        "2ˣ",
        "The power of 2.",
        lambda x: 2**x,
        numpy=np.exp2,
        builtin="exp2(x)",
        wgsl_limit=wgsl_accuracy.exp,
        domain=(-120, 120),
        derivative=lambda b, g, y, x: g * y * math.log(2),
    ),
    Elementwise(
        "log10",
        "log₁₀ x",
        "The logarithm to base 10.",
        lambda x: np.log(x) / np.log(like(x, 10)),
        numpy=np.log10,
        domain=(0.01, 8),
        derivative=lambda b, g, y, x: g / x / math.log(10),
    ),
    Elementwise(
        "erfc",
        "1 − erf x",
        "The complementary error function, accurate in its tail.",
        erfc,
        float64=False,
        widened=True,
        domain=(-4, 9),
        textbook=Textbook(lambda x: 1 - erf(x).astype(x.dtype), "1 − erf(x)", "cancellation"),
        derivative=lambda b, g, y, x: g * b.exp(-(x * x)) * (-2 / math.sqrt(math.pi)),
    ),
    Elementwise(
        "sinc",
        "sin(πx) / πx",
        "The normalised sinc: 1 at 0, and 0 at every other whole number.",
        _sinc,
        float64=False,
        widened=True,
        cancels=np.ones_like,
        derivative=_sinc_derivative,
    ),
    Elementwise("trunc", "trunc x", "Rounds toward 0.", np.trunc, ulp=0, derivative=derivatives.flat),
    Elementwise(
        "frac",
        "x − trunc x",
        "The fractional part, which is negative for a negative x.",
        lambda x: x - np.trunc(x),
        ulp=0,
        derivative=lambda b, g, y, x: g,
    ),
    predicate("is_finite", "|x| < ∞", "Whether the value is finite.", np.isfinite, "is_finite(x)"),
    predicate(
        "signbit",
        "x < 0, or x is −0",
        "Whether the sign bit is set. It is false for NaN, whose sign does not survive a conversion.",
        lambda x: np.signbit(x) & ~np.isnan(x),
        "is_negative(x) && !is_nan(x)",
    ),
    Elementwise(
        "atan2",
        "the angle of (b, a)",
        "The inverse tangent of a / b, in the quadrant that their signs give.",
        np.arctan2,
        inputs=("a", "b"),
        builtin="atan2(a, b)",
        wgsl_limit=wgsl_accuracy.atan2,
        widened=True,
        derivative=lambda _, g, y, a, b: (g * b / (a * a + b * b), -g * a / (a * a + b * b)),
    ),
    Elementwise(
        "xlogy",
        "x ln y",
        "x times the logarithm of y, and 0 where x is 0 unless y is NaN.",
        lambda x, y: np.where((x == 0) & (y == y), 0.0, x * np.log(y)),
        inputs=("x", "y"),
        widened=True,
        domain=(0.01, 8),
        derivative=lambda b, g, _, x, y: (b.where((x == 0) & (y <= 0), 0, g * b.log(y)), g * x / y),
    ),
    Elementwise(
        "floor_divide",
        "⌊a / b⌋",
        "The exact quotient rounded down, as Python's //. Integers give 0 for a divisor of 0.",
        np.floor_divide,
        "floored_quotient(a, b)",
        inputs=("a", "b"),
        kinds=NUMBERS,
        widens=False,
        samples=(sample("quotients that round up to a whole number", fixture("linspace", (9,), start=1, end=9), 0.1),),
        derivative=derivatives.flat,
    ),
)
