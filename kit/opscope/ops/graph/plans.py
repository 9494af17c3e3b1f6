"""Joins the plans of a graph's steps into one, so that the values between them stay on the device."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ...devices import Buffer, Device, Pass, Plan, Tensor
from ...errors import UnsupportedError
from ...tensors import Array, Case, Format, View, convert
from ..choice import choose_route
from ..op import Call, Operand, Spec, operands
from ..registry import OPS
from .steps import Step


def _tensor(operand: Operand) -> Tensor:
    """A route plans by shapes and strides, so the storage is never touched."""
    return Tensor(np.empty(operand.buffer.size // operand.format.size, operand.format.dtype), operand.view)


def _as_view(step: Step, x: Operand) -> Operand | None:
    """Where the step only looks at its operand in another way, and so needs no pass."""
    assert step.op
    if step.op.family != "move" or not step.op.structure or len(step.operands) > 1 or not step.spec.size:
        return None
    if step.op.name in ("identity", "split") or not x.view.size:
        return None
    (copy,) = step.op.structure([x.view], [View.contiguous(step.spec.shape)], **step.attrs)
    view = copy.source.reshaped(step.spec.shape)
    return view and x.seen_as(view)


class _Joiner:
    def __init__(self, call: Call, device: Device) -> None:
        self.device, self.inputs, self.outputs = device, *operands(call)
        self.passes: list[Pass] = []
        self.more_inputs: list[Array] = []
        self._values: dict[tuple[Step, Format], Operand] = {}
        # Steps that differ only in which output they take are run once.
        self._made: dict[Hashable, Sequence[Operand]] = {}
        self._scratch_count = 0

    def _scratch(self, size: int) -> Buffer:
        self._scratch_count += 1
        return Buffer("scratch", self._scratch_count - 1, size)

    def _constant(self, values: Array) -> Buffer:
        self.more_inputs.append(np.ascontiguousarray(values).reshape(-1))
        return Buffer("input", len(self.inputs) + len(self.more_inputs) - 1, values.nbytes)

    def fresh(self, spec: Spec) -> Operand:
        return Operand(self._scratch(spec.size * spec.format.size), spec.format, View.contiguous(spec.shape))

    def _add(self, label: str, call: Call, route: str, given: Sequence[Operand], made: Sequence[Operand]) -> None:
        try:
            plan = choose_route(call, self.device, route)[2]
        except UnsupportedError:
            routes = [one for one in call.op.routes_on(self.device) if route in ("auto", one.name) and not one.pitfall]
            why = min(routes, key=lambda one: len(one.needs)).refusal(call, self.device) if routes else "has no shader"
            raise UnsupportedError(f"has the step {label!r}, which {why}") from None
        assert isinstance(plan, Plan)
        buffers = {("input", i): x.buffer for i, x in enumerate(given)}
        buffers |= {("input", i): self._constant(x) for i, x in enumerate(plan.more_inputs, len(given))}
        buffers |= {("output", i): y.buffer for i, y in enumerate(made)}
        buffers |= {(one.role, one.index): self._scratch(one.size) for one in plan.buffers if one.role == "scratch"}
        if any(one.size != buffers[one.role, one.index].size for one in plan.buffers):
            raise UnsupportedError(f"needs each tensor to fit one binding of {self.device.max_binding_bytes:,} bytes")
        for one in plan.passes:
            bindings = tuple(replace(b, buffer=buffers[b.buffer.role, b.buffer.index]) for b in one.bindings)
            self.passes.append(replace(one, label=f"{label}: {one.label}", bindings=bindings))

    def add_op(
        self, name: str, given: Sequence[Operand], y: Operand, inplace: bool = False, **attrs: object
    ) -> Operand:
        op, case = OPS[name], Case(name, (), inplace=inplace)
        call = Call(
            op, case, tuple(map(_tensor, given)), op.all_attrs(attrs, y.format), (Spec(y.view.shape, y.format),)
        )
        self._add(name, call, "auto", given, [y])
        return y

    def value(self, step: Step, target: Format) -> Operand:
        if (step, target) not in self._values:
            if step.constant is not None:
                found = Operand(
                    self._constant(convert(step.constant, target)), target, View.contiguous(step.spec.shape)
                )
            else:
                own = self._values[step, step.spec.format]
                found = self.add_op("cast", [own], self.fresh(Spec(step.spec.shape, target)), to=target, saturate=0)
            self._values[step, target] = found
        return self._values[step, target]

    def add_step(self, step: Step, destination: Operand | None) -> None:
        if step.position is not None:
            self._values[step, step.spec.format] = self.inputs[step.position]
        if not step.op:
            return
        given = [self.value(x, own) for x, own in zip(step.operands, step.formats, strict=True)]
        key = step.op, tuple(given), tuple(step.attrs.items())
        if not destination and (view := _as_view(step, given[0])):
            self._made[key] = [view]
        elif key not in self._made:
            call = step.call_on([_tensor(x) for x in given])
            made = [
                destination if destination and i == step.output else self.fresh(y) for i, y in enumerate(call.outputs)
            ]
            self._add(step.label, call, step.route, given, made)
            self._made[key] = made
        y = self._values[step, step.spec.format] = self._made[key][step.output]
        if destination and y != destination:
            self.add_op("identity", [y], destination)


def joined_plan(steps: Sequence[Step], results: Sequence[Step], call: Call, device: Device) -> Plan:
    """The `results` are ops' steps, and all different."""
    joiner = _Joiner(call, device)
    destinations = dict(zip(results, joiner.outputs, strict=True))
    if call.inplace:  # Any step may still read the input, so it is overwritten last.
        destinations[results[0]] = joiner.fresh(call.outputs[0])
    for step in steps:
        joiner.add_step(step, destinations.get(step))
    if call.inplace:
        target, corner = joiner.inputs[0], (0,) * call.outputs[0].rank
        joiner.add_op("dynamic_update_slice", [target, destinations[results[0]]], target, True, start_indices=corner)
    return Plan(tuple(joiner.passes), more_inputs=tuple(joiner.more_inputs))
