"""The WGSL routes that serve every reduction: their passes, what each needs, and where `auto` prefers it.

An input that is too large for one binding, or a row that is too long for one thread's loop, is cut
into blocks. The blocks of an output run in order, and hand their accumulator on in a carry buffer.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from ...devices import Device, Ownership, Pass, Plan
from ...errors import UnsupportedError
from ...tensors import Case, View, fixture, fuse, halves
from ..op import Call, Need, Operand, Route, Test, operands
from ..route import (
    CONTIGUOUS,
    FLOAT16_SUM,
    FLOAT_INPUT,
    LOOP_BUDGET,
    MANY,
    MANY_ELEMENTS,
    NARROW_ACCUMULATOR,
    NARROW_INPUT,
    NEVER,
    OVERFLOW,
    SUBGROUPS,
    TERM_COUNT,
    always,
    never,
    on_gpu,
    terms_from,
    threshold,
    with_sizes,
)
from ..shader import RUN, Scratch, dispatch, groups
from .numpy_routes import INTEGER_INPUT
from .rows import Reduction, Rows

Ranges = tuple[range, ...]

_MAX_PARTS = 256
_TERMS_A_THREAD = 64
# Threads that work in runs split a reduction only to keep every core busy.
_ENOUGH_THREADS = 512
_STEPS_A_THREAD = 32
_MAX_BLOCKS = 8192
_SPLIT_FROM = 8192
FULL_RANGE = "keeps exponents apart, so nothing flushes or overflows on the way"

_RUNS = threshold(
    "reduce.runs",
    f"the elements from which a thread takes {RUN} neighbours at once",
    on_cpu=MANY,
    on_gpu=NEVER,
    sizes=(1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22),
    case=lambda size: Case("reduce_sum", (fixture("normal", (size // 256, 256)),), attrs={"axes": [0]}),
)
_TWO_PASSES = threshold(
    "reduce.two_passes",
    "the elements from which a long reduction is split, in two passes",
    on_cpu=1 << 19,
    on_gpu=_SPLIT_FROM,
    sizes=(1 << 13, 1 << 15, 1 << 17, 1 << 19, 1 << 21),
    case=lambda size: Case("reduce_sum", (fixture("normal", size),)),
)
_SUBGROUP_ROWS = threshold(
    "reduce.subgroup_rows",
    "the row length from which a subgroup shares each row",
    measure=TERM_COUNT,
    on_cpu=128,
    on_gpu=32,
    sizes=(32, 64, 128, 256, 1024),
    case=lambda size: Case("reduce_sum", (fixture("normal", ((1 << 18) // size, size)),), attrs={"axes": [1]}),
)
_SHARED_ROWS = threshold(
    "reduce.shared_rows",
    "the row length from which a workgroup shares each row",
    measure=TERM_COUNT,
    on_cpu=4097,
    on_gpu=32,
    sizes=(64, 256, 1024, 4096, 16384),
    case=lambda size: Case(
        "reduce_sum", (fixture("normal", ((1 << 19) // size, size)),), attrs={"axes": [1]}, layout="sliced"
    ),
)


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

    @property
    def item_bytes(self) -> int:
        is_pair = self.accumulator in ("scaled", "log_sum_exp") or self.reduction.finish == "index"
        return 16 if self.accumulator == "wide" else self.x.format.working.size * (2 if is_pair else 1)

    def parts(self, box: Ranges) -> int:
        outputs, terms = self.counts(box)
        if not self.tiling.split:
            return 1
        room = self.limit // (max(outputs, 1) * self.item_bytes)
        if self.tiling.in_runs:
            wanted = _ENOUGH_THREADS * self.tiling.across // max(outputs, 1)
            return max(1, min(_MAX_PARTS, room, wanted, terms // (self.tiling.run * _STEPS_A_THREAD)))
        return max(1, min(_MAX_PARTS, room, terms // (self.tiling.lanes * _TERMS_A_THREAD)))

    def counts(self, box: Ranges) -> tuple[int, int]:
        view = self.x.view.boxed(box)
        return view.take(range(self.kept)).size, view.take(range(self.kept, len(box))).size

    def first_long_axis(self, box: Ranges, start: int) -> int:
        return next(axis for axis in range(start, len(box)) if len(box[axis]) > 1)

    def output_windows(self, box: Ranges) -> Iterator[Ranges]:
        """Contiguous runs of outputs whose values and accumulators each fit a binding."""
        if self.counts(box)[0] * max(self.item_bytes, self.y.format.size) <= self.limit:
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
        if self.counts(box)[1] <= LOOP_BUDGET * self.tiling.terms_a_step * self.parts(box):
            yield box
            return
        for half in halves(box, self.first_long_axis(box, self.kept)):
            yield from self.blocks(half)

    def passes(self, box: Ranges, x: Operand, y: Operand, carry: Scratch) -> list[Pass]:
        """The one or two passes of a block. `x` and `y` are that block's elements."""
        outputs, terms = self.counts(box)
        sizes, parts = self.x.view.shape[self.kept :], self.parts(box)
        resumes = any(part.start for part in box[self.kept :])
        finishes = tuple(part.stop for part in box[self.kept :]) == sizes
        scratch = {"carry": carry} if resumes or not finishes else {}
        if parts > 1:
            scratch["partials"] = Scratch.of(1, "Acc", parts * outputs, self.item_bytes)

        def step(label: str, tiling: Tiling, parts: int, terms: int, combining: bool) -> Pass:
            inner = len(box[self.kept - 1]) if tiling.across > 1 else 1
            threads = outputs // inner * groups(inner, tiling.across) * parts
            return dispatch(
                label,
                f"reduce/{'subgroups' if tiling.subgroups else 'columns' if tiling.across > 1 else 'reduce'}.wgsl",
                groups(threads, tiling.threads) if tiling.in_runs else groups(outputs, tiling.outputs) * parts,
                working=x.format.working,
                tensors={"x": replace(x, view=x.view.take(range(self.kept)), vector=self.tiling.vector), "y": y},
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
        return self.tiling.depth(groups(self.counts(box)[1], parts)) + (groups(parts, 4) + 2 if parts > 1 else 0)


@lru_cache(maxsize=32)
def _plan(
    reduction: Reduction,
    tiling: Tiling,
    accumulator: str,
    rows: Rows,
    x: Operand,
    y: Operand,
    last_index: bool,
    limit: int,
) -> Plan:
    if not rows.outputs:
        return Plan(())
    (kept,), (reduced,) = fuse(x.view.take(rows.kept)), fuse(x.view.take(rows.reduced))
    x = x.seen_as(View(kept.shape + reduced.shape, kept.strides + reduced.strides, x.view.offset))
    y = y.seen_as(View.contiguous(kept.shape))
    job = _Job(reduction, tiling, accumulator, x, y, len(kept.shape), last_index, limit)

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
    whole = job.counts(block)[0] == rows.outputs and (passes[-1].label == "combine" or tiling.across == 1)
    return Plan(tuple(passes), depth, Ownership((rows.outputs,), (writer,)) if whole else None)


def _within(box: Ranges, outer: Ranges) -> Ranges:
    return tuple(range(part.start - base.start, part.stop - base.start) for part, base in zip(box, outer, strict=True))


def _rows(text: str, holds: Callable[[Rows], bool]) -> Need:
    return Need(text, lambda call, _: holds(Rows.of_call(call)))


def _inner(rows: Rows) -> int:
    return math.prod(rows.shape[max(rows.reduced, default=-1) + 1 :])


def _one_run(call: Call, _: Device) -> bool:
    return len(fuse(call.inputs[0].view.take(Rows.of_call(call).reduced))[0].shape) <= 1


def _aligned(call: Call, _: Device) -> bool:
    return Rows.of_call(call).terms % 4 == 0 and call.inputs[0].view.offset % 4 == 0


def _kept_run(call: Call) -> int:
    """How many outputs have their terms side by side in memory."""
    (kept,) = fuse(call.inputs[0].view.take(Rows.of_call(call).kept))
    return kept.shape[-1] if kept.strides[-1:] == (1,) else 0


def _terms_adjoin(call: Call, _: Device) -> bool:
    (reduced,) = fuse(call.inputs[0].view.take(Rows.of_call(call).reduced))
    return reduced.strides == (1,) and reduced.size > 1


def _is_large_for_rows(call: Call, device: Device) -> bool:
    """Subgroups read as fast as runs do, and need no second pass for a few long rows."""
    has_subgroups = all(need.holds(call, device) for need in (_LAST, CONTIGUOUS, NARROW_INPUT, SUBGROUPS))
    by_subgroups = has_subgroups and _SUBGROUP_ROWS.reached(call, device) and not _TWO_PASSES.reached(call, device)
    return _RUNS.reached(call, device) and not by_subgroups


def _fitted_to(tiling: Tiling, call: Call) -> Tiling:
    """A run is no longer than what there is to take."""
    if tiling.across > 1:
        across = min(tiling.across, _kept_run(call))
        return replace(tiling, across=across, outputs=tiling.threads * across)
    if tiling.run > 1:
        return replace(tiling, run=next((run for run in (tiling.run, 8, 4) if run <= call.term_count), 2))
    return tiling


def _long_or_few_rows(call: Call, device: Device) -> bool:
    rows = Rows.of_call(call)
    return _SHARED_ROWS.reached(call, device) or (rows.outputs < 8 and rows.terms >= 256)


_LAST = _rows("only trailing axes reduced", lambda rows: rows.pattern in ("KR", "R"))
_SUFFIX = _rows("two or more axes reduced", lambda rows: len(rows.reduced) > 1)
_FIRST = _rows("only leading axes reduced", lambda rows: rows.pattern == "RK")
_MIDDLE = _rows("only middle axes reduced", lambda rows: rows.pattern == "KRK")
_COLUMNS = _rows("leading or middle axes reduced", lambda rows: rows.pattern in ("RK", "KRK"))
_APART = _rows("reduced axes that lie apart", lambda rows: rows.pattern.count("R") > 1)
_NARROW = _rows("fewer than 16 elements after them", lambda rows: _inner(rows) < 16)
_WIDE = _rows("16 or more elements after them", lambda rows: _inner(rows) >= 16)
_ALL = _rows("a single output", lambda rows: rows.outputs == 1)
_QUADS = Need("aligned rows of a multiple of 4 elements", _aligned)
_ROW_RUNS = Need("each output's terms side by side", _terms_adjoin)
_COLUMN_RUNS = Need("neighbouring outputs' terms side by side", lambda call, _: _kept_run(call) > 1)
_UNCUT = Need(
    "an input that fits one binding",
    lambda call, device: max(call.inputs[0].storage.nbytes, 16 * call.outputs[0].size) <= device.max_binding_bytes,
)
_ONE_RUN = Need("one stride between all of an output's terms", _one_run)
_SQUARES_FIT = Need(
    "squares that add up within 128 bits",
    lambda call, _: call.inputs[0].format.is_float or call.inputs[0].format.bits <= 32,
)
# Sixteen copies of a merge with branches in it take SwiftShader minutes and gigabytes to compile.
_SIMPLE = Need(
    "a sum or a comparison to unroll",
    lambda call, _: call.op.structure.accumulator(call.inputs[0].format) in ("plain", "select"),
)


# Name, summary, tiling, needs, and where `auto` prefers it.
Generic = tuple[str, str, Tiling, tuple[Need, ...], Test]


def _two_passes(name: str, summary: str, outputs: int, lanes: int, *needs: Need) -> Generic:
    return name, summary, Tiling(outputs, lanes, split=True), (*needs, terms_from(_SPLIT_FROM)), _TWO_PASSES.reached


def _shared_row(name: str, summary: str, lanes: int, *needs: Need) -> Generic:
    return name, summary, Tiling(1, lanes), (*needs, terms_from(64)), _long_or_few_rows


# Earlier rows win.
_GENERIC: tuple[Generic, ...] = (
    (
        "row_runs",
        f"a thread takes {RUN} neighbouring terms at a step; a few long rows are split, in two passes",
        Tiling(32, run=RUN, split=True),
        (_ROW_RUNS, MANY_ELEMENTS),
        _is_large_for_rows,
    ),
    (
        "column_runs",
        f"a thread reduces {RUN} neighbouring columns; a few long ones are split, in two passes",
        Tiling(16 * RUN, across=RUN, split=True),
        (_COLUMN_RUNS, MANY_ELEMENTS, _UNCUT),
        _RUNS.reached,
    ),
    _two_passes(
        "all_axes_flat",
        "workgroups reduce slices of the flat input, and a second pass combines them",
        1,
        64,
        _ALL,
        CONTIGUOUS,
    ),
    _two_passes("split_k", "workgroups reduce slices of 16 columns, and a second pass combines them", 16, 4, _FIRST),
    _two_passes(
        "middle_split_narrow", "many threads share each of a few columns, in two passes", 4, 32, _MIDDLE, _NARROW
    ),
    _two_passes("middle_split_wide", "a few threads share each of 32 columns, in two passes", 32, 4, _MIDDLE, _WIDE),
    (
        "subgroup_rows",
        "a subgroup reduces each row, with shuffles",
        Tiling(8, 64, subgroups=True),
        (_LAST, CONTIGUOUS, terms_from(32), NARROW_INPUT, SUBGROUPS),
        _SUBGROUP_ROWS.reached,
    ),
    _shared_row(
        "contiguous_suffix",
        "the trailing axes fuse into one row, which 64 threads reduce",
        64,
        _LAST,
        _SUFFIX,
        CONTIGUOUS,
    ),
    _shared_row("workgroup_tree", "256 threads reduce each row, through a tree in shared memory", 256, _LAST),
    (
        "last_axis_vec4",
        "a thread reduces each row, four elements a load",
        Tiling(64, unroll=4, vector=True),
        (_LAST, CONTIGUOUS, _QUADS, NARROW_INPUT),
        always,
    ),
    (
        "last_axis_scalar",
        "a thread reduces each row, into four accumulators",
        Tiling(64, unroll=4),
        (_LAST, CONTIGUOUS),
        always,
    ),
    (
        "first_axis_tiled",
        "a workgroup reduces a tile of 16 columns, 16 threads a column",
        Tiling(16, 16),
        (_COLUMNS, terms_from(32)),
        on_gpu,
    ),
    _shared_row(
        "multi_axis_cooperative", "64 threads share each output, and walk the reduced axes together", 64, _APART
    ),
    ("serial", "a thread reduces each output, along one stride", Tiling(64), (_ONE_RUN,), always),
    ("strided", "a thread reduces each output, for any axes and strides", Tiling(64, unroll=2), (), always),
    (
        "ordered",
        "a thread goes strictly from left to right, whatever the compiler would rewrite",
        Tiling(64, ordered=True),
        (),
        never,
    ),
)


def _build(tiling: Tiling, accumulator: str, call: Call, device: Device, threads: int | None = None) -> Plan:
    reduction, ((x,), (y,)) = call.op.structure, operands(call)
    # The safe routes take any shape, and lanes would only idle on short rows.
    if accumulator and tiling.split and call.term_count < 64:
        tiling = Tiling(64)
    tiling = _fitted_to(tiling.resized(threads) if threads else tiling, call)
    accumulator, last_index = accumulator or reduction.accumulator(x.format), bool(call.attrs.get("select_last_index"))
    return _plan(reduction, tiling, accumulator, Rows.of_call(call), x, y, last_index, device.max_binding_bytes)


def _special(name: str, summary: str, accumulator: str, *needs: Need, pitfall: str = "") -> Route:
    tiling = Tiling(64, ordered=True) if pitfall else Tiling(8, 8, split=True)
    return Route(name, "wgpu", summary, partial(_build, tiling, accumulator), needs, pitfall=pitfall, preferred=never)


def wgsl_routes(reduction: Reduction) -> Iterator[Route]:
    for name, summary, tiling, needs, preferred in _GENERIC:
        if reduction.finish == "sqrt":
            needs += (_SQUARES_FIT,)
        if tiling.in_runs:
            needs += (_SIMPLE,)
        build = partial(_build, tiling, "")
        yield with_sizes(Route(name, "wgpu", summary, build, needs, reduction.gaps, preferred=preferred))
    if reduction.combine == "sum":
        fits = (_SQUARES_FIT,) if reduction.term == "square" else ()
        yield _special("wide", "adds integers in 128 bits, so the sum never wraps", "wide", INTEGER_INPUT, *fits)
        yield _special("full_range", FULL_RANGE, "scaled", FLOAT_INPUT)
        needs = FLOAT_INPUT, NARROW_INPUT
        yield _special("float16_accumulator", FLOAT16_SUM, "float16", *needs, pitfall=NARROW_ACCUMULATOR)
    elif reduction.combine == "log_sum_exp":
        yield _special("naive", "takes exp without subtracting the maximum", "naive_exp", pitfall=OVERFLOW)
    elif reduction.selects and reduction.finish != "index":
        summary = f"uses the driver's own {reduction.combine}, which may lose NaN"
        yield _special("builtin", summary, "plain", FLOAT_INPUT, pitfall="special_values")
