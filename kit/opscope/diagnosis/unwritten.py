"""Outputs start poisoned, so a cell that no thread wrote still shows it."""

from collections.abc import Iterator

import numpy as np

from ..formats import Array, Format, format_of
from ..ops import Explanation, Suspect

# Repeated, this is a NaN with an unusual payload in every float format of 16 bits or more.
POISON = 0xFFF5_FFF5_FFF5_FFF5


def _pattern(target: Format) -> int:
    return POISON % 256**target.size


def poisoned(size: int, target: Format) -> Array:
    return target.from_bits(np.full(size, _pattern(target), f"u{target.size}"))


def unwritten_cells(output: Array) -> Array:
    """Formats of one byte have no pattern to spare, so there it finds nothing."""
    target = format_of(output)
    return (target.to_bits(output) == _pattern(target)) & (target.size > 1)


def explain(suspect: Suspect) -> Iterator[Explanation]:
    yield Explanation(
        "unwritten_output",
        unwritten_cells(suspect.comparison.output),
        "these cells were never written: they still hold the pattern that the output started with",
        "Check the number of workgroups, and the bounds test.",
    )
