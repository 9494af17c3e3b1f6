"""Counts what a thread of a shader does, for the cost model. The names are those of `devices.costs.OPERATIONS`."""

import math
from collections import Counter

from ..tensors import View, fuse

# The most neighbours that a driver merges into one load or store, and those that share a cache line.
_VECTOR, _LINE = 4, 16
# The distance between two loads at which a cache no longer fetches ahead.
_FAR = 512

Counts = Counter[str]


def counted(**counts: float) -> Counts:
    return Counter(counts)


def accesses(kind: str, elements: float, *, run: int = 1, per_word: int = 1, along: int = 1, beside: int = 1) -> Counts:
    """A thread's "loads" or "stores" of so many elements, in runs of neighbours, which may share their words.

    One run lies `along` from the thread's last, and `beside` from the next thread's.
    """
    per_word = per_word or 1
    count = elements / run * -(-run // (per_word * _VECTOR))
    if not beside:
        return counted(broadcasts=elements)
    jumps = elements / run * min(along / _FAR, 1) * min(beside / run, _LINE)
    return counted(**{kind: count}, words=elements / per_word, scattered=count * (beside > _VECTOR), jumps=jumps)


def tree(lanes: int, words: int, arithmetic: float) -> Counts:
    """Merging the values of so many threads through shared memory."""
    levels = math.log2(lanes)
    moved = counted(loads=2 * levels, stores=levels, words=3 * words * levels, addresses=3 * words * levels)
    return moved + counted(turns=levels, arithmetic=arithmetic * levels, barriers=levels and levels + 1)


def divisions_in(*views: View) -> int:
    """To find one element of each. Axes that fuse need none."""
    return sum(max(len(fuse(view)[0].shape) - 1, 0) for view in views)


def stride_of(view: View) -> int:
    """Between most neighbouring elements."""
    return abs(next(reversed(fuse(view)[0].strides), 1))
