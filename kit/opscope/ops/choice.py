"""Which device and which route run a call."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from ..devices import PYTHON, Device, Plan, Program, find_device
from ..devices.costs import Costs
from ..devices.lookup import default_devices
from ..errors import OpscopeError, UnsupportedError, unknown_name
from .calibration import costs_of
from .op import Call, Op, Route
from .user_functions.kernel import Function, as_route, check_keywords_are_taken

# With no more work than this, the first route takes as long as an empty pass. A family lists its plainest ones first.
_LEAST_WORK = 512
# In a browser, the messages outweigh far more work, and they also make a calibration slow.
_LEAST_WORK_APART = 1 << 17
_MOST_REMEMBERED = 4096

_chosen: dict[Hashable, Route] = {}


def _sound_routes(op: Op, device: Device) -> list[Route]:
    return [route for route in op.routes_on(device) if not (route.pitfall or route.is_on_request)]


def _applying(call: Call, device: Device, routes: list[Route]) -> Iterator[tuple[Route, Program]]:
    for route in routes:
        with suppress(UnsupportedError):
            yield route, route.program(call, device)


def eligible_routes(call: Call, device: Device) -> list[Route]:
    """The sound routes that apply."""
    return [route for route, _ in _applying(call, device, _sound_routes(call.op, device))]


def predicted_seconds(program: Program, device: Device) -> float | None:
    """None unless it is a plan of opscope's own."""
    return costs_of(device).seconds(program) if isinstance(program, Plan) and not program.harness else None


def auto_route(call: Call, device: Device, costs: Costs | None = None) -> tuple[Route, Program]:
    """The sound route that the device's cost model expects to be fastest. NumPy and PyTorch take their first."""
    if not call.op.routes:
        raise OpscopeError("Your own reference needs your own kernel: pass it as route=.", field="route")
    # Planning every route takes longer than a small run, so the choice is remembered.
    key = call.op, device, repr(call.attrs), call.inplace, tuple((x.view, x.format) for x in call.inputs)
    if known := _chosen.get((key, costs or device.costs)):
        with suppress(UnsupportedError):  # A few plans depend on the inputs' values too.
            return known, known.built(call, device)
    routes = sorted(_sound_routes(call.op, device), key=lambda route: route.is_fallback)
    if not (first := next(_applying(call, device, routes), None)):
        raise _refusal(call, device, routes)
    route, plan = first
    rivals = [one for one in routes[routes.index(route) + 1 :] if not one.is_fallback]
    if not (rivals and isinstance(plan, Plan)):
        return first
    is_tiny = sum(step.work for step in plan.passes) <= (_LEAST_WORK_APART if device.is_apart else _LEAST_WORK)
    best = first if is_tiny else _fastest([first, *_applying(call, device, rivals)], device, costs)
    if len(_chosen) >= _MOST_REMEMBERED:
        _chosen.clear()
    _chosen[key, costs or device.costs] = best[0]
    return best


def _fastest(found: list[tuple[Route, Program]], device: Device, costs: Costs | None) -> tuple[Route, Program]:
    if len(found) == 1:
        return found[0]
    seconds = [(costs or costs_of(device)).seconds(plan) for _, plan in found if isinstance(plan, Plan)]
    return found[seconds.index(min(seconds))]


def _refusal(call: Call, device: Device, routes: list[Route]) -> UnsupportedError:
    why: str | None = f"has no route for {device.backend} devices"
    if routes:  # The route with the fewest needs has the reason that holds for all of them.
        why = min(routes, key=lambda route: len(route.needs)).refusal(call, device)
    return UnsupportedError(
        f"{device.name} cannot run this case: {call.op.name} on {call.inputs[0].format} {why}. Use device='numpy'.",
        field="device",
    )


def named_route(op: Op, name: Any, device: Device) -> Route:
    routes = {route.name: route for route in op.routes_on(device)}
    base, _, argument = str(name).partition(":")
    if str(name) in routes:
        return routes[name]
    if argument and base in routes and (variant := routes[base].variant):
        return variant(argument)
    if elsewhere := [route.backend for route in op.routes if route.name == base and route.backend != device.backend]:
        raise UnsupportedError(
            f"The route {name!r} runs on {elsewhere[0]} devices, not on {device.name}.", field="route"
        )
    raise OpscopeError(unknown_name(f"{op.name} route", name, ["auto", *routes]), field="route")


def device_for(call: Call, device: Any, route: Any = "auto") -> Device:
    """With none named, the best that can run the call."""
    with suppress(OpscopeError):
        if device is None and (chosen := choose_route(call, None, route)[0]) is not PYTHON:
            return chosen
    return find_device(device)


def choose_route(call: Call, device: Any, route: Any = "auto") -> tuple[Device, Route, Program]:
    """`route` is "auto", a name, a Route or a Python function."""
    if device is None:
        return _on_the_best_device(call, route)
    return _on_device(call, device, route)


def _on_the_best_device(call: Call, route: Any) -> tuple[Device, Route, Program]:
    """Each adapter in turn, and then `numpy`. If none can run it, the refusal is that of the best."""
    try:
        return _on_device(call, None, route)
    except UnsupportedError:
        for device in default_devices()[1:]:
            with suppress(UnsupportedError):
                return _on_device(call, device, route)
        raise


def _on_device(call: Call, device: Any, route: Any) -> tuple[Device, Route, Program]:
    route = as_route(route) if callable(route) else route
    if isinstance(route, Function) and call.op.is_custom:
        check_keywords_are_taken(call.attrs, call.case.op, route.kernel)
    if isinstance(route, Route) and route.backend == "python":
        if device not in (None, "wgpu", PYTHON, PYTHON.name):
            find_device(device)  # A function runs where it runs, but a misspelt name is still an error.
        device = PYTHON
    elif isinstance(route, Route) and route.backend == "wgpu":
        device = find_device(device or "wgpu")
    device = find_device(device)
    if route in ("auto", None):
        return device, *auto_route(call, device)
    chosen = route if isinstance(route, Route) else named_route(call.op, route, device)
    try:
        if chosen.backend not in (device.backend, "python"):
            raise UnsupportedError(f"runs on {chosen.backend} devices, not on {device.name}")
        return device, chosen, chosen.program(call, device)
    except UnsupportedError as refusal:
        way_out = "" if chosen.own else " Use route='auto', or see list_routes."
        raise UnsupportedError(f"The route {chosen.name!r} {refusal}.{way_out}", field="route") from None
