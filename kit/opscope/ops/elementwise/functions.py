"""Functions of one input."""

import math

import numpy as np

from ...cases import fixture
from ..attributes import Attribute
from ..op import NUMBERS, sample
from . import promises
from .record import Elementwise, Textbook
from .special import erf, erfc, power_series

_UNIT, _POSITIVE = (-1.0, 1.0), (0.01, 8.0)
_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(13)]
_LARGE = (sample("large arguments", fixture("log_uniform", (40, 64), low=1, high=3e38)),)

FUNCTIONS = (
    Elementwise("abs", "|x|", "The magnitude.", np.abs, "magnitude(x)", kinds=NUMBERS, ulp=0),
    Elementwise("neg", "−x", "The negative.", np.negative, "negate(x)", kinds=NUMBERS, ulp=0),
    Elementwise(
        "sign",
        "sign x",
        "−1, 0 or 1, and NaN for NaN.",
        np.sign,
        "safe_sign(x)",
        kinds=NUMBERS,
        ulp=0,
        builtin="sign(x)",
    ),
    Elementwise("floor", "⌊x⌋", "Rounds down.", np.floor, "safe_floor(x)", ulp=0, builtin="floor(x)"),
    Elementwise("ceil", "⌈x⌉", "Rounds up.", np.ceil, "safe_ceil(x)", ulp=0, builtin="ceil(x)"),
    Elementwise(
        "round",
        "round x",
        "Rounds to the nearest whole number, and a half to the even one.",
        np.rint,
        "safe_round(x)",
        ulp=0,
        builtin="round(x)",
        samples=(sample("halves", fixture("linspace", (33,), start=-8, end=8)),),
    ),
    Elementwise(
        "is_nan", "x is NaN", "Whether the value is NaN.", np.isnan, "is_nan(x)", ulp=0, boolean=True, builtin="x != x"
    ),
    Elementwise(
        "is_inf",
        "|x| = ∞",
        "Whether the value is infinite.",
        lambda x, detect_negative, detect_positive: (
            np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))
        ),
        "is_infinite(x) && select(params.detect_positive, params.detect_negative, is_negative(x)) == 1u",
        attributes=(Attribute("detect_negative", "flag", 1), Attribute("detect_positive", "flag", 1)),
        ulp=0,
        boolean=True,
    ),
    Elementwise(
        "reciprocal",
        "1 / x",
        "The reciprocal.",
        lambda x: 1 / x,
        "safe_div(T(1), x)",
        aliases=("recip",),
        builtin="1.0 / x",
        promise=promises.divide,
    ),
    Elementwise(
        "sqrt",
        "√x",
        "The square root.",
        np.sqrt,
        "safe_sqrt(x)",
        builtin="sqrt(x)",
        promise=promises.ulps(6.5),
        domain=_POSITIVE,
    ),
    Elementwise(
        "rsqrt",
        "1 / √x",
        "The reciprocal of the square root.",
        lambda x: 1 / np.sqrt(x),
        "safe_rsqrt(x)",
        aliases=("recip_sqrt",),
        builtin="inverseSqrt(x)",
        promise=promises.ulps(2),
        domain=_POSITIVE,
    ),
    Elementwise(
        "cbrt", "∛x", "The real cube root.", np.cbrt, "safe_cbrt(x)", builtin="sign(x) * pow(abs(x), 1.0 / 3.0)"
    ),
    Elementwise(
        "exp", "eˣ", "The exponential.", np.exp, "safe_exp(x)", builtin="exp(x)", promise=promises.exp, domain=(-80, 80)
    ),
    Elementwise(
        "expm1",
        "eˣ − 1",
        "The exponential less 1, accurate near 0.",
        np.expm1,
        "safe_expm1(x)",
        domain=_UNIT,
        builtin="exp(x) - 1.0",
        textbook=Textbook(lambda x: np.exp(x) - 1, "exp(x) − 1", "cancellation"),
    ),
    Elementwise(
        "log",
        "ln x",
        "The natural logarithm.",
        np.log,
        "safe_log(x)",
        builtin="log(x)",
        promise=promises.log,
        domain=_POSITIVE,
    ),
    Elementwise(
        "log2",
        "log₂ x",
        "The logarithm to base 2.",
        np.log2,
        "safe_log2(x)",
        builtin="log2(x)",
        promise=promises.log,
        domain=_POSITIVE,
    ),
    Elementwise(
        "log1p",
        "ln(1 + x)",
        "The logarithm of 1 + x, accurate near 0.",
        np.log1p,
        "safe_log1p(x)",
        domain=(-0.9, 1),
        builtin="log(1.0 + x)",
        textbook=Textbook(lambda x: np.log(1 + x), "log(1 + x)", "cancellation"),
    ),
    Elementwise(
        "sin",
        "sin x",
        "The sine.",
        np.sin,
        "safe_sin(x)",
        float64=False,
        builtin="sin(x)",
        promise=promises.sine,
        samples=_LARGE,
    ),
    Elementwise(
        "cos",
        "cos x",
        "The cosine.",
        np.cos,
        "safe_cos(x)",
        float64=False,
        builtin="cos(x)",
        promise=promises.sine,
        samples=_LARGE,
    ),
    Elementwise(
        "tan",
        "tan x",
        "The tangent.",
        np.tan,
        "safe_tan(x)",
        float64=False,
        builtin="tan(x)",
        promise=promises.tan,
        samples=_LARGE,
    ),
    Elementwise(
        "asin",
        "asin x",
        "The inverse sine.",
        np.arcsin,
        "safe_asin(x)",
        builtin="asin(x)",
        promise=promises.absolute(6.81e-5, 3.91e-3),
        domain=_UNIT,
    ),
    Elementwise(
        "acos",
        "acos x",
        "The inverse cosine.",
        np.arccos,
        "safe_acos(x)",
        builtin="acos(x)",
        promise=promises.absolute(6.77e-5, 3.91e-3),
        domain=_UNIT,
    ),
    Elementwise(
        "atan",
        "atan x",
        "The inverse tangent.",
        np.arctan,
        "safe_atan(x)",
        builtin="atan(x)",
        promise=promises.ulps(4096, 5),
    ),
    Elementwise("sinh", "sinh x", "The hyperbolic sine.", np.sinh, "safe_sinh(x)", builtin="sinh(x)"),
    Elementwise("cosh", "cosh x", "The hyperbolic cosine.", np.cosh, "safe_cosh(x)", builtin="cosh(x)"),
    Elementwise(
        "tanh",
        "tanh x",
        "The hyperbolic tangent.",
        np.tanh,
        "safe_tanh(x)",
        builtin="tanh(x)",
        promise=promises.tanh,
        domain=_UNIT,
        textbook=Textbook(
            lambda x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1), "(exp(2x) − 1) / (exp(2x) + 1)", "cancellation"
        ),
    ),
    Elementwise("asinh", "asinh x", "The inverse hyperbolic sine.", np.arcsinh, "safe_asinh(x)", builtin="asinh(x)"),
    Elementwise(
        "acosh",
        "acosh x",
        "The inverse hyperbolic cosine.",
        np.arccosh,
        "safe_acosh(x)",
        builtin="acosh(x)",
        domain=(1, 8),
    ),
    Elementwise(
        "atanh",
        "atanh x",
        "The inverse hyperbolic tangent.",
        np.arctanh,
        "safe_atanh(x)",
        builtin="atanh(x)",
        domain=_UNIT,
    ),
    Elementwise(
        "erf",
        "erf x",
        "The error function.",
        erf,
        "safe_erf(x)",
        float64=False,
        widened=True,
        numpy=lambda x: np.where(
            np.abs(x) < 0.5, x * power_series(x * x, _ERF_SERIES), np.sign(x) * (1 - erfc(np.abs(x)))
        ),
    ),
)
