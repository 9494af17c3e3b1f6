"""What a Python kernel returned, held against the dtypes that its op gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..errors import OpscopeError
from ..formats import FLOAT32, FORMATS, Array, Format, convert, format_of, widen
from ..judging import same_value
from ..ops import Call, Spec
from ..ops.traps import Trap

if TYPE_CHECKING:
    from .trial import Trial


def _format_for(call: Call, spec: Spec, returned: Format) -> Format:
    """A user's reference says nothing of dtypes, so the kernel's own counts wherever the inputs leave room for it."""
    if spec.format.is_float != returned.is_float or "bool" in (spec.format.kind, returned.kind):
        return spec.format
    if not returned.is_float:
        return (
            spec.format if returned is spec.format else FORMATS["uint64" if spec.format.name == "uint64" else "int64"]
        )
    is_quantised = any(x.format.bits <= 8 and x.format.kind != "bool" for x in call.specs)
    is_free = returned.bits >= 16 and (
        returned in {x.format for x in call.specs} or (is_quantised and returned.bits < 64)
    )
    is_stated = spec.values is not None and format_of(spec.values).bits <= 16
    return returned if not is_stated and (is_free or (returned is FLOAT32 and spec.format.bits < 32)) else spec.format


def outputs_for(trial: "Trial", returned: Sequence[Array]) -> tuple[Spec, ...]:
    specs = trial.call.outputs
    # A norm's statistics and a pool's indices are optional in ONNX.
    if len(returned) < len(specs) and not (trial.op.shares_sums or trial.op.family == "window"):
        message = f"The kernel returned {len(returned)} of the {len(specs)} outputs of {trial.op.name}"
        raise OpscopeError(f"{message}, so the rest would go untested. Return them all, as a tuple.", field="route")
    if trial.op.family != "custom" or len(returned) > len(specs):
        return specs
    pairs = zip(specs, returned, strict=True)
    return (
        specs
        if trial.call.inplace
        else tuple(replace(spec, format=_format_for(trial.call, spec, format_of(y))) for spec, y in pairs)
    )


def dtype_traps(trial: "Trial", returned: Sequence[Array]) -> Iterator[Trap]:
    """A wider dtype of the same kind is rounded to the op's, as any kernel would. All else must not be cast unseen."""
    is_conversion = trial.op.family == "convert" and trial.op.name != "dequantize_linear"
    for index, (y, spec) in enumerate(zip(returned, trial.call.outputs, strict=False)):
        own, wanted = format_of(y), spec.format
        name = f"output {index}" if len(returned) > 1 else "the output"
        same_kind = own.is_float == wanted.is_float and (own.kind == "bool") == (wanted.kind == "bool")
        # Indices and counts are int64 only by convention, and a user's integer reference has no dtype at all.
        any_width = not own.is_float and (
            trial.op.family == "custom"
            or (wanted.name == "int64" and own.bits >= 32 and wanted not in {x.format for x in trial.call.specs})
        )
        holds = own.mantissa_bits >= wanted.mantissa_bits and own.max >= wanted.max and own.min <= wanted.min
        if not same_kind or not (holds or any_width):
            remedy = " If that is meant, end the reference with the same cast." * (trial.op.family == "custom")
            yield Trap(
                "wrong_dtype", f"{name} is {own}, and {trial.op.name} gives {wanted}", f"Return {wanted}.{remedy}"
            )
        elif is_conversion and own.is_float and not same_value(widen(convert(y, wanted)), widen(y)).all():
            story = f"{name} is {own} and not rounded to {wanted}, which is what {trial.op.name} is for"
            yield Trap("wrong_dtype", story, f"Return {wanted}.")
        elif not own.is_float and (outside := (widen(y) < wanted.min) | (widen(y) > wanted.max)).any():
            exact = np.asarray(trial.reference.apply(trial.op.reference, *trial.call.widened())[index])
            if exact.size == y.size and (odd := y[outside & (y != exact.reshape(y.shape))]).size:
                story = f"{name} holds {odd[0]:,}, which does not fit {wanted} and is not the exact result"
                yield Trap("wrong_dtype", story, "Check the high bits, which a cast would hide.")
