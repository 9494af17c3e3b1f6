"""Fills in a device's cost model, from the times of a few routes on shapes that tell the costs apart."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..devices import Buffer, Device, Plan, Tensor, tuning_store
from ..devices.costs import Costs
from ..devices.isolation import WorkerTimer
from ..devices.timed_runs import TimedJob, Timer
from ..errors import UnsupportedError
from ..progress import as_stage
from ..tensors import FLOAT32, Case, Shape
from .op import Call, Spec, as_tuple
from .registry import OPS

# The trials grow until a plain one takes this many times as long as an empty one, or this much longer.
_TIMES_IDLE, _ENOUGH_SECONDS = 5, 0.002
_ROUNDS = 7
_STAGE = "Calibrating the device"
_SIZES = [1 << power for power in range(15, 21)]


def call_of_shapes(name: str, *shapes: Shape, **attrs: Any) -> Call:
    """In float32. A route plans by shapes, so the storage is never touched."""
    op = OPS[name]
    attrs = op.all_attrs(op.given_attrs(attrs.items()), FLOAT32)
    outputs = as_tuple(op.infer(*(Spec(shape, FLOAT32) for shape in shapes), **attrs))
    return Call(op, Case(name, ()), tuple(Tensor.of(np.empty(shape, np.float32)) for shape in shapes), attrs, outputs)


def _trials(n: int) -> Iterator[tuple[str, Call]]:
    """Routes and calls that take about as long as a thread for each of `n` elements. Many share a shader."""

    def sums(route: str, axes: list[int], *shapes: Shape) -> Iterator[tuple[str, Call]]:
        return ((route, call_of_shapes("reduce_sum", shape, axes=axes)) for shape in shapes)

    def products(route: str, *sizes: tuple[int, int, int]) -> Iterator[tuple[str, Call]]:
        return ((route, call_of_shapes("matmul", (m, k), (k, columns))) for m, k, columns in sizes)

    long = min(n // 4, 30_000)
    yield from (("scalar", call_of_shapes("neg", (size,))) for size in (32, n))
    yield from (("vec4", call_of_shapes(name, (2 * n,))) for name in ("neg", "tanh"))
    yield from (("online", call_of_shapes("softmax", shape)) for shape in ((2, n // 8), (n // 4096, 64)))
    yield from sums("last_axis_vec4", [1], (2, 8), (n // 4, 4), (n // 4, 16), (n // 128, 1024), (4, long * 2))
    yield from sums("serial", [0], (8, 3), (long, 3), (n // 1024, 1024), (2, n // 2), (n // 64, 64), (n // 64, 128))
    yield from sums("strided", [0, 2], (8, n // 256, 16), (n // 256, 3, 16))
    yield from sums("subgroup_rows", [1], (n // 64, 32), (n // 512, 512), (2, 4 * long), (16, long), (32, long // 2))
    yield from sums("contiguous_suffix", [1, 2], (2, 2, 32), (n // 1024, 2, 32), (2, 2, n // 4), (8, 2, n // 32))
    yield from sums("row_runs", [1], (n // 4, 16), (n // 128, 1000), (4, 4096), (4, n))
    yield from sums("column_runs", [0], (4, n), (48, n // 16))
    yield from products("naive", (2, long // 2, 3), (n // 128, 4, 64), (n // 4096, 64, 64))
    yield from products("vector", (4, long // 4, 8), (n // 64, 4, 64), (n // 1024, 64, 64))
    yield from products("registers", (4, max(n // 16, 8192), 8), (max(n // 4, 16_384), 3, 8))


def _on_scratch(route: str, call: Call, device: Device) -> Plan:
    """The route's plan on buffers of zeros, which need no upload."""
    plan = next(one for one in call.op.routes_on(device) if one.name == route).program(call, device)
    assert isinstance(plan, Plan)
    scratch = {buffer: Buffer("scratch", index, buffer.size) for index, buffer in enumerate(plan.buffers)}
    bound = ([replace(one, buffer=scratch[one.buffer]) for one in step.bindings] for step in plan.passes)
    return Plan(tuple(replace(step, bindings=tuple(own)) for step, own in zip(plan.passes, bound, strict=True)))


def _seconds(plans: Sequence[Plan], device: Device, rounds: int, seconds: float = 0) -> list[float]:
    """The plans take turns, so that a machine's drift falls on all alike. Other work only ever adds time."""
    jobs, times = [TimedJob(plan, ()) for plan in plans], list[list[float]]()
    with (WorkerTimer if device.may_be_lost else Timer)(device, jobs, False, False) as timer:
        for index in range(len(jobs)):
            with as_stage(_STAGE, index / len(jobs)):
                timer.warm_up(index)
        began = time.monotonic()
        while (spent := time.monotonic() - began) < seconds or len(times) < rounds:
            with as_stage(_STAGE, min(spent / seconds, 1) if seconds else 1):
                times.append([spans[-1][1] if spans else wall for wall, spans in map(timer.time_run, range(len(jobs)))])
    return list(np.min(times, 0))


def measure_costs(device: Device, seconds: float = 0) -> Costs:
    """From a few timed runs of each trial, or from as many as fit into `seconds`."""

    def work_shows(size: int) -> bool:
        plans = [_on_scratch("scalar", call_of_shapes("neg", (one,)), device) for one in (32, size)]
        idle, busy = _seconds(plans, device, 3)
        return busy >= min(_TIMES_IDLE * idle, idle + _ENOUGH_SECONDS)

    plans = []
    for route, call in _trials(next(filter(work_shows, _SIZES[:-1]), _SIZES[-1])):
        with suppress(UnsupportedError):
            plans.append(_on_scratch(route, call, device))
    # A GPU's core keeps many subgroups going at once.
    widths = [device.subgroup_size * 4**power for power in range(1 if device.is_cpu else 4)]
    cores = [1 << power for power in range(9) if not device.is_cpu or 1 << power <= (os.cpu_count() or 1)]
    layouts, times = list(product(cores, widths)), _seconds(plans, device, _ROUNDS, seconds)
    costs = Costs.fitted(plans, times, layouts)
    if costs.cores > 1 or cores == [1]:
        return costs
    # Other work had probably taken the other cores just then.
    return Costs.fitted(plans, list(map(min, times, _seconds(plans, device, _ROUNDS))), layouts)


def calibrated_costs(device: Device) -> Costs:
    """Measured once, and then read from the cache, so that a call keeps its route from one process to the next."""
    if not (costs := Costs.of_numbers(tuning_store.load_calibration(device.description))):
        numbers = measure_costs(device).numbers
        # Another process or thread may have been quicker.
        if not (costs := Costs.of_numbers(tuning_store.load_calibration(device.description))):
            tuning_store.save_calibration(device.description, numbers)
            costs = Costs.of_numbers(numbers)
    assert costs
    return costs


def costs_of(device: Device) -> Costs:
    """Those that `tune` stored, or else the calibration's."""
    if not device.costs:
        found = Costs.of_numbers(tuning_store.load(device.description)) or calibrated_costs(device)
        device.costs = device.costs or found
    return device.costs
