"""Errors that come from the driver's own functions."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...errors import OpscopeError
from ...finding import Finding
from ...ops import OPS, Call, op_named
from ...ops.accuracy import UNBOUNDED
from ...ops.calls import make_call
from ...ops.elementwise.record import Elementwise
from ...ops.elementwise.routes import IN_FLOAT16
from ...ops.elementwise.wgsl_accuracy import wgsl_bound
from ...ops.operations import Operation
from ...ops.run import run_route
from ...tensors import FLOAT32, Array, Case, same_value, widen
from ..comparison import Cells
from ..elementwise_excuses import elementwise_excuses
from ..noise import Noise
from ..reference import reference_of
from ..suspect import Suspect

_MARGIN = 3
_REMEDY = "The source of a sound route has a form that is accurate on every driver."


def _calls_of_builtins(suspect: Suspect) -> Iterator[Call]:
    """The case as a call of an elementwise op. A user's reference may be such an op under another name."""
    call, op = suspect.call, suspect.call.op
    if isinstance(op.structure, Elementwise):
        yield call
    if not op.is_custom or not suspect.plan or any(spec.format is not suspect.format for spec in call.specs):
        return
    few = suspect.sample
    for op in (op for op in OPS.values() if wgsl_bound(op) and op.required_tensors == len(call.inputs)):
        for attrs in ({"fmod": 1}, {"fmod": 0}) if op.name == "mod" else ({},):
            with suppress(ValueError):  # The inputs do not broadcast to the output.
                values = op.reference(*(suspect.at(x, few) for x in suspect.inputs), **attrs)
                if np.allclose(values, few.reference, rtol=1e-9, atol=0, equal_nan=True):
                    yield make_call(op, Case(op.name, tuple(x.array for x in call.inputs), attrs=attrs))


def _is_reproduced(suspect: Suspect, call: Call) -> bool:
    for route in ("builtin", IN_FLOAT16):
        with suppress(OpscopeError):
            if same_value(widen(run_route(call, suspect.device, route).outputs[0]), suspect.output).all():
                return True
    return False


def _explain_in_formula(suspect: Suspect) -> Iterator[Finding]:
    """The reference with the driver's functions in the place of its own shows how much a shader loses by them."""
    used = set()

    def watch(step: Operation) -> None:
        op = op_named(step.name.replace("arc", "a").replace("power", "pow"))
        if not (op and (bound := wgsl_bound(op)) and len(step.operands) == op.required_tensors):
            return
        try:
            call = make_call(op, Case(op.name, tuple(np.asarray(x, np.float32) for x in step.operands.values())))
            error = run_route(call, suspect.device, "builtin").outputs[0] - reference_of(call).values[0]
        except OpscopeError:
            return
        noise = Noise(reference_of(call))
        is_allowed = np.abs(error) <= noise.fixed(bound)
        if (is_allowed & (np.abs(error) > noise.limit)).any():
            used.add(op.name)
            step.result[...] += np.where(is_allowed, error, 0).reshape(step.result.shape)

    if (predicted := suspect.evaluate(suspect.inputs, watch=watch)) is None or not used:
        return
    lost, sample = np.abs(predicted - suspect.exact), suspect.even_sample
    # A shader's arguments differ in their last bits, or it uses a related function, so only the level is known.
    level = np.nanquantile(suspect.at(lost, sample) / sample.allowed, 0.9)

    def covers(cells: Cells) -> Array:
        return np.asarray(cells.error <= cells.allowed * (1 + _MARGIN * level) + _MARGIN * suspect.at(lost, cells))

    if covers(suspect.sample)[suspect.wrong].all():
        story = f"the driver's own {' and '.join(sorted(used))} would lose that much here, which WGSL allows"
        yield Finding("builtin_accuracy", suspect.mark(covers), story, _REMEDY, permitted=True)


def explain(suspect: Suspect) -> Iterator[Finding]:
    calls = _calls_of_builtins(suspect) if suspect.reference and not suspect.index else ()
    if not (call := next((one for one in calls if _is_reproduced(suspect, one)), None)):
        if suspect.plan and suspect.is_beyond and suspect.call.op.is_custom and suspect.format is FLOAT32:
            yield from _explain_in_formula(suspect)
        return
    record, is_finite = call.op.structure, np.isfinite(suspect.exact)
    for x in suspect.inputs:
        is_finite = is_finite & np.isfinite(x)
    story = f"the driver's own {record.choose(record.builtin, call.attrs)} gives these values"
    if bound := wgsl_bound(call.op):
        limit = Noise(suspect.reference if call is suspect.call else reference_of(call)).fixed(bound)  # type: ignore[arg-type]
        # A result that overflows is any value to WGSL, and a subnormal one may be flushed.
        is_open = (limit >= UNBOUNDED) | (np.abs(suspect.exact) + limit > suspect.format.max)
        is_open |= np.any(
            [
                np.broadcast_to((x != 0) & (np.abs(x) < suspect.format.min_normal), suspect.shape)
                for x in suspect.inputs
            ],
            0,
        )
        is_flushed = (suspect.output == 0) & (np.abs(suspect.exact) - limit < suspect.format.min_normal)
        within = (np.abs(suspect.output - suspect.exact) <= limit) | is_flushed
        yield Finding("builtin_accuracy", is_finite & within, f"{story}, which WGSL allows", _REMEDY, permitted=True)
        promised = f"{story}, for arguments where WGSL promises nothing"
        yield Finding("builtin_accuracy", is_finite & is_open, promised, _REMEDY, permitted=True)
    else:
        for excuse in elementwise_excuses(suspect, record):
            yield Finding("builtin_accuracy", is_finite & suspect.mark(excuse.covers), story, _REMEDY, permitted=True)
    yield Finding(
        "builtin_accuracy", is_finite, f"{story}, which is more error than WGSL allows" if bound else story, _REMEDY
    )
    story += " for NaN, infinities or arguments outside the domain"
    # Only a function of WGSL's is excused there. A formula around one has a right answer, and could test for them.
    yield Finding("special_values", ~is_finite, story, "Test for those by their bits first.", permitted=bool(bound))
