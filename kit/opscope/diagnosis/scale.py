"""An output that is the reference times one factor."""

from collections.abc import Iterator

import numpy as np

from ..ops import Explanation, Suspect


def explain(suspect: Suspect) -> Iterator[Explanation]:
    usable = suspect.beyond & np.isfinite(suspect.output) & np.isfinite(suspect.reference) & (suspect.reference != 0)
    if not usable.any():
        return
    reference, noise = suspect.reference[usable], np.broadcast_to(suspect.noise, usable.shape)[usable]
    factor = float(np.median(suspect.output[usable] / reference))
    n = suspect.truth.op.terms(suspect.call) if suspect.truth else 1
    guesses = {-1.0: "the sign is flipped"}
    if n > 1:
        guesses |= {n / d: f"the divisor is {d:,} where it should be {n:,}" for d in (n + 1, n - 1)}
        guesses |= {n: f"a division by {n:,} is missing", 1 / n: f"there is one division by {n:,} too many"}
    # With few distinct values any error looks like a factor, so only a telling one counts.
    if np.unique(reference).size >= 3 and factor and np.median(np.abs((factor - 1) * reference) - 4 * noise) > 0:
        guesses.setdefault(factor, "")
    for guess, meaning in guesses.items():
        predicted = suspect.reference * guess
        slack = suspect.noise * abs(guess) + suspect.format.spacing(predicted)
        shown = f"{guess:.7g}" if abs(guess - 1) > 1e-5 else f"(1 {'+' if guess > 1 else '−'} {abs(guess - 1):.2g})"
        story = f"every output is {shown} times the reference{f': {meaning}' if meaning else ''}"
        remedy = "Check the divisor and any constant factor."
        yield Explanation("wrong_scale", suspect.reproduces(predicted, slack), story, remedy, systematic=True)
