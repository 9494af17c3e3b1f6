"""A stored output that is itself off."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..formats import convert
from ..ops import Explanation, Suspect


def explain(suspect: Suspect) -> Iterator[Explanation]:
    stored = suspect.comparison.stored
    if stored is None or not suspect.truth:
        return
    as_output = replace(suspect.comparison, output=convert(stored, suspect.format), stored=None)
    stored_is_off = replace(suspect, comparison=as_output, depth=math.inf).beyond
    yield Explanation(
        "expected_differs",
        stored_is_off & ~suspect.beyond,
        "the output agrees with the reference, and the case's stored output does not",
        "Check the stored output, and the attributes that it was made with.",
    )
