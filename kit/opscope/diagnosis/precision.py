"""A result that went through a narrower format."""

from collections.abc import Iterator

import numpy as np

from ..accuracy import same_value
from ..formats import FLOAT16, FLOAT32, FORMATS, convert, widen
from ..ops import Explanation, Suspect


def explain(suspect: Suspect) -> Iterator[Explanation]:
    for narrow in (FORMATS["bfloat16"], FLOAT16, FLOAT32):
        if narrow.mantissa_bits >= suspect.format.mantissa_bits:
            continue
        rounded = widen(convert(suspect.reference, narrow))
        overflowed = np.isinf(rounded) & (suspect.output == rounded)
        fits = same_value(widen(convert(suspect.output, narrow)), suspect.output)
        close = np.abs(suspect.output - suspect.reference) <= 2 * narrow.spacing(suspect.reference)
        cells = same_value(suspect.output, rounded) | (fits & close)
        remedy = f"Keep the computation in {suspect.format}."
        if overflowed.any() and cells.all() and np.isfinite(rounded).any():
            story = f"the result went through {narrow}, which ends at {narrow.max:.5g}"
            yield Explanation("overflow", overflowed, story, remedy)
        # Round numbers fit any format, so a few values prove nothing.
        if np.unique(suspect.output[np.isfinite(suspect.output)]).size >= 4:
            story = f"the result went through {narrow}: every output is a {narrow} value near the reference"
            yield Explanation("low_precision", cells, story, remedy, systematic=True)
