"""Exact numbers, read from text and written as text."""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context, Decimal, Inexact
from fractions import Fraction
from typing import Any

import numpy as np

from ..errors import OpscopeError
from ..tensors import FORMATS

# Both leave room for any float64 written out in full, and keep the integers small.
_MOST_CHARACTERS = 1500
_MOST_EXPONENT = 2000

_SPECIAL = re.compile(r"[+-]?(?:(?P<infinite>inf|infinity)|nan(?:\(0x(?P<payload>[0-9a-f]{1,13})\))?)")
_DIGITS = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_TERM = re.compile(
    rf"""(?P<sign>[+-]?)\ ?(?:
        0x(?P<whole>[0-9a-f]+)(?:\.(?P<part>[0-9a-f]*))?(?:p(?P<twos>[+-]?[0-9]+))?
      | (?:(?P<factor>{_DIGITS})\ ?\*\ ?)?(?P<base>2|10)\ ?\^\ ?(?P<power>[+-]?[0-9]+)
      | (?P<digits>{_DIGITS})(?:e(?P<tens>[+-]?[0-9]+))?(?:\ ?/\ ?(?P<divisor>{_DIGITS}))?
    )\ ?(?=[+-]|$)""",
    re.VERBOSE,
)
_RAISED = re.compile("[⁻⁺]?[⁰¹²³⁴-⁹]+")
# Thousands, as the lessons print them. "0,125" may have a decimal comma, so it is refused.
_GROUPED = re.compile(r"(?<![\w.,])[1-9][0-9]{0,2}(?:[, ][0-9]{3})+(?![0-9,])")
_PLAIN = str.maketrans({"−": "-", "×": "*", "·": "*", "∞": "inf", "_": ""})


@dataclass(frozen=True)
class Number:
    """The sign stands apart, so that -0 has one. Without a `size` it is infinite or NaN."""

    negative: bool
    size: Fraction | None
    is_nan: bool = False
    payload: int = 0

    @classmethod
    def of(cls, value: float) -> "Number":
        size = abs(Fraction(value)) if math.isfinite(value) else None
        return cls(math.copysign(1, value) < 0, size, math.isnan(value))

    @property
    def signed(self) -> Fraction | None:
        return -self.size if self.negative and self.size else self.size


def parse(text: str) -> Number:
    if len(text) > _MOST_CHARACTERS:
        raise _bad(f"That number has {len(text):,} characters. Use at most {_MOST_CHARACTERS:,}.")
    plain = _RAISED.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text.lower())
    plain = " ".join(plain.translate(_PLAIN).replace("**", "^").split())
    plain = _GROUPED.sub(lambda digits: re.sub("[, ]", "", digits[0]), plain)
    negative = plain.startswith("-")
    if special := _SPECIAL.fullmatch(plain):
        return Number(negative, None, not special["infinite"], int(special["payload"] or "0", 16))
    terms: list[Fraction] = []
    at = 0
    while at < len(plain) or not terms:
        if not (term := _TERM.match(plain, at)):
            shown = text if len(text) < 40 else text[:37] + "…"
            raise _bad(f"{shown!r} is not a number. Try 0.1, 1e-40, 1/3, 1 + 2^-24, 0x1.8p3, inf or nan.")
        terms.append(-_size_of(term) if term["sign"] == "-" else _size_of(term))
        at = term.end()
    total = sum(terms, Fraction())
    return Number(total < 0 or (negative and len(terms) == 1), abs(total))


def as_text(value: Any) -> str:
    """Text that `parse` accepts. A float of up to 15 digits is the decimal it was written as; any other is exact."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.reshape(())[()]
    if isinstance(value, str | Decimal):
        text = str(value).strip()
    elif isinstance(value, int | np.integer | Fraction):
        ratio = value if isinstance(value, Fraction) else Fraction(int(value))
        if max(abs(ratio.numerator), ratio.denominator) >= 10**_MOST_CHARACTERS:
            raise _bad(f"That number has too many digits. Use at most {_MOST_CHARACTERS:,}.")
        text = str(ratio)
    elif isinstance(value, float) and math.isfinite(value) and float(f"{value:.15g}") == value:
        text = repr(float(value)).removesuffix(".0")
    elif isinstance(value, float) or (isinstance(value, np.generic) and value.dtype.name in FORMATS):
        text = spell(Number.of(float(value)))
    else:
        raise _bad(f"The value is a {type(value).__name__}. Give one number, or text such as '1/3'.")
    parse(text)
    return text


def spell(number: Number) -> str:
    """Exact text for a value of a float format: a decimal, or a multiple of a power of two if that is long."""
    sign = "-" if number.negative else ""
    if number.size is None:
        return sign + (f"nan({number.payload:#x})" if number.payload else "nan" if number.is_nan else "inf")
    if "…" not in (text := decimal(number.size, 30)):
        return sign + text.replace("−", "-")
    top, bottom = number.size.as_integer_ratio()
    zeros = (top & -top).bit_length() - 1
    return sign + f"{top >> zeros} * 2^{zeros - bottom.bit_length() + 1}".removeprefix("1 * ")


def decimal(value: Fraction, digits: int) -> str:
    """The first digits, unrounded, with an ellipsis if more follow."""
    context = Context(prec=digits, rounding=ROUND_DOWN)
    cut = context.divide(Decimal(value.numerator), Decimal(value.denominator))
    if context.flags[Inexact]:
        return _written(cut, digits - 1, "…")
    return _written(cut.normalize(context), min(digits, 21))


def rounded(value: Fraction, digits: int = 3) -> str:
    context = Context(prec=digits)
    return _written(context.divide(Decimal(value.numerator), Decimal(value.denominator)).normalize(context), 6)


def label(number: Number, digits: int) -> str:
    if number.is_nan:
        return "NaN"
    size = "∞" if number.size is None else decimal(number.size, digits)
    return f"−{size}" if number.negative else size


def _written(value: Decimal, most_whole_digits: int, more: str = "") -> str:
    plain = -5 < value.adjusted() < most_whole_digits
    digits, e, exponent = format(value, "f" if plain else "e").partition("e")
    return f"{digits}{more}{e}{exponent.removeprefix('+')}".replace("-", "−")


def _size_of(term: re.Match[str]) -> Fraction:
    exponent = int(term["twos"] or term["power"] or term["tens"] or 0)
    if abs(exponent) > _MOST_EXPONENT:
        raise _bad(
            f"That exponent is far outside every format. Keep it between -{_MOST_EXPONENT} and {_MOST_EXPONENT}."
        )
    if term["whole"]:
        part = term["part"] or ""
        return Fraction(int(term["whole"] + part, 16), 16 ** len(part)) * Fraction(2) ** exponent
    if not (divisor := Fraction(term["divisor"] or 1)):
        raise _bad("That divides by zero. For infinity, type inf.")
    return Fraction(term["factor"] or term["digits"] or 1) * Fraction(term["base"] or 10) ** exponent / divisor


def _bad(message: str) -> OpscopeError:
    return OpscopeError(message, field="value")
