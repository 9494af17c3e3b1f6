"""What catches a route in the act: poisoned outputs, and checks on memory that it had no business with."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..finding import Finding, trap
from ..tensors import Array, View, convert, format_of
from .device import Device, Tensor, poisoned
from .isolation import execute_apart
from .plan import Harness, Plan, Staging


def changed_cells(before: Array, after: Array) -> Array:
    return np.asarray(format_of(before).to_bits(before) != format_of(after).to_bits(after))


def changed_input(name: str, before: Array, after: Array) -> list[Finding]:
    changed = np.flatnonzero(changed_cells(before, after))
    if not changed.size:
        return []
    story = f"the kernel changed {changed.size:,} of the {before.size:,} elements of its input {name}"
    remedy = "Return each updated tensor as an output. Only the first input may be changed, and only with inplace=True."
    return [trap("changed_input", f"{story}, from element {changed[0]:,} on", remedy)]


def execute_staged(
    device: Device,
    plan: Plan,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    zeroed: bool,
    logs: Sequence[Tensor],
) -> tuple[int, list[Finding], dict[str, Array]]:
    """Returns how many of the outputs the shader has, the traps that it set off, and its scratch buffers.

    The plan may write `logs`, which follow its other outputs.
    """
    harness = plan.harness
    assert harness
    execute = device.execute if device.is_apart else partial(execute_apart, device)
    if not harness.stagings:
        execute(plan, inputs, [*outputs, *logs])
        return len(outputs), [], {}
    before = staged(harness, inputs, outputs, zeroed)
    after = [Tensor.of(raw.copy()) for raw in before]
    writable = {binding.buffer.index for step in plan.passes for binding in step.bindings if binding.writable}
    nothing = Tensor.of(np.empty(0, np.uint8))
    read, written = ([x if (i in writable) == side else nothing for i, x in enumerate(after)] for side in (False, True))
    execute(plan, read, [*written, *logs])

    traps, scratch = [], {}
    for staging, old, new in zip(harness.stagings, before, (tensor.storage for tensor in after), strict=True):
        if staging.output is not None:
            view = _view(harness, staging, inputs, outputs)
            output = outputs[staging.output]
            output.array[...] = _widened(view.over(_elements(staging, new, view)), output)
        elif staging.input is not None:
            view = _view(harness, staging, inputs, outputs)
            traps += changed_input(staging.name, *(_elements(staging, raw, view) for raw in (old, new)))
        elif staging.scratch:
            scratch[staging.name] = new[: len(staging.head)].view(format_of(staging.scratch).dtype)
    return sum(staging.output is not None for staging in harness.stagings), traps, scratch


def staged(harness: Harness, inputs: Sequence[Tensor], outputs: Sequence[Tensor], zeroed: bool = False) -> list[Array]:
    """The bytes that each buffer starts with."""
    buffers = []
    for staging in harness.stagings:
        raw = np.zeros(staging.size, np.uint8)
        raw[: len(staging.head)] = np.frombuffer(staging.head, np.uint8)
        if staging.stored:
            view, stored = _view(harness, staging, inputs, outputs), format_of(staging.stored)
            elements = _elements(staging, raw, view)
            if staging.input is not None and harness.strided:
                elements[...] = convert(inputs[staging.input].storage[: elements.size], stored)
            elif staging.input is not None:
                view.over(elements)[...] = convert(inputs[staging.input].array, stored)
            elif staging.initial is not None:
                elements[...] = convert(staging.initial, stored)
            elif not zeroed:
                elements[...] = poisoned(elements.size, stored)
        buffers.append(raw)
    return buffers


def _view(harness: Harness, staging: Staging, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> View:
    if staging.input is None:
        return View.contiguous(outputs[staging.output or 0].view.shape)
    view = inputs[staging.input].view
    return view if harness.strided else View.contiguous(view.shape)


def _elements(staging: Staging, raw: Array, view: View) -> Array:
    stored = format_of(staging.stored)
    return raw[len(staging.head) :][: (view.span.stop if view.size else 0) * stored.size].view(stored.dtype)


def _widened(values: Array, output: Tensor) -> Array:
    """32-bit indices as the op's 64, with unwritten ones still poisoned."""
    if values.dtype == output.storage.dtype:
        return values
    unwritten = values == poisoned(1, format_of(values))[0]
    return np.where(unwritten, poisoned(1, output.format)[0], convert(values, output.format))
