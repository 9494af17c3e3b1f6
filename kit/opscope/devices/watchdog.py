"""Keeps each dispatch short. Windows resets a GPU that is busy for 2 s, and other systems do so a little later."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..errors import UnsupportedError
from .device import Device
from .plan import MAX_WORKGROUPS, Pass, Plan, Program

MOST_SECONDS = 1.0
RESETS = "a system may reset a GPU that is busy for 2 s"
# Work that can be cut up is cut well below that, since a prediction is rough.
_PIECE_SECONDS = 0.25


def predicted_seconds(step: Pass, device: Device) -> float:
    in_a_row, side_by_side = device.step_seconds
    return max(step.steps * in_a_row, step.work * side_by_side)


def _refusal(seconds: float) -> UnsupportedError:
    return UnsupportedError(f"needs a dispatch of about {seconds:.2g} s, and {RESETS}")


def _pieces(step: Pass, device: Device) -> Iterator[Pass]:
    if (in_a_row := step.steps * device.step_seconds[0]) > MOST_SECONDS:
        raise _refusal(in_a_row)
    count, seconds = math.prod(step.workgroups), predicted_seconds(step, device)
    # One dimension, since a folded grid may overshoot into the next piece.
    size = (
        min(math.ceil(count * max(_PIECE_SECONDS, in_a_row) / seconds), MAX_WORKGROUPS)
        if seconds > 2 * _PIECE_SECONDS
        else 0
    )
    if not 0 < size < count:
        yield step
        return
    for start in range(0, count, size):
        own, uniforms = min(size, count - start), {**step.uniforms, "first_group": step.uniforms["first_group"] + start}
        yield replace(step, workgroups=(own, 1, 1), uniforms=uniforms, work=step.work * own // count)


def in_short_dispatches(plan: Plan, device: Device) -> Plan:
    """One of opscope's own plans, with each long pass cut up by workgroups. One thread's work cannot be cut."""
    if not all("first_group" in step.uniforms for step in plan.passes):
        return plan
    passes = tuple(piece for step in plan.passes for piece in _pieces(step, device))
    return replace(plan, passes=passes, is_long=sum(predicted_seconds(one, device) for one in passes) > _PIECE_SECONDS)


def check_is_short(plan: Program, device: Device) -> None:
    """For a user's shader on a case that a tool chose. A software driver has no watchdog."""
    if device.is_cpu or not isinstance(plan, Plan) or plan.is_short_anywhere:
        return
    if (seconds := max(predicted_seconds(step, device) for step in plan.passes)) > MOST_SECONDS:
        raise UnsupportedError(f"Your shader {_refusal(seconds)}.", field="route")
