"""The right values in the wrong places, and errors that keep to certain lanes or workgroups."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, combinations

import numpy as np

from ...devices.device import unwritten_cells
from ...finding import Finding
from ...tensors import Array, Shape, View, widen
from .. import places
from ..comparison import Cells
from ..suspect import Prediction, Suspect
from . import plural

_REMEDY = "Check the index arithmetic against the shapes and strides."
# Past this many cells, no guess is made that needs a position for each of them at once.
_WRITTEN_UP_TO = 1 << 18

# A way to go wrong, in words, with the flat position that it gives each flat element.
Misplacement = tuple[str, Callable[[Array], Array]]


def _transposed(shape: Shape, order: list[int], flat: Array) -> Array:
    index = np.unravel_index(flat, [shape[axis] for axis in order])
    return np.asarray(np.ravel_multi_index([index[order.index(axis)] for axis in range(len(shape))], shape))


def _moved(size: int, stride: int, place: Callable[[Array], Array], flat: Array) -> Array:
    """With one axis's share of the position replaced: `place` makes it from the index along that axis."""
    step = flat // stride % size
    return np.asarray(flat - step * stride + place(step))


def _flipped(shape: Shape, axes: range, flat: Array) -> Array:
    index = [
        size - 1 - i if axis in axes else i
        for axis, (size, i) in enumerate(zip(shape, np.unravel_index(flat, shape), strict=True))
    ]
    return np.asarray(np.ravel_multi_index(index, shape))


def _rearrangements(shape: Shape) -> Iterator[Misplacement]:
    rank = len(shape)
    orders = {"transposed": list(range(rank))[::-1]} if rank > 1 else {}
    for a, b in combinations(range(rank), 2) if rank > 2 else ():
        orders[f"with axes {a} and {b} swapped"] = [{a: b, b: a}.get(axis, axis) for axis in range(rank)]
    for story, order in orders.items():
        yield story, partial(_transposed, shape, order)
        yield story, partial(_transposed, tuple(shape[axis] for axis in order), order)
    yield "reversed", partial(_flipped, shape, range(rank))
    if rank > 3:
        yield "reversed in its spatial axes", partial(_flipped, shape, range(2, rank))
    for axis in range(rank) if rank > 1 else ():
        yield f"reversed along axis {axis}", partial(_flipped, shape, range(axis, axis + 1))


def _misplacements(shape: Shape, sizes: set[int], thorough: bool) -> Iterator[Misplacement]:
    view = View.contiguous(shape)
    yield from _rearrangements(shape)
    for shift in (1, -1):
        story = f"one element too far {'on' if shift > 0 else 'back'}"
        yield story, partial(np.add, shift)
        yield story, partial(lambda by, flat: (flat + by) % view.size, shift)
    for axis, (size, stride) in enumerate(zip(shape, view.strides, strict=True)) if thorough else ():
        if size == 1:
            continue
        name, moved = "row" if axis == len(shape) - 2 else f"axis-{axis}", partial(partial, _moved, size, stride)
        yield f"without its {name} index, always at 0", moved(np.zeros_like)
        for shift in (1, -1):
            story = f"with the {name} index one too {'high' if shift > 0 else 'low'}"
            yield story, partial(np.add, shift * stride)
            yield story, moved((np.roll(np.arange(size), -shift) * stride).take)
        padded = (stride + -stride % width for width in (4, 16, 64))
        others = {1, 2, stride - 1, stride + 1, stride - stride % 4, *padded, *(sizes if stride > 1 else ())}
        for other in sorted(others - {0, stride}):
            yield f"with a {name} stride of {other:,} where it is {stride:,}", moved(partial(np.multiply, other))


def _misbroadcasts(size: int, shape: Shape, widths: list[int]) -> Iterator[tuple[str, Array]]:
    flat = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    yield "at the output's own index, with no broadcast", flat
    yield f"at the output's index modulo {size:,}", flat % size
    for axis, index in enumerate(np.indices(shape, sparse=True)):
        for picked in (index, index % size):
            yield f"by the index of axis {axis}", np.broadcast_to(picked, shape)
    yield "by the lane, not by the column", flat % shape[-1] % widths[0]


def _read(values: Array, positions: Array) -> Array:
    """Outside the array there are zeros, as software drivers give them."""
    return np.where((positions >= 0) & (positions < values.size), widen(values.take(positions, mode="clip")), 0)


def _misread_inputs(suspect: Suspect, sizes: set[int], thorough: bool) -> Iterator[tuple[str, Array | None]]:
    op, inputs = suspect.call.op, suspect.inputs

    for i, (name, tensor, x) in enumerate(zip(suspect.names, suspect.call.inputs, inputs, strict=True)):
        if not tensor.view.is_contiguous and tensor.storage.size >= x.size:
            flat = widen(tensor.storage[: x.size]).reshape(x.shape)
            yield f"the strides of `{name}` are ignored", suspect.evaluate(suspect.with_input(i, flat))
        for how, positions in _misplacements(x.shape, sizes, thorough) if x.size > 1 and suspect.is_small else ():
            read = _read(x, positions(np.arange(x.size))).reshape(x.shape).astype(x.dtype)
            yield f"the input `{name}` is read {how}", suspect.evaluate(suspect.with_input(i, read))
        broadcast = (
            1 < x.size < suspect.output.size
            and (op.elementwise or op.terms.shares_sums or op.name == "gemm")
            and suspect.is_small
        )
        for how, picked in _misbroadcasts(x.size, suspect.output.shape, suspect.widths) if broadcast else ():
            for read in (_read(x, picked), x.take(picked, mode="clip")):
                yield f"the input `{name}` is read {how}", suspect.evaluate(suspect.with_input(i, read))
    for name in ("axis", "axes") if suspect.is_small else ():
        for axis in range(inputs[0].ndim) if name in suspect.call.attrs else ():
            predicted = suspect.evaluate(inputs, None, **{name: axis if name == "axis" else (axis,)})
            yield f"the op runs along axis {axis}, which is not the case's", predicted


def _reading(reference: Array, positions: Callable[[Array], Array], cells: Cells) -> Array:
    return _read(reference, positions(cells.positions))


def _misplaced_output(suspect: Suspect, sizes: set[int]) -> Iterator[tuple[str, Prediction]]:
    reference, few = suspect.comparison.flat["reference"], suspect.witnesses
    for how, positions in _misplacements(suspect.shape, sizes, True):
        yield f"the output is the reference, read {how}", partial(_reading, reference, positions)
        others = positions(few.positions)
        moved = (others >= 0) & (others < reference.size) & (others != few.positions)
        there, values = suspect.derived.cells(others[moved]), few.reference[moved]
        arrived = np.abs(there.output.astype(float) - values) <= suspect.slack(values, there)
        if reference.size > _WRITTEN_UP_TO or (moved.any() and not arrived.any()):
            continue
        targets = positions(np.arange(reference.size))
        inside = (targets >= 0) & (targets < reference.size)
        # Where two threads write one place, either may be the last.
        for order in (1, -1):
            written = np.full(reference.size, np.nan)
            written[targets[inside][::order]] = widen(reference)[inside][::order]
            yield f"the output is written {how}", written.reshape(suspect.shape)


def explain(suspect: Suspect, *, thorough: bool = True) -> Iterator[Finding]:
    few = suspect.witnesses
    # A misplaced value is seldom close to the right one.
    if suspect.wrong.sum() < 2 or (few.output.size > 8 and few.ratio.max() < 4):
        return
    shapes = [suspect.shape, *(x.shape for x in suspect.inputs)]
    sizes = {size for shape in shapes for size in (*shape, math.prod(shape[-2:]))} | {*suspect.widths[:1]}
    inputs = _misread_inputs(suspect, sizes, thorough) if suspect.reference else ()
    for story, predicted in chain(inputs, _misplaced_output(suspect, sizes)):
        yield from suspect.guess("wrong_layout", predicted, story, _REMEDY)
    if (threads := suspect.threads) and suspect.comparison.output.size > threads:
        story = f"every workgroup repeats the first one's {threads} outputs, as if by a local index for the global one"
        repeated = partial(_reading, suspect.comparison.flat["reference"], lambda flat: flat % threads)
        yield from suspect.guess("workgroup_error", repeated, story, _REMEDY)


def explain_by_value(suspect: Suspect) -> Iterator[Finding]:
    """Whatever the index does: the wrong cells hold what belongs in others."""
    sample = suspect.sample
    wrong = suspect.wrong & np.isfinite(sample.output) & (sample.output != 0) & (sample.ratio > 4) & (sample.ulp > 8)
    moves = bool(suspect.reference and suspect.call.op.family == "move")
    source = suspect.inputs[0] if moves else suspect.comparison.reference
    seen, first = np.unique(sample.output[wrong].astype(float), return_index=True)
    if seen.size < 8 or not source.size:
        return
    pool = np.sort(
        source.astype(np.result_type(np.float32, source.dtype if source.dtype.kind in "fiu" else np.float32)), None
    )

    def gaps(values: Array) -> Array:
        right = np.searchsorted(pool, values.astype(pool.dtype)).clip(max=pool.size - 1)
        return np.asarray(np.minimum(np.abs(pool[right] - values), np.abs(pool[np.maximum(right - 1, 0)] - values)))

    slack = np.zeros(seen.size) if moves else suspect.slack(seen, suspect.derived.cells(sample.positions[wrong][first]))
    # Among many values, anything is near one of them. Values that are slightly off measure how often.
    off = 5 * np.maximum(slack, suspect.format.spacing(seen))
    off = np.ceil(off) if (seen % 1 == 0).all() else off
    for near in (slack, slack / 8):
        by_luck = float((gaps(seen + off) <= near).mean())
        if (gaps(seen) <= near).mean() >= 0.9 and by_luck < 0.6 and by_luck**seen.size < 1e-6:
            at = int(gaps(seen).argmin())
            here = [int(i) for i in np.unravel_index(sample.positions[wrong][first[at]], suspect.shape)]
            there = [
                int(i) for i in np.unravel_index(np.abs(source - pool.dtype.type(seen[at])).argmin(), source.shape)
            ]
            whose = f"the input's element {there}" if moves else f"the value that belongs at {there}"
            story = f"the values are right but misplaced: {here} has {whose}"
            yield Finding("wrong_layout", np.isfinite(suspect.comparison.output), story, _REMEDY, gain=np.inf)


def explain_pattern(suspect: Suspect) -> Iterator[Finding]:
    if not suspect.plan:
        return
    wrong = suspect.beyond & ~unwritten_cells(suspect.comparison.output)
    # Inputs that repeat make errors repeat, through no fault of a lane.
    if wrong.sum() < 4 or np.unique(suspect.exact[wrong]).size < wrong.sum() / 4:
        return
    # Where a row is one period long, those are just its columns, such as the edge of a filter.
    if (repeating := places.lanes(wrong, suspect.widths)) and repeating[0] != suspect.shape[-1]:
        width, lanes = repeating
        story = f"only {plural('position', lanes.size)} {places.span(lanes)} of every {width:,} can be wrong"
        remedy = "Check what those lanes, or components of a vector, do differently: an index, a formula or a barrier."
        yield Finding("lane_error", wrong, story, remedy)
    ownership = suspect.plan.ownership if not suspect.index else None
    if ownership:
        owners = ownership.workgroup(np.arange(wrong.size))
        sizes = np.bincount(owners)
        shares = np.bincount(owners, wrong.reshape(-1)) / sizes
        # With one row to a workgroup, a row that is wrong for its values would look the same.
        end = places.end_of(shares > 0)
        if end and shares[shares > 0].mean() > 0.9 and sizes.max() >= 4 and (shares > 0).sum() > 1:
            story = f"the error keeps to {end} of the {shares.size:,} workgroups, and the others are right"
            yield Finding("workgroup_error", wrong, story, "Check how the workgroup's number enters the index.")
