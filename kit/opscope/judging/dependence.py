"""Which slices of the inputs each cell follows, in the kernel and in the reference, found by changing them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..formats import Array, widen
from . import fit, places
from .comparison import same_value
from .suspect import Explanation, Suspect

_MASKS = ("where", "masked_fill", "tril", "triu", "scaled_dot_product_attention")
# A change under this share of the tolerance is float64's own rounding.
_NOTHING = 2.0**-20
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
        return np.asarray((np.abs(self.reference) <= self.limit * _NOTHING) & (np.abs(self.kernel) > 4 * self.limit))

    @property
    def is_ignored(self) -> bool:
        return bool(self.should.any() and self.ignores.sum() >= fit.NEARLY_ALL * self.should.sum())


def response(suspect: Suspect, position: int, axis: int, start: int, stop: int) -> Response | None:
    """To a large change of some slices of one input. Floats grow, and integers become others of the same tensor."""
    x = np.array(suspect.inputs[position])
    part = np.moveaxis(x, axis, 0)[start:stop]
    if position in suspect.reruns.movable:
        size = np.abs(x[np.isfinite(x)])
        part[...] = np.where(part < 0, -1, 1) * np.minimum(4 * np.abs(part) + 2 * size.mean(), 4 * size.max())
    else:
        part[...] = np.where(part == x.max(), x.min(), x.max())
    if (rerun := suspect.reruns.on(suspect.with_input(position, x))) is None:
        return None

    def change(after: Array, before: Array) -> Array:
        return np.where(same_value(after, before), 0, np.subtract(after, before, dtype=float))

    # Where either was NaN already, nothing shows what it follows.
    limit = np.where(np.isfinite(suspect.output) & np.isfinite(suspect.reference), suspect.limit, np.inf)
    return Response(change(widen(rerun.output), suspect.output), change(rerun.reference, suspect.reference), limit)


Probe = Callable[[int, int], Response | None]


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


def _lines(cells: Array) -> list[Array]:
    return [np.flatnonzero(line) for line in places.lines(cells)]


def _difference(suspect: Suspect, position: int, axis: int, index: int, seen: Response) -> tuple[str, str] | None:
    """In words, where the kernel follows one slice and should not, or the reverse."""
    assert suspect.truth
    # A cell may keep its bits by chance, where the change is hardly larger than its spacing.
    is_extra = seen.extra.sum() >= seen.ignores.sum()
    cells = seen.extra if is_extra else seen.ignores
    if not cells.any() or (not is_extra and cells.sum() < 0.005 * seen.should.sum()):
        return None
    name, rank = suspect.names[position], suspect.inputs[position].ndim
    verb = "also follows" if is_extra else "ignores"
    operations = suspect.truth.sensitivity.operations if suspect.truth.op.stepwise else ()
    masks = any(one.name in _MASKS or np.isinf(one.result).any() for one, _ in operations)
    for output_axis, (odd, right) in enumerate(zip(_lines(cells), _lines(seen.should), strict=True)):
        touches = right.size > 3 and (
            odd[-1] + is_extra in (right[0], right[-1]) or odd[0] - is_extra in (right[0], right[-1])
        )
        if touches and odd.size < right.size + is_extra * cells.shape[output_axis] and odd[-1] - odd[0] < odd.size:
            cause = "wrong_mask" if masks else "wrong_dependence"
            if odd.size == 1 and cells.shape[output_axis] == suspect.inputs[position].shape[axis]:
                offset = f" {'+' if index > odd[0] else '−'} {abs(index - odd[0])}" * bool(index != odd[0])
                own, other = places.noun(cells.ndim, output_axis), places.noun(rank, axis)
                return cause, f"{own} i of the output {verb} {other} i{offset} of `{name}`, as seen at i = {odd[0]}"
            break
    else:
        cause = "wrong_dependence"
    where = places.region(cells) or (f"the cell {np.argwhere(cells)[0].tolist()}" if cells.ndim else "the output")
    should = "and should not" if is_extra else "which the reference follows"
    return cause, f"in {where}, the output {verb} {places.noun(rank, axis)} {index} of `{name}`, {should}"


def _overweights_early(probe: Probe, size: int) -> bool:
    """Whether early terms count for too much and never too little, while the last ones count as they should."""

    def shares(seen: Response | None) -> tuple[float, float]:
        if not seen or (clear := np.abs(seen.reference) > 16 * seen.limit).sum() < 8:
            return np.nan, np.nan
        ratios = seen.kernel[clear] / seen.reference[clear]
        margin = 0.02 + 2 * seen.limit[clear] / np.abs(seen.reference[clear])
        return float(np.mean(ratios > 1 + margin)), float(np.mean(ratios < 1 - margin))

    (high, low), last = shares(probe(0, 1)), shares(probe(size - 1, size))
    return high > 0.1 and low < 0.01 and sum(last) < 0.01


def explain(suspect: Suspect) -> Iterator[Explanation]:
    if not suspect.kernel or not suspect.is_small or not suspect.witnesses.output.size:
        return
    everywhere, axes = np.ones(suspect.shape, bool), list(_axes(suspect))

    def found(cause: str, story: str) -> Explanation:
        return Explanation(cause, everywhere, story, _REMEDIES[cause], gain=np.inf)

    for position, axis, size, probe in axes[::-1]:
        name, noun = suspect.names[position], places.noun(suspect.inputs[position].ndim, axis, plural=True)
        for last in (True, False):
            if (count := _ignored_at_end(probe, size, last=last)) == size:
                yield found("wrong_dependence", f"the input `{name}` has no effect, and the reference follows it")
            elif count:
                which = f"the {'last' if last else 'first'}{f' {count:,}' * (count > 1)} of `{name}`'s {size:,} {noun}"
                yield found("dropped_tail", f"{which} {'have' if count > 1 else 'has'} no effect")
    differences = [
        difference
        for position, axis, size, probe in axes
        for index in dict.fromkeys([(size - 1) // 2, size - 1, 0])
        if (seen := probe(index, index + 1)) and (difference := _difference(suspect, position, axis, index, seen))
    ]
    # A pattern that holds for every row says more than one example does.
    for cause, story in sorted(differences, key=lambda one: (" i of " not in one[1], one[0] != "wrong_mask"))[:1]:
        yield found(cause, story)
    for position, axis, size, probe in axes:
        if size >= 8 and position in suspect.reruns.movable and _overweights_early(probe, size):
            noun = places.noun(suspect.inputs[position].ndim, axis, plural=True)
            story = (
                f"the early {noun} of `{suspect.names[position]}` count for too much, and the last ones as they should"
            )
            yield found("missing_rescale", story)


def followed(suspect: Suspect, cell: int) -> list[tuple[str, str, str]]:
    """For each input, its name, the part of it that one cell should follow, and the part that it does."""
    ranges: dict[int, tuple[list[str], list[str]]] = {}
    for position, axis, size, probe in _axes(suspect):
        for texts, side in zip(ranges.setdefault(position, ([], [])), ("reference", "kernel"), strict=True):

            def follows(start: int, stop: int, probe: Probe = probe, side: str = side) -> bool:
                if (seen := probe(start, stop)) is None:
                    raise LookupError
                moved = abs(getattr(seen, side).flat[cell])
                return not moved <= np.nan_to_num(seen.limit.flat[cell], posinf=0) * _NOTHING

            texts += [":"] * (axis - len(texts)) + [_extent(follows, size)]
    return [
        (suspect.names[position], *("nothing" if "" in texts else f"[{', '.join(texts)}]" for texts in sides))  # type: ignore[misc]
        for position, sides in ranges.items()
    ]


def _extent(follows: Callable[[int, int], bool], size: int) -> str:
    """From the first slice that a cell follows to the last, as Python writes a slice; "?" past the budget."""

    def fewest(holds: Callable[[int], bool]) -> int:
        low, high = 0, 1 if holds(1) else size
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if holds(middle) else (middle, high)
        return high

    try:
        if not follows(0, size):
            return ""
        start, stop = fewest(lambda n: follows(0, n)) - 1, size + 1 - fewest(lambda n: follows(size - n, size))
    except LookupError:
        return "?"
    return ":" if stop - start == size else str(start) if stop - start == 1 else f"{start}:{stop}"
