"""What the families build their routes from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from ..devices import Device, HostDevice, HostProgram, Program
from ..errors import OpscopeError, UnsupportedError
from ..tensors import Array, convert, format_of
from .op import Call, Need, Route
from .orders import PYTHON_STEPS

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
