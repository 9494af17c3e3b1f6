"""Routes: what the families build them from, and which one runs a call."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from ..devices import PYTHON, Device, HostDevice, HostProgram, Program, find_device
from ..devices.lookup import default_devices
from ..errors import OpscopeError, UnsupportedError, unknown_name
from ..tensors import Array, Case, convert, format_of
from .op import Call, Need, Op, Route
from .orders import PYTHON_STEPS
from .user_functions.kernel import Function, as_route, check_keywords_are_taken

# Below this many elements, a route that is unrolled for speed would only take longer to compile.
MANY = 1 << 14

FLUSH, OVERFLOW, UNDERFLOW, WRAP = "subnormal_flush", "overflow", "underflow", "integer_wrap"
SUM_GAPS = (FLUSH, OVERFLOW)
# The summary and the cause of the pitfall route that every op with a long sum has.
FLOAT16_SUM, NARROW_ACCUMULATOR = "rounds the running sum to float16", "low_precision_accumulator"

Measure = Callable[[Call], int]
TERM_COUNT: Measure = attrgetter("term_count")


FLOAT_INPUT = Need("a float dtype", lambda call, _: call.inputs[0].format.is_float)
NARROW_INPUT = Need("a dtype of at most 32 bits", lambda call, _: call.inputs[0].format.bits <= 32)
CONTIGUOUS = Need("contiguous inputs", lambda call, _: all(x.view.is_contiguous for x in call.inputs))
SUBGROUPS = Need("a device with subgroups", lambda _, device: "subgroup" in device.features)
MANY_ELEMENTS = Need(f"at least {MANY:,} elements", lambda call, _: call.inputs[0].view.size >= MANY)
FEW_TERMS = Need(f"at most {PYTHON_STEPS:,} terms an output", lambda call, _: call.term_count <= PYTHON_STEPS)


def always(*_: object) -> bool:
    return True


def never(*_: object) -> bool:
    return False


def on_gpu(_: Call, device: Device) -> bool:
    return not device.is_cpu


def host_route(name: str, summary: str, kernel: Callable[..., Any], depth: Measure | None = None, **more: Any) -> Route:
    """A NumPy route. `kernel(call, flush_subnormals, *inputs)` flushes the operands and results of its arithmetic."""

    def build(call: Call, device: Device) -> HostProgram:
        assert isinstance(device, HostDevice)
        return HostProgram(partial(kernel, call, device.flush_subnormals), depth(call) if depth else None)

    return Route(name, "numpy", summary, build, **more)


def with_sizes(route: Route) -> Route:
    """With the variants `name:128` and so on, whose `build` gets the number as `threads` in a workgroup."""

    def variant(argument: str) -> Route:
        if argument not in [str(2**power) for power in range(9)]:
            message = f"After the colon comes a workgroup size, a power of 2 up to 256; got {argument!r}."
            raise OpscopeError(message, field="route")
        build: Callable[..., Program] = route.build
        return replace(route, name=f"{route.name}:{argument}", build=partial(build, threads=int(argument)))

    return replace(route, variant=variant)


def terms_from(count: int) -> Need:
    return Need(f"at least {count:,} terms an output", lambda call, _: call.term_count >= count)


def working(values: Array) -> Array:
    """The values in the format that routes compute them in."""
    return convert(values, format_of(values).working)


# What a thread may loop without a look at the device: half of the lowest known cap.
LOOP_BUDGET = 32_000


def check_loops(steps: int, device: Device) -> None:
    """Refuses a route whose threads would loop past the point where this driver silently stops."""
    if steps > LOOP_BUDGET and device.loop_cap and steps > 0.95 * device.loop_cap:
        raise UnsupportedError(f"needs {steps:,} loop steps a thread, and the driver stops at {device.loop_cap:,}")


@dataclass(frozen=True)
class Threshold:
    """`auto` takes one route where some size is at least this, and another below it.

    `case(size)` is a case that has that size and lies on no other threshold, for each of `sizes`.
    """

    name: str
    meaning: str
    on_cpu: int
    on_gpu: int
    sizes: tuple[int, ...]
    case: Callable[[int], Case]
    measure: Measure = lambda call: call.inputs[0].view.size

    def default(self, device: Device) -> int:
        return self.on_cpu if device.is_cpu else self.on_gpu

    def reached(self, call: Call, device: Device) -> bool:
        return self.measure(call) >= device.tuned.get(self.name, self.default(device))


# More than any tensor has.
NEVER = 1 << 31

THRESHOLDS: list[Threshold] = []


def threshold(name: str, meaning: str, **fields: Any) -> Threshold:
    """One that `opscope.tune` measures."""
    THRESHOLDS.append(Threshold(name, meaning, **fields))
    return THRESHOLDS[-1]


def _sound_routes(op: Op, device: Device) -> list[Route]:
    return [route for route in op.routes_on(device) if not (route.pitfall or route.is_on_request)]


def eligible_routes(call: Call, device: Device) -> list[Route]:
    """The sound routes that apply."""
    return [route for route in _sound_routes(call.op, device) if not route.refusal(call, device)]


def auto_route(call: Call, device: Device) -> tuple[Route, Program]:
    if not call.op.routes:
        raise OpscopeError("Your own reference needs your own kernel: pass it as route=.", field="route")
    reasons: list[tuple[int, str]] = []
    for route in sorted(_sound_routes(call.op, device), key=lambda route: not route.preferred(call, device)):
        try:
            return route, route.program(call, device)
        except UnsupportedError as refusal:
            reasons.append((len(route.needs), str(refusal)))
    # The route with the fewest needs has the reason that holds for all of them.
    why = min(reasons, key=itemgetter(0))[1] if reasons else f"has no route for {device.backend} devices"
    raise UnsupportedError(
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
