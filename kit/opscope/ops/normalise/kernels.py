"""The routes that softmax and the norms share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from ...devices import Device, Pass, Plan
from ...tensors import View, fuse
from ..counts import Counts, accesses, counted, divisions_in, stride_of, tree
from ..op import Call, Need, Operand, Route
from ..reduce.rows import Rows
from ..route import (
    MANY_ELEMENTS,
    check_loops,
    host_route,
    with_sizes,
)
from ..shader import RUN, Scratch, dispatch, groups

_THREADS = 64
_SPLIT_FROM = 4096
_ENOUGH_THREADS = 256
_ONE_READ = ("runs", "online")
_PHASE_OPERATIONS, _FINISH_OPERATIONS = 60, 200
_LONG = Need(f"rows of at least {_SPLIT_FROM:,} elements", lambda call, _: call.term_count >= _SPLIT_FROM)


@dataclass(frozen=True)
class RowJob:
    """`whole` operands have the shape that `rows` describes; `each_row` ones have an element a row."""

    rows: Rows
    whole: Mapping[str, Operand]
    each_row: Mapping[str, Operand] = field(default_factory=dict)
    uniforms: Mapping[str, int] = field(default_factory=dict)
    context: Mapping[str, object] = field(default_factory=dict)


def _row_starts(x: Operand, rows: Rows, method: str, device: Device) -> Operand:
    starts, (row,) = x.seen_as(x.view.take(rows.kept)), fuse(x.view.take(rows.reduced))
    if method == "runs" and row.strides[-1:] == (1,) and (len(row.shape) == 1 or row.shape[-1] % RUN == 0):
        return starts.in_runs(RUN, device, *row.strides[:-1])
    return starts


@lru_cache(maxsize=64)
def _counts(
    x: View,
    rows: Rows,
    per_word: tuple[int, ...],
    phases: int,
    operations: tuple[int, int],
    method: str,
    stage: str,
    lanes: int,
    parts: int,
) -> Counts:
    """Of a thread that reads its share of a row once for each phase, and then each input to normalise it.

    `per_word` is that of x, of the other inputs, and last of the output.
    """
    row, own, run = x.take(rows.reduced), groups(rows.terms, parts * lanes), RUN if method == "runs" else 1
    steps = {"along": stride_of(row) * lanes, "beside": stride_of(row if lanes > 1 else x.take(rows.kept))}

    def sweep(kind: str, per_word: int) -> Counts:
        moved = accesses(kind, own - own % run, run=run, per_word=per_word, **steps)
        return moved + accesses(kind, own % run, **steps) + counted(divisions=own * divisions_in(row), addresses=own)

    turns, merge = own // run + own % run, operations[1] if method in _ONE_READ else 4
    counts = counted(arithmetic=operations[0] * own * (1 + (stage == "normalise")))
    for _ in range(phases):
        counts += tree(lanes, 4, merge) + counted(barriers=3 * (lanes > 1), arithmetic=_PHASE_OPERATIONS)
        if stage == "combine and normalise":
            merges = groups(parts, lanes)
            counts += accesses("loads", 4 * merges, run=4) + counted(turns=merges, arithmetic=merge * merges)
        else:
            counts += sweep("loads", per_word[0]) + counted(turns=turns, arithmetic=merge * turns)
    if stage == "partial statistics":
        return counts
    for each in per_word[:-1]:
        counts += sweep("loads", each)
    return counts + sweep("stores", per_word[-1]) + counted(turns=turns, arithmetic=_FINISH_OPERATIONS)


@dataclass(frozen=True)
class RowKernels:
    """The template `statistics` and the NumPy kernel `on_host` take a `method`: two_pass, or one of their own."""

    statistics: str
    on_host: Callable[..., Any]
    job: Callable[[Call], RowJob]
    gaps: tuple[str, ...]
    # Rough counts of arithmetic: to take in or to normalise an element, and to merge two running statistics.
    operations: tuple[int, int]

    def plan(self, method: str, sharing: str, call: Call, device: Device, threads: int = _THREADS) -> Plan:
        """`sharing` says who takes a row: a "thread", a "workgroup" or "workgroups"."""
        job, lanes, split = self.job(call), 1 if sharing == "thread" else threads, sharing == "workgroups"
        rows, x = job.rows, job.whole["x"]
        if not rows.outputs:
            return Plan(())
        parts = min(256, groups(rows.terms, 16 * lanes)) if split else 1
        steps = groups(rows.terms, parts * lanes)
        workgroups = groups(rows.outputs, threads // lanes) * parts
        if method == "runs":
            # Each thread of the second pass reads all of its row's parts, so they stay few.
            parts = max(1, min(64, _ENOUGH_THREADS // rows.outputs, rows.terms // (32 * RUN)))
            split, steps = parts > 1, groups(rows.terms, parts * RUN) + 2 * RUN
            workgroups = groups(rows.outputs * parts, threads)
        check_loops(4 * steps, device)
        tensors = {name: _row_starts(t, rows, method, device) for name, t in job.whole.items()} | dict(job.each_row)
        inputs = tuple(name for name in job.whole if name != "y")
        per_word = tuple(tensors[name].per_word for name in (*inputs, "y"))
        phases = 1 if method in _ONE_READ or not job.context.get("centred", True) else 2

        def step(stage: str) -> Pass:
            return dispatch(
                stage,
                "normalise/rows.wgsl",
                workgroups,
                working=x.format.working,
                tensors=tensors,
                scratch={"partials": Scratch.of(0, "Stats", rows.outputs * parts, 4 * x.format.working.size)}
                if split
                else {},
                walks={f"{name}_along": t.view.take(rows.reduced).at(0) for name, t in job.whole.items()},
                uniforms={"rows": rows.outputs, "terms": rows.terms, "parts": parts, **job.uniforms},
                steps=3 * groups(rows.terms, parts * lanes),
                work=3 * rows.outputs * rows.terms,
                busy=rows.outputs * parts * lanes,
                counts=_counts(x.view, rows, per_word, phases, self.operations, method, stage, lanes, parts),
                statistics=self.statistics,
                inputs=inputs,
                adjoining=tuple(name for name, t in tensors.items() if t.run),
                method=method,
                lanes=lanes,
                threads=threads,
                stage=stage,
                **job.context,
            )

        passes = (step("partial statistics"), step("combine and normalise")) if split else (step("normalise"),)
        return Plan(passes, steps + groups(parts, lanes) + 2 * lanes.bit_length())

    def _has_runs(self, call: Call, _: Device) -> bool:
        job = self.job(call)
        (along,) = fuse(job.whole["x"].view.take(job.rows.reduced))
        return along.strides[-1:] == (1,) and along.size >= RUN and not job.context.get("given")

    def _host(self, method: str, summary: str, **more: Any) -> Route:
        kernel = partial(self.on_host, method)
        return host_route(method, summary, kernel, lambda call: call.term_count.bit_length(), **more)

    def routes(self, host_summary: str) -> Iterator[Route]:
        def wgsl(name: str, summary: str, method: str, sharing: str, *needs: Need) -> Route:
            build = partial(self.plan, method, sharing, threads=_THREADS // 4 if method == "runs" else _THREADS)
            return with_sizes(Route(name, "wgpu", summary, build, needs, self.gaps))

        has_runs = Need(f"rows of at least {RUN} neighbouring elements", self._has_runs)
        one_read, in_turn = "with all statistics from one read", "one statistic after the other"
        yield self._host("two_pass", host_summary, gaps=self.gaps)
        yield wgsl("thread_row", f"a thread for each row, {in_turn}", "two_pass", "thread")
        yield wgsl("workgroup_row", f"a workgroup for each row, {in_turn}", "two_pass", "workgroup")
        yield wgsl("online", f"a workgroup for each row, {one_read}", "online", "workgroup")
        yield wgsl("split_rows", "several workgroups share each row, in two passes", "online", "workgroups", _LONG)
        summary = f"a thread takes {RUN} neighbours at a step, {one_read}"
        yield wgsl("row_runs", summary, "runs", "thread", MANY_ELEMENTS, has_runs)

    def special(self, method: str, summary: str, **more: Any) -> tuple[Route, Route]:
        """One of the op's own methods, on NumPy and in WGSL."""
        build = partial(self.plan, method, "thread" if "pitfall" in more else "workgroup")
        return self._host(method, summary, **more), Route(method, "wgpu", summary, build, is_fallback=True, **more)
