"""An output that is just what one of the driver's own functions gives."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...errors import OpscopeError
from ...finding import Finding
from ...ops import OPS, Call
from ...ops.accuracy import UNBOUNDED
from ...ops.calls import make_call
from ...ops.elementwise.record import Elementwise
from ...ops.elementwise.routes import IN_FLOAT16
from ...ops.elementwise.wgsl_accuracy import wgsl_bound
from ...ops.run import run_route
from ...tensors import Case, same_value, widen
from ..elementwise_excuses import elementwise_excuses
from ..noise import Noise
from ..reference import reference_of
from ..suspect import Suspect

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


def explain(suspect: Suspect) -> Iterator[Finding]:
    calls = _calls_of_builtins(suspect) if suspect.reference and not suspect.index else ()
    if not (call := next((one for one in calls if _is_reproduced(suspect, one)), None)):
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
