"""The model of rounding that every op derives its error bound in."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..formats import Array, Format

# A bound of this size says that the inputs do not determine the result: even NaN is within it.
UNBOUNDED = sys.float_info.max

# Higham and Mary (2019): n roundings grow the error like lambda * sqrt(n) with high probability.
LAMBDA = 2.0


@dataclass(frozen=True)
class ErrorModel:
    """How a route rounds.

    `depth` is the most additions that one term passes through: None if unknown, and infinite for
    the worst order. With `flushes`, results under the smallest normal number are lost whole.
    """

    output: Format
    working: Format
    depth: float | None = None
    flushes: bool = False

    @property
    def u(self) -> float:
        return self.working.unit_roundoff

    @property
    def tiny(self) -> float:
        """The most that one operation loses to underflow."""
        return self.working.min_normal if self.flushes else self.working.min_subnormal

    def gamma(self, roundings: float) -> float:
        """The relative error of that many roundings in a row."""
        return roundings * self.u / (1 - min(roundings * self.u, 0.5))

    def growth(self, terms: int, extra: float = 0) -> float:
        """The error of a sum relative to `sum(|terms|)`, with `extra` roundings outside the sum."""
        depth = LAMBDA * math.sqrt(terms) if self.depth is None else self.depth
        return self.gamma(min(depth, max(terms - 1, 0)) + extra)

    def ulps(self, reference: Array, count: Any) -> Array:
        """The arithmetic's share of `count` ULP. A narrower output gets at least one of its own."""
        own = (count - 0.5) * self.working.spacing(reference)
        return own if self.output is self.working else np.asarray(np.maximum(own, 0.5 * self.output.spacing(reference)))

    def allowance(self, reference: Array, arithmetic: Any) -> Array:
        """The whole bound: the arithmetic's error, and the final rounding to the output format."""
        # A bound that overflowed beside an infinite input must not excuse everything.
        error = np.where(np.isfinite(arithmetic), arithmetic, 0.0)
        # A narrow output may round in the next binade, where the spacing is twice as wide.
        rounded = reference if self.output is self.working else np.abs(reference) + np.maximum(error, 0)
        return np.asarray(np.minimum(error + 0.5 * self.output.spacing(rounded), UNBOUNDED))
