"""A case made ready to run: its inputs expanded and checked, and its reference computed once."""

import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..cases import Case, Fixture, Input, lay_out
from ..devices import PYTHON, Device, Tensor, find_device
from ..errors import OpscopeError, UnsupportedError, unknown_name
from ..formats import Array, format_of, widen
from ..judging import Reference, same_value
from ..ops import Call, Op, Route, Spec
from ..ops.custom import Function, as_route, check_keywords_are_taken
from ..ops.op import as_tuple
from ..ops.sizes import check_ahead, check_tensors
from ..plans import Program
from .execution import Execution


def _check_survives_cast(name: str, given: Input, array: Array) -> None:
    own = format_of(array)
    if not (isinstance(given, Fixture) and own.is_float and array.size):
        return
    for fate, is_kept in (("is too large for", np.isfinite), ("rounds to 0 in", partial(np.not_equal, 0))):
        if (
            not (is_kept(widen(array.flat[:1])).any() or is_kept(widen(array)).any())
            and is_kept(given.unrounded()).all()
        ):
            raise OpscopeError(
                f"Every value of {name!r} {fate} {own}, so nothing would be tested. Scale it, or use a wider dtype.",
                field="dtype",
            )


class Trial:
    def __init__(self, op: Op, case: Case) -> None:
        self.op, self.case = op, case
        stated = [Spec(x.shape, format_of(x.dtype)) for x in case.inputs]
        for name, tensor in zip(op.tensor_names(len(stated)), stated, strict=True):
            if name not in op.fixed and tensor.format.kind not in op.kinds:
                takes = " or ".join(sorted(op.kinds))
                raise UnsupportedError(
                    f"{op.name} takes {takes} dtypes, and {name!r} is {tensor.format}.", field="dtype"
                )
            if name not in op.fixed and tensor.format.min > 0 and not op.is_exact and op.family != "convert":
                raise UnsupportedError(
                    f"{tensor.format} is for scales: it has no zero or sign to compute {op.name} with.", field="dtype"
                )
        attrs = op.all_attrs(case.attrs, stated[0].format)
        check_ahead(op, stated, attrs)
        arrays = [np.asarray(x) for x in case.inputs]
        for name, given, array in zip(op.tensor_names(len(stated)), case.inputs, arrays, strict=True):
            _check_survives_cast(name, given, array)
        inputs = tuple(Tensor.of(x) if case.layout is None else Tensor(*lay_out(x, case.layout)) for x in arrays)
        outputs = as_tuple(op.infer(*(Spec(x.view.shape, x.format, x.array) for x in inputs), **attrs))
        check_tensors(stated, outputs)
        self.call = Call(inputs, attrs, outputs, case.inplace, case.library, op.family == "custom")
        if case.inplace:
            self._check_inplace()

    def _check_inplace(self) -> None:
        source, output = self.call.specs[0], self.call.outputs[0]
        if not self.op.inplace:
            raise UnsupportedError(f"{self.op.name} has no in-place variant.", field="inplace")
        if source != output:
            raise UnsupportedError(
                f"In place, the output ({output.format} {output.shape}) must have the dtype and shape of "
                f"the first input ({source.format} {source.shape}).",
                field="inplace",
            )
        if self.call.inputs[0].view.may_overlap:
            raise UnsupportedError("A destination that overlaps itself cannot be written in place.", field="inplace")

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.op, self.call)

    @cached_property
    def read_otherwise(self) -> "Trial | None":
        """The same by the op's other reading, where that gives other values for these inputs."""
        if not self.op.other_reading or any(entry and entry.values is not None for entry in self.case.expected):
            return None
        other = copy.copy(self)
        other.op = replace(self.op, reference=partial(self.op.other_reading[1], self.call.outputs[0].format))
        other.read_otherwise = self
        other.reference = Reference(other.op, self.call)
        return None if same_value(other.reference.values[0], self.reference.values[0]).all() else other

    def with_outputs(self, outputs: tuple[Spec, ...]) -> "Trial":
        """The same, with outputs of other dtypes."""
        if outputs == self.call.outputs:
            return self
        other = copy.copy(self)
        other.call = replace(self.call, outputs=outputs, first_formats=tuple(y.format for y in self.call.outputs))
        vars(other).pop("reference", None)
        return other

    def routes(self, device: Device) -> list[Route]:
        return [route for route in self.op.routes if route.backend == device.backend]

    def refusal(self, route: Route, device: Device) -> str | None:
        """Why the route does not apply, or None where it does."""
        try:
            route.program(self.call, device)
        except UnsupportedError as refusal:
            return str(refusal)
        return None

    def eligible(self, device: Device) -> list[Route]:
        """The sound routes that apply."""
        return [route for route in self.routes(device) if not route.pitfall and not self.refusal(route, device)]

    def auto(self, device: Device) -> tuple[Route, Program]:
        sound = [route for route in self.routes(device) if not route.pitfall]
        if not self.op.routes:
            raise OpscopeError("Your own reference needs your own kernel: pass it as route=.", field="route")
        reasons: list[tuple[int, str]] = []
        for route in sorted(sound, key=lambda route: not route.preferred(self.call, device)):
            try:
                return route, route.program(self.call, device)
            except UnsupportedError as refusal:
                reasons.append((len(route.needs), str(refusal)))
        # The route with the fewest needs has the reason that holds for all of them.
        why = min(reasons)[1] if reasons else "runs only on the numpy devices"
        raise UnsupportedError(
            f"{device.name} cannot run this case: {self.op.name} on {self.call.inputs[0].format} {why}. "
            f"Use device='numpy'.",
            field="device",
        )

    def named(self, name: Any, device: Device) -> Route:
        routes = {route.name: route for route in self.routes(device)}
        base, _, argument = str(name).partition(":")
        if str(name) in routes:
            return routes[name]
        if argument and base in routes and (variant := routes[base].variant):
            return variant(argument)
        if elsewhere := [
            route.backend for route in self.op.routes if route.name == base and route.backend != device.backend
        ]:
            raise UnsupportedError(
                f"The route {name!r} runs on {elsewhere[0]} devices, not on {device.name}.", field="route"
            )
        raise OpscopeError(unknown_name(f"{self.op.name} route", name, ["auto", *routes]), field="route")

    def prepare(self, device: Any, route: Any = "auto") -> tuple[Device, Route, Program]:
        """`route` is "auto", a name, a Route or a Python function."""
        route = as_route(route)
        if isinstance(route, Function) and self.op.family == "custom":
            check_keywords_are_taken(self.call.attrs, self.case.op, route.kernel)
        if isinstance(route, Route) and route.backend == "python":
            if device not in (None, "wgpu", PYTHON, PYTHON.name):
                find_device(device)  # A function runs where it runs, but a misspelt name is still an error.
            device = PYTHON
        elif isinstance(route, Route) and route.backend == "wgpu":
            device = find_device(device or "wgpu")
        device = find_device(device)
        if route in ("auto", None):
            return device, *self.auto(device)
        chosen = route if isinstance(route, Route) else self.named(route, device)
        try:
            if chosen.backend not in (device.backend, "python"):
                raise UnsupportedError(f"runs on {chosen.backend} devices, not on {device.name}")
            return device, chosen, chosen.program(self.call, device)
        except UnsupportedError as refusal:
            way_out = "" if chosen.own else " Use route='auto', or see list_routes."
            raise UnsupportedError(f"The route {chosen.name!r} {refusal}.{way_out}", field="route") from None

    def run(self, device: Any, route: Any = "auto") -> Execution:
        return Execution.of(self, *self.prepare(device, route))
