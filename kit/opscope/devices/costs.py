"""The cost model: a pass takes as long as the operations that its busiest core goes through."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..tensors import Array
from .plan import Plan

# What a busy thread may count in a pass's Effort, beside "barriers", at which the idle threads wait too.
OPERATIONS = (
    "turns",  # of a loop
    "loads",  # of one element, or of up to four neighbours
    "stores",
    "words",  # that those move, of 32 or 64 bits
    "broadcasts",  # loads of what the next thread loads too
    "scattered",  # loads and stores that are not beside the next thread's
    "jumps",  # cache lines that are far from the thread's last ones
    "addresses",  # terms of an address that come from the uniforms
    "arithmetic",
    "divisions",  # of integers
    "shuffles",
)
# Beside those: a pass, its spreading over several cores, a workgroup, and for every thread its start and each character
# of the source, since some drivers go through the branches that no thread takes.
_ITEMS = ("pass", "spread", "workgroup", "thread", "source", "barriers", *OPERATIONS)
# A workgroup takes up a whole multiple of this many threads, on a core that has so many.
_WARP = 32
# Shares a time out among items that the trials barely tell apart, where noise would give it all to one.
_RIDGE = 0.003
_PICOSECOND = 1e-12


def _items(plan: Plan, cores: Array, width: Array) -> Array:
    """How many of each of `_ITEMS` the busiest core goes through, along a last axis."""
    totals, warp = np.zeros((*cores.shape, len(_ITEMS))), np.minimum(width, _WARP)
    for step in plan.passes:
        assert step.effort
        workgroups, counts = math.prod(step.workgroups), step.effort.counts
        own = np.ceil(workgroups / cores)
        warps = np.ceil(step.effort.threads / warp), np.ceil(step.effort.busy / warp)
        started, busy = (np.ceil(own * count * warp / width) for count in warps)
        totals[..., :2] += 1, workgroups > 1
        totals[..., 2] += own
        totals[..., 3:6] += np.multiply.outer(started, (1, len(step.source), counts.get("barriers", 0)))
        totals[..., 6:] += np.multiply.outer(busy, [counts.get(name, 0) for name in OPERATIONS])
    return totals


@dataclass(frozen=True, eq=False)
class Costs:
    """A device as `cores` that each run `width` threads at once, and the seconds that each item takes on one."""

    cores: int
    width: int
    each: Array

    def seconds(self, plan: Plan) -> float:
        """For one of opscope's own plans."""
        return float(_items(plan, np.array(self.cores), np.array(self.width)) @ self.each)

    @classmethod
    def fitted(cls, plans: Sequence[Plan], seconds: Sequence[float], layouts: Sequence[tuple[int, int]]) -> "Costs":
        """With the least relative error in these times, and one of these pairs of cores and width."""
        shapes = np.array(layouts)
        shares = np.stack([_items(plan, *shapes.T) / time for plan, time in zip(plans, seconds, strict=True)], 1)
        fits = [_without_negatives(matrix) for matrix in shares]
        best = np.argmin([np.square(matrix @ each - 1).sum() for matrix, each in zip(shares, fits, strict=True)])
        return cls(int(shapes[best, 0]), int(shapes[best, 1]), fits[best])

    @classmethod
    def of_numbers(cls, numbers: Mapping[str, int]) -> "Costs | None":
        """The inverse of `numbers`. None if some are missing."""
        if not (numbers.get("cores") and numbers.get("width") and numbers.keys() >= set(_ITEMS)):
            return None
        return cls(numbers["cores"], numbers["width"], np.array([numbers[name] * _PICOSECOND for name in _ITEMS]))

    @property
    def numbers(self) -> dict[str, int]:
        """Whole numbers by name, with the times in picoseconds."""
        times = {name: round(seconds / _PICOSECOND) for name, seconds in zip(_ITEMS, self.each.tolist(), strict=True)}
        return {"cores": self.cores, "width": self.width, **times}


def _without_negatives(matrix: Array) -> Array:
    """The least-squares solution of `matrix @ x = 1`, with the most negative unknown set to 0 until none is left."""
    scale = np.linalg.norm(matrix, axis=0)
    kept, solution = np.flatnonzero(scale), np.zeros(scale.size)
    scaled = matrix / np.where(scale, scale, 1)
    normal, target = scaled.T @ scaled + _RIDGE * np.eye(scale.size), scaled.sum(0)
    while (found := np.linalg.solve(normal[np.ix_(kept, kept)], target[kept])).min() < 0:
        kept = np.delete(kept, found.argmin())
    solution[kept] = found / scale[kept]
    return solution
