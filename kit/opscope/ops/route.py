"""A route is one way to compute an op. It says whether it applies, and why or why not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..devices import Device, HostDevice
from ..errors import OpscopeError, UnsupportedError
from ..formats import Array, convert, format_of
from ..plans import HostProgram, Plan, Program
from .op import Call

Test = Callable[[Call, Device], bool]

# Below this many elements, a route that is unrolled for speed would only take longer to compile.
MANY = 1 << 14

FLUSH, OVERFLOW, UNDERFLOW, WRAP = "subnormal_flush", "overflow", "underflow", "integer_wrap"


@dataclass(frozen=True)
class Need:
    """A condition, worded to follow both "needs" and "has"."""

    text: str
    holds: Test


FLOAT_INPUT = Need("a float dtype", lambda call, _: call.inputs[0].format.is_float)
NARROW_INPUT = Need("a dtype of at most 32 bits", lambda call, _: call.inputs[0].format.bits <= 32)
CONTIGUOUS = Need("contiguous inputs", lambda call, _: all(x.view.is_contiguous for x in call.inputs))
SUBGROUPS = Need("a device with subgroups", lambda _, device: "subgroup" in device.features)


def always(*_: object) -> bool:
    return True


def never(*_: object) -> bool:
    return False


def on_gpu(_: Call, device: Device) -> bool:
    return not device.is_cpu


@dataclass(frozen=True, eq=False)
class Route:
    """`auto` takes the first sound route that applies and is `preferred`, else the first that applies.

    A pitfall route is wrong on purpose, and `pitfall` is the cause that it shows. `gaps` are the
    causes by which a sound route may miss its bound. `variant` makes the route `name:argument`.
    """

    name: str
    backend: str
    summary: str
    build: Callable[[Call, Device], Program]
    needs: tuple[Need, ...] = ()
    gaps: tuple[str, ...] = ()
    pitfall: str = ""
    preferred: Test = always
    variant: Callable[[str], "Route"] | None = None
    detail: Callable[[Call], str] | None = None
    # Whether a user wrote it. Such a route runs under traps.
    own: bool = False

    def program(self, call: Call, device: Device) -> Program:
        """What to execute. Raises UnsupportedError, with the reason, where the route does not apply."""
        for need in self.needs:
            if not need.holds(call, device):
                raise UnsupportedError(f"needs {need.text}")
        program = self.build(call, device)
        if isinstance(program, Plan):
            _check_fits(program, device)
        return program

    def reason(self, call: Call) -> str:
        """Why the route applies."""
        met = f"; the case has {' and '.join(need.text for need in self.needs)}" if self.needs else ""
        return f"{self.summary}{met}{f'; {self.detail(call)}' if self.detail else ''}"


def host_route(
    name: str,
    summary: str,
    kernel: Callable[..., Any],
    depth: Callable[[Call], int] | None = None,
    **more: Any,
) -> Route:
    """A NumPy route. `kernel(call, settle, *inputs)` passes operands and results of arithmetic through `settle`."""

    def build(call: Call, device: Device) -> HostProgram:
        assert isinstance(device, HostDevice)
        return HostProgram(partial(kernel, call, device.settle), depth(call) if depth else None)

    return Route(name, "numpy", summary, build, **more)


def with_sizes(make: Callable[[int | None], Route]) -> Route:
    """`make(None)`, with the variants `name:128` and so on, where the number is the threads in a workgroup."""

    def variant(argument: str) -> Route:
        if argument not in [str(2**power) for power in range(9)]:
            message = f"After the colon comes a workgroup size, a power of 2 up to 256; got {argument!r}."
            raise OpscopeError(message, field="route")
        route = make(int(argument))
        return replace(route, name=f"{route.name}:{argument}")

    return replace(make(None), variant=variant)


def working(values: Array) -> Array:
    """The values in the format that routes compute them in."""
    return convert(values, format_of(values).working)


def _check_fits(plan: Plan, device: Device) -> None:
    for step in plan.passes:
        if missing := step.features - device.features:
            raise UnsupportedError(f"needs the feature {' and '.join(sorted(missing))}, which the adapter lacks")
        if any(binding.buffer.size > device.max_binding_bytes for binding in step.bindings):
            raise UnsupportedError(f"needs each tensor to fit one binding of {device.max_binding_bytes:,} bytes")
        # opscope's own routes keep to the default limit; a user's shader may go up to the adapter's.
        if len(step.bindings) > device.max_bindings and not plan.harness:
            raise UnsupportedError(f"needs {len(step.bindings)} bindings, and a shader has {device.max_bindings}")


# What a thread may loop without a look at the device: half of the lowest known cap.
LOOP_BUDGET = 32_000


def check_loops(steps: int, device: Device) -> None:
    """Refuses a route whose threads would loop past the point where this driver silently stops."""
    if steps > LOOP_BUDGET and device.loop_cap and steps > 0.95 * device.loop_cap:
        raise UnsupportedError(f"needs {steps:,} loop steps a thread, and the driver stops at {device.loop_cap:,}")
