"""Which slices of the inputs each cell follows, in the kernel and in the reference, found by changing them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..finding import Finding
from ..tensors import Array, same_value, widen
from . import fit, places
from .reruns import Rerun
from .suspect import Suspect

_LONG_SUM = 4096
MASKING_STEPS = ("where", "masked_fill", "tril", "triu")
_RESCALED = "exp|max|attention|entropy|norm$|l2"
# A change under this share of the tolerance is float64's own rounding.
NOTHING = 2.0**-20
_REMEDIES = {
    "dropped_tail": "Run the loop over the whole axis, and handle what is left after the last full tile.",
    "wrong_mask": "Check the mask's comparison and its offset.",
    "wrong_dependence": "Check the index arithmetic and the loop bounds.",
    "missing_rescale": "When the running maximum or scale changes, rescale all that has been accumulated so far.",
}


@dataclass(frozen=True)
class Response:
    """How far each cell moved when part of an input changed, in the kernel and in the reference."""

    kernel: Array
    reference: Array
    limit: Array

    @property
    def should(self) -> Array:
        return np.asarray(np.abs(self.reference) > 4 * self.limit)

    @property
    def ignores(self) -> Array:
        return self.should & (self.kernel == 0)

    @property
    def extra(self) -> Array:
        return np.asarray((np.abs(self.reference) <= self.limit * NOTHING) & (np.abs(self.kernel) > self.limit / 2))

    @property
    def is_ignored(self) -> bool:
        return bool(self.should.any() and self.ignores.sum() >= fit.NEARLY_ALL * self.should.sum())


def _change(after: Array, before: Array) -> Array:
    return np.where(same_value(after, before), 0, np.subtract(widen(after), widen(before), dtype=float))


def response(
    suspect: Suspect, position: int, axis: int, start: int, stop: int, *, afresh: bool = False
) -> Response | None:
    """To a large change of some slices of one input. Floats grow, and integers become others of the same tensor.

    `afresh` starts from other values, and changes them the other way: what a cell follows must not depend on either.
    """
    inputs, before = suspect.inputs, Rerun(suspect.output, suspect.exact)
    if afresh:
        is_data = [
            i in suspect.reruns.movable or spec.format.name.endswith(("int8", "int4"))
            for i, spec in enumerate(suspect.call.specs)
        ]
        inputs = [np.roll(x, 1 + x.size // 3) if data else x for x, data in zip(inputs, is_data, strict=True)]
        before = suspect.reruns.on(inputs) or before
    x = np.array(inputs[position])
    part = np.moveaxis(x, axis, 0)[start:stop]
    if position in suspect.reruns.movable:
        size = np.abs(x[np.isfinite(x)])
        sign = np.where(part < 0, -1, 1) * (-1 if afresh and x.min() < 0 else 1)
        part[...] = sign * np.minimum(4 * np.abs(part) + 2 * size.mean(), 4 * size.max(initial=0))
    else:
        part[...] = np.where(part == x.max(), x.min(), x.max())
    if (after := suspect.reruns.on([x if i == position else other for i, other in enumerate(inputs)])) is None:
        return None
    # Where either was NaN already, nothing shows what it follows.
    limit = np.where(np.isfinite(before.output) & np.isfinite(before.reference), suspect.limit, np.inf)
    return Response(_change(after.output, before.output), _change(after.reference, before.reference), limit)


Probe = Callable[..., Response | None]


def _axes(suspect: Suspect) -> Iterator[tuple[int, int, int, Probe]]:
    for position, x in enumerate(suspect.inputs):
        for axis in (axis for axis in range(x.ndim) if x.shape[axis] > 1 and x.size):
            yield position, axis, x.shape[axis], cache(partial(response, suspect, position, axis))


def _ignored_at_end(probe: Probe, size: int, *, last: bool) -> int:
    """How many slices at one end of an axis have no effect, by bisection."""

    def is_ignored(count: int) -> bool:
        seen = probe(size - count, size - count + 1) if last else probe(count - 1, count)
        return bool(seen and seen.is_ignored)

    low, high = 1, size + 1
    while is_ignored(1) and high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if is_ignored(middle) else (low, middle)
    return low if is_ignored(1) else 0


def _are_all_ignored(probe: Probe, size: int, count: int, end: int) -> bool:
    """A bisection may have stepped over the slices that count, so all of them change at once."""
    start = max(end + 1 - count, 0)
    single, together = probe(end, end + 1), probe(start, start + count)
    if not (single and together):
        return False
    kept = np.mean(together.kernel[single.ignores] == 0)
    # In a softmax, the slices that the sum leaves out still make their own cells.
    return bool(kept > fit.NEARLY_ALL * (1 - count / size) if count < size else not together.kernel.any())


def _lines(cells: Array) -> list[Array]:
    return [np.flatnonzero(line) for line in places.lines(cells)]


def _odd_cells(seen: Response | None) -> tuple[Array, bool] | None:
    """The cells that follow a slice and should not, or else those that ignore it, and whether it is the former."""
    if seen is None:
        return None
    is_extra = bool(seen.extra.sum() >= seen.ignores.sum())
    cells = seen.extra if is_extra else seen.ignores
    return (cells, is_extra) if cells.any() else None


def _difference(suspect: Suspect, position: int, axis: int, index: int, probe: Probe) -> tuple[str, str] | None:
    """In words, where the kernel follows one slice and should not, or the reverse."""
    assert suspect.reference
    if not (seen := probe(index, index + 1)) or not (odd_cells := _odd_cells(seen)):
        return None
    # A cell may keep its bits, or lose a zero, by the chance of its values.
    (cells, is_extra), again = odd_cells, probe(index, index + 1, afresh=True)
    if not again:
        return None
    agreeing, testable = (again.extra, again.kernel != 0) if is_extra else (again.ignores, again.should)
    if (cells & agreeing).sum() <= 0.7 * (cells & testable).sum():
        return None
    name, shape = suspect.names[position], suspect.inputs[position].shape
    verb, cause = "also follows" if is_extra else "ignores", "wrong_dependence"
    operations = suspect.reference.formula_noise.operations if suspect.reference.op.stepwise else ()
    masks = any(
        one.name in (*MASKING_STEPS, "scaled_dot_product_attention") or np.isinf(one.result).any()
        for one, _ in operations
    )
    for output_axis, (odd, right) in enumerate(zip(_lines(cells), _lines(seen.should), strict=True)):
        if cells.shape[output_axis] != shape[axis] or odd[-1] - odd[0] >= odd.size or odd.size == shape[axis]:
            continue
        ends = (right[0], right[-1]) if right.size > 3 else ()
        if masks and (odd[-1] + is_extra in ends or odd[0] - is_extra in ends):
            cause = "wrong_mask"
        # Another slice shows whether the offset is a rule.
        other = index - 2 if index > 2 else index + 2
        there = _odd_cells(probe(other, other + 1)) if odd.size == 1 else None
        if there and _lines(there[0])[output_axis].tolist() == [odd[0] + other - index]:
            offset = f" {'+' if index > odd[0] else '−'} {abs(index - odd[0])}" if index != odd[0] else ""
            own, its = places.noun(cells.ndim, output_axis), places.noun(len(shape), axis)
            seen_at = places.span(np.sort([odd[0], odd[0] + other - index]))
            return cause, f"{own} i of the output {verb} {its} i{offset} of `{name}`, as seen at i = {seen_at}"
    where = places.region(cells) or (f"the cell {np.argwhere(cells)[0].tolist()}" if cells.ndim else "the output")
    should = "and should not" if is_extra else "which the reference follows"
    return cause, f"in {where}, the output {verb} {places.noun(len(shape), axis)} {index} of `{name}`, {should}"


def _overweights_early(probe: Probe, size: int) -> bool:
    """Whether early terms count for too much and never too little, while the last ones count as they should."""

    def shares(seen: Response | None) -> tuple[float, float]:
        if not seen or (clear := seen.should).sum() < 8:
            return np.nan, np.nan
        ratios = seen.kernel[clear] / seen.reference[clear]
        margin = 0.02 + 2 * seen.limit[clear] / np.abs(seen.reference[clear])
        return float(np.mean(ratios > 1 + margin)), float(np.mean(ratios < 1 - margin))

    (high, low), last = shares(probe(0, 1)), shares(probe(size - 1, size))
    # The first term alone would be a fault at the edge.
    return high > 0.05 and low < high / 10 and sum(last) < high / 10 and shares(probe(1, 2))[0] > 0.05


def _needs_maximum_first(suspect: Suspect, position: int, axis: int) -> bool:
    """Whether the kernel is right when each line starts with its maximum, and not when it ends with it."""

    def is_right(place: int) -> bool | None:
        x = np.array(suspect.inputs[position])
        np.moveaxis(x, axis, 0)[place] = x.max(axis)
        if (rerun := suspect.reruns.on(suspect.with_input(position, x))) is None:
            return None
        return bool(
            np.mean(np.abs(_change(rerun.output, rerun.reference)) > 2 * suspect.limit) < suspect.beyond.mean() / 50
        )

    return bool(is_right(0)) and is_right(-1) is False and is_right(suspect.inputs[position].shape[axis] // 2) is False


def _may_rescale(suspect: Suspect) -> bool:
    """Whether the reference has a step for which a kernel would keep a running maximum."""
    assert suspect.reference
    op = suspect.reference.op
    steps = [one.name for one, _ in suspect.reference.formula_noise.operations] if op.stepwise else []
    is_opaque = op.stepwise and not steps
    return suspect.format.is_float and bool(is_opaque or re.search(_RESCALED, " ".join([op.name, *steps])))


def _is_faithful(seen: Response | None) -> bool:
    """Whether the kernel responds about as the reference does."""
    return bool(
        seen and np.linalg.norm(np.ravel(seen.kernel - seen.reference)) < 0.5 * np.linalg.norm(np.ravel(seen.reference))
    )


def _findings(suspect: Suspect) -> Iterator[tuple[str, str]]:
    axes = list(_axes(suspect))
    for position, axis, size, probe in axes[::-1]:
        name, noun = suspect.names[position], places.noun(suspect.inputs[position].ndim, axis, plural=True)
        for last in (True, False):
            count = _ignored_at_end(probe, size, last=last)
            end, kept = (size - 1, size - count - 1) if last else (0, count)
            if (
                not count
                or not (again := probe(end, end + 1, afresh=True))
                or (again.should.any() and not again.is_ignored)
                or not _are_all_ignored(probe, size, count, end)
            ):
                continue
            if count == size:
                yield "wrong_dependence", f"the input `{name}` has no effect, and the reference follows it"
            # Where other slices stand in for these, nothing is dropped.
            is_dropped = all(_is_faithful(probe(at, at + 1)) for at in (kept, size - 1 - end))
            side, verb = "last" if last else "first", "have" if count > 1 else "has"
            which = f"the {side} {count:,}" if count > 1 else f"the {side}"
            story = f"{which} of `{name}`'s {size:,} {noun} {verb} no effect"
            yield "dropped_tail" if is_dropped else "wrong_dependence", story
    differences = [
        difference
        for position, axis, size, probe in axes
        for index in dict.fromkeys([(size - 1) // 2, size - 1, 0])
        if (difference := _difference(suspect, position, axis, index, probe))
    ]
    # A pattern that holds for every row says more than one example does.
    yield from sorted(differences, key=lambda one: (" i of " not in one[1], one[0] != "wrong_mask"))
    long = [one for one in axes if one[2] >= 8 and one[0] in suspect.reruns.movable]
    for position, axis, size, probe in long if _may_rescale(suspect) else ():
        name, rank = suspect.names[position], suspect.inputs[position].ndim
        if suspect.most_terms >= 4 and _overweights_early(probe, size):
            early = f"the early {places.noun(rank, axis, plural=True)} of `{name}`"
            yield "missing_rescale", f"{early} count for too much, and the last ones as they should"
        if max(suspect.most_terms, suspect.beyond.sum()) >= 4 and _needs_maximum_first(suspect, position, axis):
            yield (
                "missing_rescale",
                f"the output is right only if the first {places.noun(rank, axis)} of `{name}` holds the maximum",
            )
    # Where lengths or masks are inputs, the slices that matter may lie anywhere.
    for position, axis, size, probe in sorted(axes, key=lambda one: (one[2] in suspect.shape, -one[2])):
        for index in (
            np.random.default_rng(0).permutation(size)[:48].tolist()
            if len(suspect.reruns.movable) < len(suspect.inputs)
            else ()
        ):
            if difference := _difference(suspect, position, axis, index, probe):
                yield difference


def explain(suspect: Suspect) -> Iterator[Finding]:
    if suspect.kernel and suspect.is_small and suspect.witnesses.output.size:
        for cause, story in _findings(suspect):
            yield Finding(cause, np.ones(suspect.shape, bool), story, _REMEDIES[cause], gain=np.inf)


def explain_unread_end(suspect: Suspect) -> Iterator[Finding]:
    """A few terms are lost in the noise of a long sum, unless the last one is made as large as all the others."""
    for position in suspect.reruns.movable if suspect.most_terms >= _LONG_SUM else ():
        x = np.array(suspect.inputs[position])
        if not x.ndim or x.shape[axis := int(np.argmax(x.shape))] < _LONG_SUM / 2:
            continue
        np.moveaxis(x, axis, 0)[-1] = min(np.abs(x).max() * x.shape[axis], suspect.call.specs[position].format.max)
        if after := suspect.reruns.on(suspect.with_input(position, x)):
            seen = Response(
                _change(after.output, suspect.output), _change(after.reference, suspect.exact), suspect.limit
            )
            if seen.is_ignored:
                story = f"the last {places.noun(x.ndim, axis)} of `{suspect.names[position]}` has no effect"
                yield Finding("dropped_tail", seen.ignores, story, _REMEDIES["dropped_tail"], gain=np.inf)
