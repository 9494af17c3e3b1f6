"""A miss that rounding alone accounts for: in a sum, by the order of its additions."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..ops import Explanation, Suspect

# Terms this many times larger than their sum are worth a word.
_CANCELLING = 1000


def explain(suspect: Suspect) -> Iterator[Explanation]:
    truth = suspect.truth
    if not truth or truth.op.terms(suspect.call) < 3 or not truth.op.bound:
        story = "the output is within ordinary rounding error, and the stated tolerance is tighter than that"
        yield Explanation("rounding", ~suspect.beyond, story, "Allow a few ULP.", permitted=bool(truth))
        return
    cells = ~(suspect if suspect.depth is not None else replace(suspect, depth=math.inf)).beyond
    story = "the additions ran in another order, and each order rounds in its own way"
    if truth.magnitude is not None and suspect.index == 0:
        cancels = cells & (truth.magnitude > _CANCELLING * np.abs(suspect.reference))
        yield Explanation(
            "summation_order",
            cancels,
            "large terms cancel, so the order of the additions decides which small ones survive",
            "Keep one order, or judge by the derived tolerance.",
            permitted=True,
        )
    yield Explanation(
        "summation_order", cells, story, "Sum pairwise, or judge by the worst-case bound.", permitted=True
    )
