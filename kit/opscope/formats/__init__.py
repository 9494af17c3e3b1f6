"""Number formats as data, with rounding, bits and ULP."""

from .format import FLOAT16, FLOAT32, FLOAT64, FORMATS, Array, Format, format_of
from .rounding import convert, flush, neighbours, round_to, widen

__all__ = [
    "FLOAT16",
    "FLOAT32",
    "FLOAT64",
    "FORMATS",
    "Array",
    "Format",
    "convert",
    "flush",
    "format_of",
    "neighbours",
    "round_to",
    "widen",
]
