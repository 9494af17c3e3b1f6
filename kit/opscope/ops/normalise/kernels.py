"""The WGSL routes that softmax and the norms share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from ...devices import Device
from ...plans import Pass, Plan
from ..op import Call
from ..reduce.rows import Rows
from ..route import Need, Route, Test, check_loops, never, on_gpu
from ..shader import Operand, Scratch, dispatch, groups

_THREADS = 64
_SPLIT_FROM = 4096


@dataclass(frozen=True)
class RowJob:
    """`whole` operands have the shape that `rows` describes; `each_row` ones have an element a row."""

    rows: Rows
    whole: Mapping[str, Operand]
    each_row: Mapping[str, Operand] = field(default_factory=dict)
    uniforms: Mapping[str, int] = field(default_factory=dict)
    context: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Family:
    """`statistics` is a template that takes a `method`: two_pass, online, or one of its own."""

    statistics: str
    job: Callable[[Call], RowJob]
    gaps: tuple[str, ...]

    def plan(self, method: str, lanes: int, split: bool, call: Call, device: Device) -> Plan:
        job = self.job(call)
        rows, x = job.rows, job.whole["x"]
        if not rows.outputs:
            return Plan(())
        parts = min(256, groups(rows.terms, 16 * lanes)) if split else 1
        steps = groups(rows.terms, parts * lanes)
        check_loops(4 * steps, device)
        tensors = {name: t.seen_as(t.view.take(rows.kept)) for name, t in job.whole.items()} | dict(job.each_row)

        def step(stage: str) -> Pass:
            return dispatch(
                stage,
                "normalise/rows.wgsl",
                groups(rows.outputs, _THREADS // lanes) * parts,
                working=x.format.working,
                tensors=tensors,
                scratch={"partials": Scratch.of(0, "Stats", rows.outputs * parts, 4 * x.format.working.size)}
                if split
                else {},
                walks={f"{name}_along": t.view.take(rows.reduced).at(0) for name, t in job.whole.items()},
                uniforms={"rows": rows.outputs, "terms": rows.terms, "parts": parts, **job.uniforms},
                statistics=self.statistics,
                method=method,
                lanes=lanes,
                stage=stage,
                **job.context,
            )

        passes = (step("partial statistics"), step("combine and normalise")) if split else (step("normalise"),)
        return Plan(passes, steps + groups(parts, lanes) + 2 * lanes.bit_length())

    def routes(self) -> list[Route]:
        def long(call: Call, _: Device) -> bool:
            return self.job(call).rows.terms >= _SPLIT_FROM

        def few_long(call: Call, device: Device) -> bool:
            return self.job(call).rows.outputs < 64

        def crowded(call: Call, device: Device) -> bool:
            return long(call, device) or (on_gpu(call, device) and self.job(call).rows.terms >= 64)

        def route(name: str, summary: str, method: str, lanes: int, *needs: Need, preferred: Test) -> Route:
            return Route(
                name,
                "wgpu",
                summary,
                partial(self.plan, method, lanes, bool(needs)),
                needs,
                self.gaps,
                preferred=preferred,
            )

        long_rows = Need(f"rows of at least {_SPLIT_FROM:,} elements", long)
        return [
            route(
                "split_rows",
                "several workgroups share each row, in two passes",
                "online",
                _THREADS,
                long_rows,
                preferred=few_long,
            ),
            route(
                "workgroup_row",
                "a workgroup for each row, one statistic after the other",
                "two_pass",
                _THREADS,
                preferred=crowded,
            ),
            route(
                "thread_row",
                "a thread for each row, one statistic after the other",
                "two_pass",
                1,
                preferred=lambda *_: True,
            ),
            route(
                "online",
                "a workgroup for each row, with all statistics from one read",
                "online",
                _THREADS,
                preferred=never,
            ),
        ]

    def special(
        self, method: str, summary: str, *, pitfall: str = "", gaps: tuple[str, ...] = (), needs: tuple[Need, ...] = ()
    ) -> Route:
        build = partial(self.plan, method, 1 if pitfall else _THREADS, False)
        return Route(method, "wgpu", summary, build, needs, gaps, pitfall, never)
