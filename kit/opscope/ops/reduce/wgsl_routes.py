"""The WGSL routes that serve every reduction, and what each needs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ...devices import Device, Plan
from ...tensors import fuse
from ..op import Call, Need, Route, operands
from ..route import (
    CONTIGUOUS,
    FLOAT16_SUM,
    FLOAT_INPUT,
    MANY_ELEMENTS,
    NARROW_ACCUMULATOR,
    NARROW_INPUT,
    OVERFLOW,
    SUBGROUPS,
    terms_from,
    with_sizes,
)
from ..shader import RUN
from .numpy_routes import INTEGER_INPUT
from .rows import Reduction, Rows
from .wgsl_plan import Tiling, plan

FULL_RANGE = "keeps exponents apart, so nothing flushes or overflows on the way"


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


def _fitted_to(tiling: Tiling, call: Call) -> Tiling:
    """A run is no longer than what there is to take."""
    if tiling.across > 1:
        across = min(tiling.across, _kept_run(call))
        return replace(tiling, across=across, outputs=tiling.threads * across)
    if tiling.run > 1:
        return replace(tiling, run=next((run for run in (tiling.run, 8, 4) if run <= call.term_count), 2))
    return tiling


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


_SHARED, _LONG = terms_from(64), terms_from(8192)
# Name, summary, tiling and needs.
_GENERIC: tuple[tuple[str, str, Tiling, tuple[Need, ...]], ...] = (
    (
        "last_axis_vec4",
        "a thread reduces each row, four elements a load",
        Tiling(64, unroll=4, vector=True),
        (_LAST, CONTIGUOUS, _QUADS, NARROW_INPUT),
    ),
    (
        "last_axis_scalar",
        "a thread reduces each row, into four accumulators",
        Tiling(64, unroll=4),
        (_LAST, CONTIGUOUS),
    ),
    ("serial", "a thread reduces each output, along one stride", Tiling(64), (_ONE_RUN,)),
    ("strided", "a thread reduces each output, for any axes and strides", Tiling(64, unroll=2), ()),
    (
        "subgroup_rows",
        "a subgroup reduces each row, with shuffles",
        Tiling(8, 64, subgroups=True),
        (_LAST, CONTIGUOUS, terms_from(32), NARROW_INPUT, SUBGROUPS),
    ),
    (
        "contiguous_suffix",
        "the trailing axes fuse into one row, which 64 threads reduce",
        Tiling(1, 64),
        (_LAST, _SUFFIX, CONTIGUOUS, _SHARED),
    ),
    (
        "workgroup_tree",
        "256 threads reduce each row, through a tree in shared memory",
        Tiling(1, 256),
        (_LAST, _SHARED),
    ),
    (
        "first_axis_tiled",
        "a workgroup reduces a tile of 16 columns, 16 threads a column",
        Tiling(16, 16),
        (_COLUMNS, terms_from(32)),
    ),
    (
        "multi_axis_cooperative",
        "64 threads share each output, and walk the reduced axes together",
        Tiling(1, 64),
        (_APART, _SHARED),
    ),
    (
        "all_axes_flat",
        "workgroups reduce slices of the flat input, and a second pass combines them",
        Tiling(1, 64, split=True),
        (_ALL, CONTIGUOUS, _LONG),
    ),
    (
        "split_k",
        "workgroups reduce slices of 16 columns, and a second pass combines them",
        Tiling(16, 4, split=True),
        (_FIRST, _LONG),
    ),
    (
        "middle_split_narrow",
        "many threads share each of a few columns, in two passes",
        Tiling(4, 32, split=True),
        (_MIDDLE, _NARROW, _LONG),
    ),
    (
        "middle_split_wide",
        "a few threads share each of 32 columns, in two passes",
        Tiling(32, 4, split=True),
        (_MIDDLE, _WIDE, _LONG),
    ),
    (
        "row_runs",
        f"a thread takes {RUN} neighbouring terms at a step; a few long rows are split, in two passes",
        Tiling(32, run=RUN, split=True),
        (_ROW_RUNS, MANY_ELEMENTS),
    ),
    (
        "column_runs",
        f"a thread reduces {RUN} neighbouring columns; a few long ones are split, in two passes",
        Tiling(16 * RUN, across=RUN, split=True),
        (_COLUMN_RUNS, MANY_ELEMENTS, _UNCUT),
    ),
    (
        "ordered",
        "a thread goes strictly from left to right, whatever the compiler would rewrite",
        Tiling(64, ordered=True),
        (),
    ),
)


def _build(tiling: Tiling, accumulator: str, call: Call, device: Device, threads: int | None = None) -> Plan:
    reduction, ((x,), (y,)) = call.op.structure, operands(call)
    # The safe routes take any shape, and lanes would only idle on short rows.
    if accumulator and tiling.split and call.term_count < 64:
        tiling = Tiling(64)
    tiling = _fitted_to(tiling.resized(threads) if threads else tiling, call)
    accumulator, last_index = accumulator or reduction.accumulator(x.format), bool(call.attrs.get("select_last_index"))
    return plan(reduction, tiling, accumulator, Rows.of_call(call), x, y, last_index, device.max_binding_bytes, device)


def _special(name: str, summary: str, accumulator: str, *needs: Need, pitfall: str = "") -> Route:
    tiling = Tiling(64, ordered=True) if pitfall else Tiling(8, 8, split=True)
    return Route(name, "wgpu", summary, partial(_build, tiling, accumulator), needs, pitfall=pitfall, is_fallback=True)


def wgsl_routes(reduction: Reduction) -> Iterator[Route]:
    for name, summary, tiling, needs in _GENERIC:
        if reduction.finish == "sqrt":
            needs += (_SQUARES_FIT,)
        if tiling.in_runs:
            needs += (_SIMPLE,)
        build = partial(_build, tiling, "")
        yield with_sizes(Route(name, "wgpu", summary, build, needs, reduction.gaps, is_fallback=tiling.ordered))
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
