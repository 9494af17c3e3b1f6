"""Reads past the end of an input, shown by changing what lies there."""

from collections.abc import Iterator

from ...formats import widen
from ..suspect import Explanation, Suspect


def explain(suspect: Suspect) -> Iterator[Explanation]:
    fenced = None if suspect.variants else suspect.restart("fenced")
    if fenced is not None:
        yield Explanation(
            "out_of_bounds_read",
            ~suspect.reproduces(widen(fenced), 0),
            "these outputs depend on memory past the end of an input: they change when that memory does",
            "Check the loop bounds and the strides.",
        )
