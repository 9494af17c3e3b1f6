"""What a worker does for a sweep. It gets a recipe and ranges of bit patterns, and returns a few numbers."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...devices import find_device
from ...errors import OpscopeError, UnsupportedError
from ...judging.comparison import Comparison
from ...judging.reference import reference_of
from ...ops import Call
from ...ops.calls import make_call
from ...ops.choice import eligible_routes
from ...ops.route import MANY
from ...ops.run import Run, run_route
from ...runner.request import make_case
from ...runner.result import Result
from ...tensors import Array, Format, Tolerance, ToleranceSpec, format_of
from .binades import CHUNK, Part, values_of
from .fingerprint import fingerprint

# Small enough that the comparison's temporaries stay in cache.
_PIECE = 1 << 14


@dataclass(frozen=True)
class SweptOp:
    op: Any
    source: Format
    attrs: Mapping[str, Any]
    tolerance: ToleranceSpec

    def call(self, x: Array) -> Call:
        return make_call(*make_case(self.op, [x], **self.attrs))

    def call_of(self, parts: Sequence[Part]) -> Call:
        return self.call(np.concatenate([values_of(codes, self.source) for _, codes in parts]))


@dataclass(frozen=True)
class Runner:
    """A device and a route as the user gave them, and their names."""

    device: Any
    route: Any
    device_name: str
    route_name: str


@dataclass(frozen=True)
class BinadeErrors:
    """Of some values of one binade. `code` is the worst input: one that fails if any does, and then by ULP."""

    count: int
    failures: int
    max_ulp: float
    code: int
    ulp: float
    output: float
    reference: float
    adapters: tuple[str, ...]

    def __add__(self, other: "BinadeErrors") -> "BinadeErrors":
        return replace(
            max(self, other, key=lambda tally: (tally.failures > 0, tally.ulp)),
            count=self.count + other.count,
            failures=self.failures + other.failures,
            max_ulp=max(self.max_ulp, other.max_ulp),
            adapters=tuple(sorted({*self.adapters, *other.adapters})),
        )


def choose(recipe: SweptOp, devices: Sequence[Any], routes: Sequence[Any], size: int) -> tuple[list[Runner], str]:
    """The runners for chunks of this size, and a digest that changes when their code or their answers do."""
    spread = np.linspace(0, (1 << recipe.source.bits) - 1, min(size, CHUNK)).astype(np.uint32)
    call, digest = recipe.call(recipe.source.from_bits(spread)), hashlib.sha256()
    runners: dict[tuple[str, str, int], Runner] = {}
    for device in devices:
        for route in routes:
            named: list[Any] = eligible_routes(call, find_device(device)) if route == "all" else [route]
            for one in named or ["auto"]:
                run = run_route(call, device, one)
                # By name, so that `auto` stays on one route, and a library route need not be pickled.
                runner = Runner(device, one if run.route.own else run.route.name, run.device.name, run.route.name)
                runners[run.device.name, run.route.name, id(one) * run.route.own] = runner
                for trace in _traces(run):
                    digest.update(trace)
    digest.update(repr((call.op.name, recipe.source, call.attrs, recipe.tolerance)).encode())
    digest.update(reference_of(call).values[0].tobytes())
    return list(runners.values()), digest.hexdigest()


def _traces(run: Run) -> Iterator[bytes]:
    yield f"{run.device.description} {run.route.name}".encode()
    yield run.outputs[0].tobytes()
    for code in (run.plan or getattr(run.route, "kernel", None), run.call.case.op):
        yield from fingerprint(code)


def _run(recipe: SweptOp, call: Call, runner: Runner) -> Run:
    try:
        return run_route(call, runner.device, runner.route)
    except UnsupportedError:
        # Some routes want many elements, and a range's last chunk may be short.
        x = call.inputs[0].array
        if x.size >= MANY:
            raise
        run = run_route(recipe.call(np.resize(x, MANY)), runner.device, runner.route)
        return replace(run, call=call, outputs=(run.outputs[0][: x.size],))


def measure(recipe: SweptOp, runners: Sequence[Runner], parts: Sequence[Part]) -> list[list[BinadeErrors]]:
    """For each runner, a tally for each part. Runners that give the same bits share one comparison."""
    call = recipe.call_of(parts)
    judged: list[tuple[Array, list[BinadeErrors]]] = []
    found = []
    for runner in runners:
        run = _run(recipe, call, runner)
        bits = format_of(run.outputs[0]).to_bits(run.outputs[0])
        tallies = next((known for other, known in judged if np.array_equal(bits, other)), None)
        if tallies is None:
            tallies = _tallies(_comparison(Result.of_single_run(run, recipe.tolerance)), parts)
            judged.append((bits, tallies))
        found.append([replace(tally, adapters=(run.device.description,)) for tally in tallies])
    return found


def _comparison(result: Result) -> Comparison:
    """A trap or a bias fails no cell by its size, so there every cell that is not exact counts."""
    comparison, run = result.comparisons[0], result.run
    if not run or not run.may_be_faulty or result.failures or result.passed:
        return comparison
    if run.traps:
        raise OpscopeError(f"{result.causes[0].cause}: {result.causes[0].message}", field="route")
    return replace(comparison, tolerance=Tolerance())


def _tallies(comparison: Comparison, parts: Sequence[Part]) -> list[BinadeErrors]:
    tallies, offset = [], 0
    for _, codes in parts:
        pieces = [_tally(comparison, offset + at, codes[at : at + _PIECE]) for at in range(0, len(codes), _PIECE)]
        tallies.append(sum(pieces[1:], pieces[0]))
        offset += len(codes)
    return tallies


def _tally(comparison: Comparison, offset: int, codes: range) -> BinadeErrors:
    cells = comparison.cells(slice(offset, offset + len(codes)))
    failures = int(np.count_nonzero(cells.fails))
    at = int((np.where(cells.fails, cells.ulp, -1) if failures else cells.ulp).argmax())
    worst = float(cells.ulp[at]), float(cells.output[at]), float(cells.reference[at])
    return BinadeErrors(len(codes), failures, float(cells.ulp.max()), codes[at], *worst, ())


def explain(recipe: SweptOp, runner: Runner, codes: Sequence[int]) -> list[tuple[str, bool]]:
    """For each input, the cause of its miss and whether that is permitted; "" where it passes."""
    call = recipe.call(recipe.source.from_bits(codes))
    causes = [("", False)] * len(codes)
    for finding in Result.of_single_run(_run(recipe, call, runner), recipe.tolerance).causes:
        for place in np.flatnonzero(finding.where):
            causes[place] = finding.cause, finding.permitted
    return causes


def unexcused(recipe: SweptOp, runner: Runner, parts: Sequence[Part]) -> dict[int, tuple[BinadeErrors, str]]:
    """For each part with a miss that is not permitted, by its binade: the first such input, and the cause."""
    result = Result.of_single_run(_run(recipe, recipe.call_of(parts), runner), recipe.tolerance)
    found: dict[int, tuple[BinadeErrors, str]] = {}
    for finding in (finding for finding in result.causes if not finding.permitted):
        offset = 0
        for place, codes in parts:
            for at in np.flatnonzero(finding.where[offset : offset + len(codes)])[:1].tolist():
                tally = _tally(result.comparisons[0], offset + at, codes[at : at + 1])
                found.setdefault(place, (tally, finding.cause))
            offset += len(codes)
    return found
