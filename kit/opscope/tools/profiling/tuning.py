"""Calibrates an adapter's cost model at length, stores it, and shows what that changes."""

import math
from collections.abc import Callable
from typing import Any

from ...devices import Device, Plan, find_device, tuning_store
from ...devices.costs import Costs
from ...errors import OpscopeError, UnsupportedError
from ...ops import Call
from ...ops.calibration import calibrated_costs, call_of_shapes, costs_of, measure_costs
from ...ops.choice import auto_route
from ...progress import stage_bar
from ...runner.frames import DataFrame, data_frame
from .timing import check_seconds

_SIZES = [1 << power for power in range(10, 23)]
# For each row of the table: what the size is, and the call of that size.
_SERIES: dict[str, tuple[str, Callable[[int], Call]]] = {
    "elementwise": ("the elements of an add", lambda n: call_of_shapes("add", (n,), (n,))),
    "reduce.all": ("the elements of one sum", lambda n: call_of_shapes("reduce_sum", (n,))),
    "reduce.rows": (
        "the elements of a sum of 64 rows",
        lambda n: call_of_shapes("reduce_sum", (64, n // 64), axes=[1]),
    ),
    "reduce.columns": (
        "the elements of a sum of 64 columns",
        lambda n: call_of_shapes("reduce_sum", (n // 64, 64), axes=[0]),
    ),
    "normalise": ("the elements of a softmax of 64 rows", lambda n: call_of_shapes("softmax", (64, n // 64))),
    "contract": (
        "the products of a square matmul",
        lambda n: call_of_shapes("matmul", *[(4 * round(math.cbrt(n) / 4),) * 2] * 2),
    ),
}


def tune(device: Any = "wgpu", *, seconds: float = 10.0, forget: bool = False) -> DataFrame:
    """Measures an adapter's costs for about `seconds`, and stores them for `auto` to choose by in later runs.

    For a few kinds of case, the table has the size from which `auto` takes the route that it takes for the largest,
    by the short calibration and as tuned. `gain` is the share of the time that tuning is expected to save there.
    With `forget`, it goes back to the short calibration.
    """
    check_seconds(seconds)
    if not isinstance(forget, bool):
        raise OpscopeError(f"forget must be True or False; got {forget!r:.40}.")
    adapter = find_device(device)
    if adapter.backend != "wgpu":
        raise UnsupportedError(f"{adapter.name} has no costs to tune. Use device='wgpu'.", field="device")
    tuning_store.check_replaceable()
    with stage_bar():
        default = calibrated_costs(adapter)
        tuning_store.save(adapter.description, None if forget else measure_costs(adapter, seconds).numbers)
    adapter.costs = None
    rows = [_row(name, adapter, default, costs_of(adapter)) for name in _SERIES]
    return data_frame(rows, columns=["threshold", "meaning", "default", "tuned", "gain"])


def _row(name: str, device: Device, default: Costs, tuned: Costs) -> tuple[str, str, int, int, float]:
    measure, call_of = _SERIES[name]
    before, after = ([auto_route(call_of(size), device, costs) for size in _SIZES] for costs in (default, tuned))
    last = after[-1][0]
    starts = [
        next((n for n, (route, _) in zip(_SIZES, own, strict=True) if route is last), 0) for own in (before, after)
    ]
    old, new = ([tuned.seconds(plan) for _, plan in own if isinstance(plan, Plan)] for own in (before, after))
    gain = max(0, 1 - len(old) / sum(a / b for a, b in zip(old, new, strict=True)))
    return name, f"{measure} from which auto takes {last.name}", starts[0], starts[1], gain
