"""Measures where `auto` should change routes on one adapter, and stores it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ...devices import Device, find_device, tuning_store
from ...devices.tuning_store import with_thresholds
from ...errors import OpscopeError, UnsupportedError
from ...ops.calls import make_call
from ...ops.route import NEVER, THRESHOLDS, Threshold, auto_route
from ...progress import as_stage, stage_bar
from ...runner.frames import DataFrame, data_frame
from ...runner.request import make_case
from .timing import Timing, check_seconds, is_tie, time_routes


@dataclass(frozen=True)
class TimedPair:
    """At one size, the timings of the routes for sizes below a threshold and for sizes that reach it."""

    size: int
    below: Timing
    above: Timing

    def loss(self, value: int) -> float:
        """The time lost with the threshold at this value, relative to the faster route. A tie loses nothing."""
        if is_tie(self.below, self.above):
            return 0.0
        taken = self.above if self.size >= value else self.below
        return taken.seconds / min(self.below.seconds, self.above.seconds) - 1


def tune(device: Any = "wgpu", *, seconds: float = 10.0, forget: bool = False) -> DataFrame:
    """Measures the sizes at which `auto` should change routes on an adapter, and stores them for later runs.

    `seconds` is about the time to spend on timing; compiling comes on top. `gain` is the share of the time that the
    tuned value saves, over the sizes tried. With `forget`, it measures nothing and goes back to the defaults.
    """

    check_seconds(seconds)
    if not isinstance(forget, bool):
        raise OpscopeError(f"forget must be True or False; got {forget!r:.40}.")
    adapter = find_device(device)
    if adapter.backend != "wgpu":
        raise UnsupportedError(f"{adapter.name} has no thresholds to tune. Use device='wgpu'.", field="device")
    tuning_store.check_replaceable()
    pairs = [[] for _ in THRESHOLDS] if forget else _measure(adapter, seconds)
    rows = [
        (one.name, one.meaning, one.default(adapter), *best_value(own, one.default(adapter)))
        for one, own in zip(THRESHOLDS, pairs, strict=True)
    ]
    # A default is not stored, so that a later release's better one applies.
    changes = {name: None if tuned == default else tuned for name, _, default, tuned, _ in rows}
    tuning_store.save(adapter.description, None if forget else changes)
    adapter.tuned = tuning_store.load(adapter.description)
    return data_frame(rows, columns=["threshold", "meaning", "default", "tuned", "gain"])


def best_value(pairs: Sequence[TimedPair], default: int) -> tuple[int, float]:
    """The value with the least total loss, and the share of the time that it saves. Of equals, the nearest the default.

    Nothing was measured outside the pairs' sizes, so a value goes no further than just past them.
    """
    if not pairs:
        return default, 0.0
    sizes = sorted(pair.size for pair in pairs)
    values = [default, sizes[0], *(math.isqrt(low * high) + 1 for low, high in pairwise(sizes)), sizes[-1] + 1]
    losses = {value: sum(pair.loss(value) for pair in pairs) for value in values}
    best = min(values, key=lambda value: (losses[value], abs(math.log1p(value) - math.log1p(default))))
    return best, (losses[default] - losses[best]) / (len(pairs) + losses[default])


def _measure(device: Device, seconds: float) -> list[list[TimedPair]]:
    points = [(place, size) for place, one in enumerate(THRESHOLDS) for size in one.sizes]
    pairs: list[list[TimedPair]] = [[] for _ in THRESHOLDS]
    with stage_bar():
        for number, (place, size) in enumerate(points):
            with as_stage(f"Tuning {THRESHOLDS[place].name}", number / len(points)):
                if pair := _timed_pair(THRESHOLDS[place], size, device, seconds / len(points)):
                    pairs[place].append(pair)
    return pairs


def _timed_pair(threshold: Threshold, size: int, device: Device, seconds: float) -> TimedPair | None:
    """None where the threshold makes no difference, as when the adapter cannot run one of its routes."""
    call = make_call(*make_case(threshold.case(size)))
    try:
        routes = [auto_route(call, with_thresholds(device, {threshold.name: value}))[0] for value in (NEVER, 0)]
    except UnsupportedError:
        return None
    if routes[0] is routes[1]:
        return None
    pair = TimedPair(size, *time_routes(call, device, routes, seconds=seconds))
    if pair.loss(threshold.default(device)):
        # Among many sizes, one may beat the default by chance, so a win has to be repeated.
        again = TimedPair(size, *time_routes(call, device, routes, seconds=seconds))
        return min(pair, again, key=lambda one: one.loss(threshold.default(device)))
    return pair
