"""Integers that agree with the reference only in their low bits."""

from collections.abc import Iterator

import numpy as np

from ..ops import Explanation, Suspect


def explain(suspect: Suspect) -> Iterator[Explanation]:
    if suspect.output.dtype.kind not in "iu" or suspect.reference.dtype.kind not in "iu":
        return
    difference = suspect.output.astype(np.uint64) - suspect.reference.astype(np.uint64)
    for bits in (64, 32, 16, 8):
        story = f"the output is right in its low {bits} bits only, so it wrapped around"
        cells = difference & np.uint64(2**bits - 1) == 0
        yield Explanation("integer_wrap", cells, story, "Compute in more bits.", systematic=True)
