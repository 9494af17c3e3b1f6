"""What there is: ops, devices and routes, as tables."""

from typing import Any

from ..devices import Device, all_devices, tuning_store
from ..devices.costs import Costs
from ..errors import UnsupportedError
from ..ops import OPS, Call, Route
from ..ops.calls import make_call
from ..ops.choice import auto_route, device_for, named_route
from .frames import DataFrame, data_frame
from .request import make_case


def op_rows() -> list[dict[str, Any]]:
    return [
        {
            "name": op.name,
            "family": op.family,
            "formula": op.formula,
            "description": op.summary,
            "inputs": ", ".join(op.inputs),
            "attributes": ", ".join(attribute.name for attribute in op.attributes),
        }
        for op in OPS.values()
    ]


def device_rows() -> list[dict[str, Any]]:
    return [
        {
            "name": device.name,
            "description": device.description,
            "kind": "CPU" if device.is_cpu else "GPU",
            "features": ", ".join(sorted(device.features)),
        }
        for device in all_devices()
    ]


def route_rows(call: Call, device: Device, named: Any = "auto") -> list[dict[str, Any]]:
    routes = call.op.routes_on(device)
    try:
        chosen = auto_route(call, device)[0] if named == "auto" else named_route(call.op, named, device)
    except UnsupportedError:
        chosen = None
    if chosen and chosen.name not in [route.name for route in routes]:
        routes.append(chosen)
    note = _tuning_note(call, device, chosen) if chosen and named == "auto" and device.backend == "wgpu" else ""
    return [
        {
            "route": route.name,
            "eligible": (refusal := route.refusal(call, device)) is None,
            "reason": refusal or route.reason(call) + (note if route is chosen else ""),
            "chosen": refusal is None and chosen is not None and route.name == chosen.name,
            "pitfall": bool(route.pitfall),
            "gaps": ", ".join(route.gaps),
        }
        for route in routes
    ]


def _tuning_note(call: Call, device: Device, chosen: Route) -> str:
    default = Costs.of_numbers(tuning_store.load_calibration(device.description))
    if not (default and Costs.of_numbers(tuning_store.load(device.description))):
        return ""
    usual = auto_route(call, device, default)[0]
    return "" if usual is chosen else f"; chosen by the tuned costs, in place of {usual.name}"


def list_ops() -> DataFrame:
    """Every op, with its formula, inputs and attributes."""
    return data_frame(op_rows())


def list_devices() -> DataFrame:
    """The NumPy devices, the WebGPU adapters and PyTorch's devices, best first. `wgpu` means `wgpu:#0`."""
    return data_frame(device_rows())


def list_routes(
    op: Any,
    /,
    *inputs: Any,
    device: Any = None,
    route: Any = "auto",
    **options: Any,
) -> DataFrame:
    """The routes for what `run` would run: whether each applies, why, and which one is chosen."""
    call = make_call(*make_case(op, inputs, **options))
    return data_frame(
        route_rows(call, device_for(call, device, route), route),
        columns=["route", "eligible", "reason", "chosen", "pitfall", "gaps"],
    )
