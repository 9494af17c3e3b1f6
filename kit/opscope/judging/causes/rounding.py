"""A miss that rounding alone accounts for: in a sum, by the order of its additions."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...formats import Array
from ..suspect import Explanation, Suspect

# Terms this many times larger than their sum are worth a word.
_CANCELLING = 1000
# How much worse than left to right an unknown order is believed to be.
_MARGIN = 4


def _by_some_order(suspect: Suspect) -> Array:
    """The worst-case bound alone would excuse real bugs in a long sum, so a real order must come near too."""
    worst = replace(suspect, depth=math.inf)
    in_order = suspect.on_host("sequential")
    if in_order is None:
        return ~worst.beyond
    shares = np.abs(in_order - suspect.reference) / worst.noise
    reach = _MARGIN * shares[np.isfinite(shares)].max(initial=0) * worst.noise
    return ~worst.beyond & suspect.reproduces(suspect.reference, reach)


def explain_in_order(suspect: Suspect) -> Iterator[Explanation]:
    """The very bits of a sum from left to right. Its error may happen to be the size of a term, and is no lost term."""
    op = suspect.truth.op if suspect.truth and suspect.depth is None and suspect.format.is_float else None
    in_order = suspect.on_host("sequential") if op and op.summands and suspect.is_small else None
    if in_order is not None and np.array_equal(in_order, suspect.output):
        story = "the terms were added from left to right, and a long sum loses most that way"
        yield Explanation("summation_order", np.isfinite(in_order), story, "Sum pairwise.", permitted=True)


def explain(suspect: Suspect) -> Iterator[Explanation]:
    truth = suspect.truth
    if not truth or truth.op.terms(suspect.call) < 3 or not truth.op.bound:
        story = "the output is within ordinary rounding error, and the stated tolerance is tighter than that"
        yield Explanation("rounding", ~suspect.beyond, story, "Allow a few ULP.", permitted=bool(truth))
        return
    cells = ~suspect.beyond if suspect.depth is not None else ~suspect.beyond | _by_some_order(suspect)
    story = "every addition rounds, and in this order they lose more than the tolerance allows"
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
