"""What catches a route in the act: poisoned outputs, and checks on memory that it had no business with."""

from dataclasses import dataclass

import numpy as np

from ..formats import Array, Format, format_of

# Repeated, this is a NaN with an unusual payload in every float format of 16 bits or more.
POISON = 0xFFF5_FFF5_FFF5_FFF5


@dataclass(frozen=True)
class Trap:
    """A fault that is wrong whatever the output holds."""

    cause: str
    story: str
    remedy: str


def poisoned(size: int, target: Format) -> Array:
    return target.from_bits(np.full(size, POISON % 256**target.size, f"u{target.size}"))


def unwritten_cells(output: Array) -> Array:
    """Formats of one byte have no pattern to spare, so there it finds nothing."""
    target = format_of(output)
    return (target.to_bits(output) == POISON % 256**target.size) & (target.size > 1)


def changed_cells(before: Array, after: Array) -> Array:
    return np.asarray(format_of(before).to_bits(before) != format_of(after).to_bits(after))


def changed_input(name: str, before: Array, after: Array) -> list[Trap]:
    changed = np.flatnonzero(changed_cells(before, after))
    if not changed.size:
        return []
    story = f"the kernel changed {changed.size:,} of the {before.size:,} elements of its input {name}"
    remedy = "Return each updated tensor as an output. Only the first input may be changed, and only with inplace=True."
    return [Trap("changed_input", f"{story}, from element {changed[0]:,} on", remedy)]
