"""The passes of a reduction in WGSL.

An input that is too large for one binding, or a row that is too long for one thread's loop, is cut
into blocks. The blocks of an output run in order, and hand their accumulator on in a carry buffer.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from ...devices import Device, Ownership, Pass, Plan
from ...errors import UnsupportedError
from ...tensors import View, fuse, halves
from ..counts import Counts, accesses, counted, divisions_in, stride_of, tree
from ..op import Operand
from ..route import LOOP_BUDGET
from ..shader import Scratch, dispatch, groups
from .rows import Reduction, Rows

Ranges = tuple[range, ...]

_MAX_PARTS = 256
_TERMS_A_THREAD = 64
# Threads that work in runs split a reduction only to keep every core busy.
_ENOUGH_THREADS = 512
_STEPS_A_THREAD = 32
_MAX_BLOCKS = 8192
_LOOP_OPERATIONS = 6
# The other accumulators take about 30.
_MERGE_OPERATIONS = {"plain": 1, "select": 5}


@dataclass(frozen=True)
class Tiling:
    """A workgroup makes `outputs` outputs, with `lanes` threads on each (with subgroups: in all).

    With a `run`, a thread takes that many neighbouring terms at a step. With `across`, it takes that many
    neighbouring outputs. Either way it has no lanes beside it, and a split gives it one part.
    """

    outputs: int
    lanes: int = 1
    unroll: int = 1
    vector: bool = False
    split: bool = False
    subgroups: bool = False
    ordered: bool = False
    run: int = 1
    across: int = 1

    @property
    def threads(self) -> int:
        return self.lanes if self.subgroups else self.outputs * self.lanes // self.across

    @property
    def in_runs(self) -> bool:
        return self.run * self.across > 1

    @property
    def terms_a_step(self) -> int:
        return 4 if self.subgroups else self.lanes * self.unroll * self.run  # A subgroup has from 4 to 128 lanes.

    def depth(self, terms: int) -> int:
        remainder = 2 * (self.run - 1).bit_length()
        return groups(terms, self.terms_a_step) + (self.lanes * self.unroll * self.run).bit_length() + remainder

    def resized(self, threads: int) -> "Tiling":
        """With that many threads in a workgroup."""
        if self.subgroups or self.outputs == 1:
            return replace(self, lanes=threads)
        lanes = min(self.lanes, threads)
        return replace(self, lanes=lanes, outputs=threads // lanes * self.across)


@dataclass(frozen=True)
class _Job:
    """One reduction, with x's axes ordered as `kept` kept ones and then the reduced ones."""

    reduction: Reduction
    tiling: Tiling
    accumulator: str
    x: Operand
    y: Operand
    kept: int
    last_index: bool
    limit: int
    device: Device

    @property
    def item_bytes(self) -> int:
        is_pair = self.accumulator in ("scaled", "log_sum_exp") or self.reduction.finish == "index"
        return 16 if self.accumulator == "wide" else self.x.format.working.size * (2 if is_pair else 1)

    def parts(self, box: Ranges) -> int:
        outputs, terms = self.sizes(box)
        if not self.tiling.split:
            return 1
        room = self.limit // (max(outputs, 1) * self.item_bytes)
        if self.tiling.in_runs:
            wanted = _ENOUGH_THREADS * self.tiling.across // max(outputs, 1)
            return max(1, min(_MAX_PARTS, room, wanted, terms // (self.tiling.run * _STEPS_A_THREAD)))
        return max(1, min(_MAX_PARTS, room, terms // (self.tiling.lanes * _TERMS_A_THREAD)))

    def sizes(self, box: Ranges) -> tuple[int, int]:
        view = self.x.view.boxed(box)
        return view.take(range(self.kept)).size, view.take(range(self.kept, len(box))).size

    def first_long_axis(self, box: Ranges, start: int) -> int:
        return next(axis for axis in range(start, len(box)) if len(box[axis]) > 1)

    def output_windows(self, box: Ranges) -> Iterator[Ranges]:
        """Contiguous runs of outputs whose values and accumulators each fit a binding."""
        if self.sizes(box)[0] * max(self.item_bytes, self.y.format.size) <= self.limit:
            yield box
            return
        for half in halves(box, self.first_long_axis(box, 0)):
            yield from self.output_windows(half)

    def input_windows(self, box: Ranges) -> Iterator[Ranges]:
        view = self.x.view.boxed(box)
        if len(view.span) * self.x.format.size <= self.limit:
            yield box
            return
        axis = max(range(len(box)), key=lambda axis: abs(view.reaches[axis]))
        if axis >= self.kept and self.tiling.ordered:
            axis = self.first_long_axis(box, self.kept)
        for half in halves(box, axis):
            yield from self.input_windows(half)

    def blocks(self, box: Ranges) -> Iterator[Ranges]:
        """Boxes that a thread gets through within the loop budget."""
        if self.sizes(box)[1] <= LOOP_BUDGET * self.tiling.terms_a_step * self.parts(box):
            yield box
            return
        for half in halves(box, self.first_long_axis(box, self.kept)):
            yield from self.blocks(half)

    def as_read(self, tiling: Tiling, x: Operand) -> Operand:
        """With the view of each output's first term."""
        firsts = x.view.take(range(self.kept))
        if tiling.across > 1:  # The last run of a row moves back, to end where the row does.
            rows = x.view.take(axis for axis in range(len(x.view.shape)) if axis != self.kept - 1)
            x = x.seen_as(rows).in_runs(tiling.across, self.device, firsts.shape[-1])
        elif tiling.run > 1:
            x = x.seen_as(firsts).in_runs(tiling.run, self.device)
        return replace(x, view=firsts, vector=self.tiling.vector)

    def counts(self, tiling: Tiling, x: View, per_word: int, terms: int, combining: bool) -> Counts:
        """Of a thread in a pass where each part of an output has so many terms."""
        kept, reduced = x.take(range(self.kept)), x.take(range(self.kept, len(x.shape)))
        merge, width = _MERGE_OPERATIONS.get(self.accumulator, 30), tiling.across
        if tiling.subgroups:
            lanes = min(self.device.subgroup_size, tiling.lanes)
            rows = groups(tiling.outputs * lanes, tiling.lanes)
            own, shuffles = min(rows, kept.size) * groups(terms, lanes), rows * math.log2(lanes)
            merges = counted(
                turns=own + shuffles, arithmetic=(merge + _LOOP_OPERATIONS) * (own + shuffles), shuffles=shuffles
            )
            return merges + accesses("loads", own) + accesses("stores", rows) + counted(addresses=own)
        along, beside = (kept.size, 1) if combining else (stride_of(reduced), stride_of(kept))
        own, beside = groups(terms, tiling.lanes), beside * width if tiling.outputs > 1 else along
        run = 4 if tiling.vector else tiling.run
        runs, rest = divmod(own, run)
        turns = groups(own, tiling.unroll) if tiling.unroll > 1 else runs + rest // 4 + rest % 4
        return (
            accesses(
                "loads", own * width, run=run * width, per_word=per_word, along=along * tiling.lanes, beside=beside
            )
            + accesses("stores", width, beside=width)
            + counted(addresses=own / run + width, arithmetic=_LOOP_OPERATIONS * turns * tiling.unroll)
            + tree(tiling.lanes, 1, merge)
            + counted(turns=turns + width - 1, arithmetic=width * (merge * own + width + 30 * self.reduction.averages))
            + counted(divisions=(not combining) * own * divisions_in(reduced) + divisions_in(kept) + 4 * (width > 1))
        )

    def passes(self, box: Ranges, x: Operand, y: Operand, carry: Scratch) -> list[Pass]:
        """The one or two passes of a block. `x` and `y` are that block's elements."""
        outputs, terms = self.sizes(box)
        sizes, parts = self.x.view.shape[self.kept :], self.parts(box)
        resumes = any(part.start for part in box[self.kept :])
        finishes = tuple(part.stop for part in box[self.kept :]) == sizes
        scratch = {"carry": carry} if resumes or not finishes else {}
        if parts > 1:
            scratch["partials"] = Scratch.of(1, "Acc", parts * outputs, self.item_bytes)

        def step(label: str, tiling: Tiling, parts: int, terms: int, combining: bool) -> Pass:
            inner = len(box[self.kept - 1]) if tiling.across > 1 else 1
            threads = outputs // inner * groups(inner, tiling.across) * parts
            sharing = self.device.subgroup_size if tiling.subgroups else tiling.threads if tiling.lanes > 1 else 1
            read = self.as_read(tiling, x)
            return dispatch(
                label,
                f"reduce/{'subgroups' if tiling.subgroups else 'columns' if tiling.across > 1 else 'reduce'}.wgsl",
                groups(threads, tiling.threads) if tiling.in_runs else groups(outputs, tiling.outputs) * parts,
                working=x.format.working,
                tensors={"x": read, "y": y},
                scratch=scratch,
                walks={"term_at": x.view.take(range(self.kept, len(box))).at(0)},
                uniforms={
                    "outputs": outputs,
                    "inner": inner,
                    "terms": terms,
                    "parts": parts,
                    "first_term": box[-1].start if len(box) > self.kept else 0,
                    "count": View.contiguous(sizes).size,
                },
                steps=groups(terms, parts * tiling.terms_a_step),
                work=outputs * terms,
                threads=tiling.threads,
                busy=threads * sharing,
                counts=self.counts(tiling, x.view, read.per_word, groups(terms, parts), combining),
                reduction=self.reduction,
                accumulator=self.accumulator,
                tiling=tiling,
                last_index=self.last_index,
                combining=combining,
                splitting=parts > 1,
                resumes=resumes and parts == 1,
                finishes=finishes,
            )

        first = step("reduce", self.tiling, parts, terms, combining=False)
        return [first, step("combine", Tiling(64, unroll=4), 1, parts, combining=True)] if parts > 1 else [first]

    def depth(self, box: Ranges) -> int:
        parts = self.parts(box)
        return self.tiling.depth(groups(self.sizes(box)[1], parts)) + (groups(parts, 4) + 2 if parts > 1 else 0)


@lru_cache(maxsize=32)
def plan(
    reduction: Reduction,
    tiling: Tiling,
    accumulator: str,
    rows: Rows,
    x: Operand,
    y: Operand,
    last_index: bool,
    limit: int,
    device: Device,
) -> Plan:
    if not rows.outputs:
        return Plan(())
    (kept,), (reduced,) = fuse(x.view.take(rows.kept)), fuse(x.view.take(rows.reduced))
    x = x.seen_as(View(kept.shape + reduced.shape, kept.strides + reduced.strides, x.view.offset))
    y = y.seen_as(View.contiguous(kept.shape))
    job = _Job(reduction, tiling, accumulator, x, y, len(kept.shape), last_index, limit, device)

    passes: list[Pass] = []
    depths: dict[Ranges, int] = {}
    for outer in job.output_windows(tuple(map(range, x.view.shape))):
        y_window = y.seen_as(y.view.boxed(outer[: job.kept])).narrowed(limit)
        carry = Scratch.of(0, "Acc", y_window.view.size, job.item_bytes)
        for window in job.input_windows(outer):
            x_window = x.seen_as(x.view.boxed(window)).narrowed(limit)
            for block in job.blocks(window):
                if len(passes) > _MAX_BLOCKS:
                    raise UnsupportedError(
                        f"needs more than {_MAX_BLOCKS:,} passes for an input of this size and layout"
                    )
                x_block = x_window.seen_as(x_window.view.boxed(_within(block, window)))
                y_block = y_window.seen_as(y_window.view.boxed(_within(block, outer)[: job.kept]))
                passes += job.passes(block, x_block, y_block, carry)
                depths[block[job.kept :]] = job.depth(block)
    depth = rows.terms if tiling.ordered else max(depths.values()) + len(depths) - 1
    writer = 64 if passes[-1].label == "combine" else tiling.outputs
    whole = job.sizes(block)[0] == rows.outputs and (passes[-1].label == "combine" or tiling.across == 1)
    return Plan(tuple(passes), depth, Ownership((rows.outputs,), (writer,)) if whole else None)


def _within(box: Ranges, outer: Ranges) -> Ranges:
    return tuple(range(part.start - base.start, part.stop - base.start) for part, base in zip(box, outer, strict=True))
