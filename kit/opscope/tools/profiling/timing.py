"""Times routes against each other, interleaved, so that a machine's drift falls on all alike."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ...devices import Device, Plan, Program, Tensor, find_device
from ...devices.isolation import WorkerTimer
from ...devices.shader_device import RunTime, Spans
from ...devices.timed_runs import Setup, TimedJob, Timer
from ...devices.traps import staged
from ...devices.watchdog import check_is_short
from ...errors import OpscopeError
from ...ops import Call
from ...ops.choice import choose_route
from ...progress import as_stage

# WebGPU does not tell how much memory a device has. Past this, only one route is resident at a time.
RESIDENT_BYTES = 1 << 30
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 200
# A route that is this many times slower than the fastest sits out once it has had its share of the time.
_FAR_SLOWER = 4
# No number of samples tells medians this close apart: where a buffer happens to lie matters as much.
_RESOLUTION = 1.03


@dataclass(frozen=True)
class Timing:
    """`route` is a name. `clock` is "device" or "wall". `passes` has each one's start and end in a typical run."""

    route: str
    samples: tuple[float, ...]
    clock: str = "wall"
    passes: Spans = ()
    setup: Setup | None = None

    @cached_property
    def seconds(self) -> float:
        return statistics.median(self.samples)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """Holds the true median with 95% confidence, whatever the noise; under six samples, with less."""
        ordered, count = sorted(self.samples), len(self.samples)
        if count < 3:  # These say nothing of the noise, and timings can drift twofold.
            return ordered[0] / math.sqrt(2), ordered[-1] * math.sqrt(2)
        dropped, ways = 0, 1
        while 40 * (ways := ways + math.comb(count, dropped + 1)) <= 2**count:
            dropped += 1
        return ordered[dropped], ordered[-1 - dropped]


def is_tie(a: Timing, b: Timing) -> bool:
    """Whether noise could account for the difference."""
    fast, slow = sorted((a, b), key=lambda timing: timing.seconds)
    return slow.interval[0] <= fast.interval[1] or slow.seconds <= _RESOLUTION * fast.seconds


def check_seconds(seconds: Any) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 <= float(seconds) < math.inf:
        raise OpscopeError(f"seconds is the time to spend on timing, such as 0.5; got {seconds!r:.40}.")


def time_routes(
    call: Call, device: Any, routes: Sequence[Any], *, seconds: float = 1.0, recompile: bool = False
) -> list[Timing]:
    """A Timing for each route, in their order. A route is whatever `run` takes.

    After a warm-up, rounds go on for about `seconds`, and for at least five runs of each route that is not very slow.
    With `recompile`, the time to compile is not that of a cached pipeline.
    """
    check_seconds(seconds)
    prepared = [choose_route(call, device, route) for route in routes]
    for own, _, program in prepared:
        check_is_short(program, own)
    on = next((own for own, _, program in prepared if isinstance(program, Plan)), None) or find_device("numpy")
    programs = [(route.name, program) for _, route, program in prepared]
    return time_jobs(on, _jobs(call, programs), seconds, recompile, call.inplace)


def time_jobs(
    device: Device, jobs: Sequence[tuple[str, TimedJob]], seconds: float, recompile: bool = False, inplace: bool = False
) -> list[Timing]:
    plans = [job.program for _, job in jobs if isinstance(job.program, Plan)]
    # If one route needs fresh buffers for each run, all get them, so that none has a warmer cache.
    reloads = inplace or any(map(_keeps_state, plans)) or sum(plan.size() for plan in plans) > RESIDENT_BYTES
    kind = WorkerTimer if device.may_be_lost or (any(plan.harness for plan in plans) and not device.is_apart) else Timer
    with kind(device, [job for _, job in jobs], reloads, recompile) as timer:
        setups = []
        for index, (name, _) in enumerate(jobs):
            with as_stage(f"Warming up {name}", index / len(jobs)):
                setups.append(timer.warm_up(index))
        run_times = _rounds(timer, len(jobs), seconds)
    return [_timing(name, own, setup) for (name, _), own, setup in zip(jobs, run_times, setups, strict=True)]


def _jobs(call: Call, programs: Sequence[tuple[str, Program]]) -> list[tuple[str, TimedJob]]:
    inputs, outputs = list(call.inputs), [Tensor.of(np.zeros(y.shape, y.format.dtype)) for y in call.outputs]
    if call.inplace:
        inputs[0] = outputs[0] = Tensor(inputs[0].storage.copy(), inputs[0].view)

    def job(program: Program) -> TimedJob:
        if isinstance(program, Plan) and program.harness and program.harness.stagings:
            buffers = [Tensor.of(raw) for raw in staged(program.harness, inputs, outputs)]
            return TimedJob(program, buffers, buffers)
        return TimedJob(program, inputs, outputs)

    return [(name, job(program)) for name, program in programs]


def _keeps_state(plan: Plan) -> bool:
    """Whether it writes a buffer whose start it may rely on. Run twice on one, a scatter's lists become endless."""
    if any("atomic" in step.source for step in plan.passes):
        return True
    return any(one.output is None or one.input is not None or one.initial is not None for one in plan.written_stagings)


def _rounds(timer: Timer, count: int, seconds: float) -> list[list[RunTime]]:
    run_times: list[list[RunTime]] = [[] for _ in range(count)]
    spent, best = [0.0] * count, [math.inf] * count

    def is_due(index: int, is_over: bool) -> bool:
        runs = len(run_times[index])
        if not runs or (runs < _LEAST_ROUNDS and spent[index] < max(seconds, 1.0)):
            return True
        return not is_over and (spent[index] < seconds / count or best[index] < _FAR_SLOWER * min(best))

    for number in range(_MOST_ROUNDS):
        is_over = sum(spent) >= seconds
        due = [index for index in range(count) if is_due(index, is_over)]
        if not due:
            break
        for index in due[number % len(due) :] + due[: number % len(due)]:
            with as_stage("Timing", min(1.0, sum(spent) / seconds) if seconds else 0.0):
                began = time.perf_counter()
                run_times[index].append(timer.time_run(index))
                spent[index] += time.perf_counter() - began
            best[index] = min(best[index], run_times[index][-1][0])
    return run_times


def _timing(name: str, run_times: Sequence[RunTime], setup: Setup) -> Timing:
    stamped = [spans for _, spans in run_times if spans]
    if 2 * len(stamped) <= len(run_times):
        return Timing(name, tuple(wall for wall, _ in run_times), setup=setup)
    typical = sorted(stamped, key=lambda spans: spans[-1][1])[len(stamped) // 2]
    return Timing(name, tuple(spans[-1][1] for spans in stamped), "device", typical, setup)


def duration(seconds: float) -> str:
    """A time as people say it."""
    seconds = float(f"{seconds:.3g}")
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:g} {unit}"
