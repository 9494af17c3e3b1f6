"""What a device's profile has to say about a finding."""

from collections.abc import Iterator

import numpy as np

from ...devices import Device
from ...errors import OpscopeError
from ...ops import OPS, Call, Op
from ...tensors import FLOAT32, Array, widen
from .behaviours import PROBES, Probe, behaviours_of
from .builtins import BUILTINS, builtin_error


def citation(cause: str, where: Array, op: Op, call: Call, device: Device, is_own: bool) -> str:
    """A sentence, or nothing where no probe bears on these cells. `is_own` marks a user's shader."""
    if device.backend != "wgpu":
        return ""
    try:
        facts = list(dict.fromkeys(_facts(cause, where, op, call, device, is_own)))
    except OpscopeError:
        return ""  # The device has gone since the run, and the finding stands without it.
    facts = facts[: 1 if cause == "subnormal_flush" else 2]
    return f"This device's profile shows that {'; '.join(facts)}." if facts else ""


def _facts(cause: str, where: Array, op: Op, call: Call, device: Device, is_own: bool) -> Iterator[str]:
    # An expression or a user's reference may have a builtin's name.
    builtin = BUILTINS.get(op.name) if OPS.get(op.name) is op else None
    inputs = widen(np.broadcast_to(call.inputs[0].array, where.shape)[where]) if builtin else np.empty(0)
    for number, probe in enumerate(PROBES):
        if not _bears_on(probe, cause, op, call, is_own) or not (found := behaviours_of(device)[number]).meaning:
            continue
        if probe.name == "loop/cap" and call.term_count <= float(found.seen):
            continue
        if builtin and probe.name.startswith("edge/") and not _any_like(inputs, probe.operands[0], builtin.high):
            continue
        yield f"{found.probe} gives {found.seen}, not {found.ieee}"
    if builtin and cause == "builtin_accuracy" and (np.abs(inputs) <= builtin.high).any():
        error = builtin_error(device, op.name)
        yield f"{error.builtin} is off by up to {error.max_ulp:,g} ULP on [{error.low:g}, {error.high:g}]"


def _bears_on(probe: Probe, cause: str, op: Op, call: Call, is_own: bool) -> bool:
    if cause not in probe.causes or (probe.ops and op.name not in probe.ops):
        return False
    stored = call.inputs[0].format
    if cause == "subnormal_flush":
        return probe.name.split("/")[1] in (stored.name, f"{stored} in {FLOAT32}")
    if probe.name.startswith("rewrite/") and op.elementwise:  # It has no sum to compensate.
        return False
    # opscope's own routes guard their sums and keep their loops short.
    return is_own or bool(probe.ops)


def _any_like(inputs: Array, edge: float, usual: float) -> bool:
    """Whether some input lies at the same edge as a probe's: NaN, zero, negative, or larger than usual."""
    if np.isnan(edge):
        return bool(np.isnan(inputs).any())
    return bool((np.abs(inputs) > usual if edge > 0 else np.sign(inputs) == np.sign(edge)).any())
