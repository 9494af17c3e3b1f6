"""Cells that nothing writes, and writes that race."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...devices.device import unwritten_cells
from ...finding import Finding
from ...tensors import Array, widen
from .. import places
from ..suspect import Suspect
from . import plural, ranges

_FEW_VARY = 0.01


def _too_few_workgroups(suspect: Suspect, cells: Array) -> str | None:
    """Where the written cells are just what the last dispatch covers, at a thread or a workgroup for each."""
    step = suspect.plan.passes[-1] if suspect.plan and suspect.plan.passes else None
    if not step or not step.threads or not places.edge(cells):
        return None
    groups, threads = math.prod(step.workgroups), math.prod(step.threads)
    written, row = int((~cells).sum()), cells.shape[-1]
    reaches = {count * size for count in (groups, groups * threads) for size in (1, 2, 4, 8, row)}
    extent = {int((~cells).any(tuple(set(range(cells.ndim)) - {axis})).sum()) for axis in range(cells.ndim)}
    by_axis = {count * size for count, size in zip(step.workgroups, step.threads, strict=True)} - {1}
    if written not in reaches and not (extent - set(cells.shape)) & by_axis:
        return None
    counts, sizes = (" × ".join(f"{n:,}" for n in shape if n > 1) or "1" for shape in (step.workgroups, step.threads))
    return f"the dispatch is too small, at {counts} {plural('workgroup', groups)} of {sizes}"


def _explanation(suspect: Suspect, cells: Array, holding: str) -> Finding:
    repeating = places.lanes(cells, suspect.widths) if suspect.is_small else None
    where = places.edge(cells) or ("the output" if cells.all() else "these cells")
    if repeating and where == "these cells":
        where = f"positions {places.span(repeating[1])} of every {repeating[0]:,}"
    if short := _too_few_workgroups(suspect, cells):
        story = f"nothing writes {where}: {short}"
        return Finding("unwritten_output", cells, story, "Round the number of workgroups up.")
    remedy = "Check the number of workgroups, and the bounds test." if suspect.plan else "Check the loop's bounds."
    story = f"nothing writes {where}: what is there is {holding}"
    return Finding("unwritten_output", cells, story, remedy)


def explain_unwritten(suspect: Suspect) -> Iterator[Finding]:
    poisoned = unwritten_cells(suspect.comparison.output)
    if suspect.from_zeros is not None:
        from_zero = widen(suspect.from_zeros)
        is_mended = not replace(suspect.derived, output=suspect.from_zeros).summary.failures
        # A race also changes cells from run to run, but it makes no NaN of the poison, and zeros do not mend it.
        reads = (from_zero != 0) & ~suspect.reproduces(from_zero) & (np.isnan(suspect.output) | is_mended)
        if is_mended and reads.any():
            reads |= poisoned  # Zero was added to these.
        story = "the kernel reads its output before it writes it: from an output of zeros, it gives other values"
        accumulating = (
            ", or pass initial=0 to opscope.wgsl if the shader is meant to accumulate" if suspect.plan else ""
        )
        yield Finding("reads_output", reads, story, f"Write every cell before reading it{accumulating}.")
        poisoned &= ~reads
    if poisoned.any():
        yield _explanation(suspect, poisoned, "the pattern that the output started with")
    for start, holding in _other_starts(suspect):
        # A right cell may equal its start too, so only a clean edge counts.
        same = suspect.output == start
        if (same & suspect.beyond).any() and (cells := _edge_within(same, suspect.beyond)) is not None:
            yield _explanation(suspect, cells, holding)


def _other_starts(suspect: Suspect) -> Iterator[tuple[Array | float, str]]:
    stagings = suspect.plan.harness.stagings if suspect.plan and suspect.plan.harness else ()
    own = next((staging for staging in stagings if staging.output == suspect.index), None)
    if (suspect.reference and suspect.call.inplace and not suspect.index) or (own and own.input is not None):
        yield suspect.inputs[0], "still the input"
    elif own and own.initial is not None:
        yield own.initial, f"still the initial {own.initial:g}"
    elif suspect.reference and not suspect.plan and not _zero_is_natural(suspect):
        yield 0.0, "0, as in a fresh array"


def _zero_is_natural(suspect: Suspect) -> bool:
    """Whether underflow, or flushed inputs, could have given the zeros."""
    if not (suspect.sample.output == 0).any() or (np.abs(suspect.exact[suspect.beyond]) < 1e-30).any():
        return True
    zeros = suspect.beyond & (suspect.output == 0)
    return bool(zeros.any()) and any(found.where[zeros].all() for found in ranges.explain_flush(suspect))


def _edge_within(same: Array, wrong: Array) -> Array | None:
    """An end of the output that has every wrong cell in it, and only cells that kept their start."""
    tail = np.arange(wrong.size).reshape(wrong.shape) >= np.flatnonzero(wrong)[0]
    edges = np.zeros_like(wrong)
    for axis in range(wrong.ndim):
        np.moveaxis(edges, axis, 0)[same.all(tuple(set(range(wrong.ndim)) - {axis}))] = True
    fits = (cells for cells in (edges, tail) if same[cells].all() and cells[wrong].all() and places.edge(cells))
    return next((cells for cells in fits if cells.sum() > 1 or cells.size > 8), None)


def explain_varying(suspect: Suspect) -> Iterator[Finding]:
    # Atomic additions come in any order, which moves a sum within its rounding noise and is no bug.
    differs = np.any([~suspect.reproduces(widen(other), 2 * suspect.limit) for other in suspect.variants], 0)
    if (count := int(differs.sum())) and suspect.beyond.any():
        yield Finding(
            "nondeterministic",
            # A cell that happens to agree is no more to be trusted, unless nearly all the wrong ones do.
            differs | (suspect.beyond & (count > _FEW_VARY * suspect.beyond.sum())),
            f"repeated runs on the same inputs gave different values in {count:,} {plural('cell', count)}",
            "Look for threads that write the same place, a missing barrier, or state kept between calls.",
        )
