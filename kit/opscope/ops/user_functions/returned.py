"""What a user's kernel returned, held against the dtypes that its op gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...errors import OpscopeError
from ...finding import Finding, trap
from ...tensors import FLOAT32, FORMATS, Array, Format, convert, format_of, same_value, widen
from ..op import Call, Spec


def format_for(call: Call, spec: Spec, returned: Format) -> Format:
    """A user's reference says nothing of dtypes, so the kernel's own counts wherever the inputs leave room for it."""
    if spec.format.is_float != returned.is_float or "bool" in (spec.format.kind, returned.kind):
        return spec.format
    if not returned.is_float:
        return (
            spec.format if returned is spec.format else FORMATS["uint64" if spec.format.name == "uint64" else "int64"]
        )
    is_quantised = any(x.format.bits <= 8 and not np.isin(widen(x.array), (0, 1)).all() for x in call.inputs)
    is_free = returned.bits >= 16 and (
        returned in {x.format for x in call.specs} or (is_quantised and returned.bits < 64)
    )
    is_stated = spec.values is not None and format_of(spec.values) is spec.format
    return returned if not is_stated and (is_free or (returned is FLOAT32 and spec.format.bits < 32)) else spec.format


def check_output_count(call: Call, count: int) -> None:
    # A norm's statistics and a pool's indices are optional in ONNX.
    if count < len(call.outputs) and not (call.op.terms.shares_sums or call.op.family == "window"):
        message = f"The kernel gives {count} of the {len(call.outputs)} outputs of {call.op.name}"
        way_out = "Return them all as a tuple, or in a shader, declare a variable for each."
        raise OpscopeError(f"{message}, so the rest would go untested. {way_out}", field="route")


def with_returned_formats(call: Call, returned: Sequence[Format]) -> Call:
    check_output_count(call, len(returned))
    specs = call.outputs
    if not call.op.is_custom or len(returned) > len(specs) or call.inplace:
        return call
    pairs = zip(specs, returned, strict=True)
    outputs = tuple(replace(spec, format=format_for(call, spec, own)) for spec, own in pairs)
    return call if outputs == specs else replace(call, outputs=outputs, first_formats=tuple(y.format for y in specs))


def dtype_traps(call: Call, returned: Sequence[Array]) -> Iterator[Finding]:
    """A wider dtype of the same kind is rounded to the op's, as any kernel would. All else must not be cast unseen."""
    is_conversion = call.op.family == "convert" and call.op.name != "dequantize_linear"
    for index, (y, spec) in enumerate(zip(returned, call.outputs, strict=False)):
        own, wanted = format_of(y), spec.format
        name = f"output {index}" if len(returned) > 1 else "the output"
        same_kind = own.is_float == wanted.is_float and (own.kind == "bool") == (wanted.kind == "bool")
        # Indices and counts are int64 only by convention, and a user's integer reference has no dtype at all.
        any_width = not own.is_float and (
            call.op.is_custom
            or (wanted.name == "int64" and own.bits >= 32 and wanted not in {x.format for x in call.specs})
        )
        holds = own.mantissa_bits >= wanted.mantissa_bits and own.max >= wanted.max and own.min <= wanted.min
        if not same_kind or not (holds or any_width):
            remedy = " If that is meant, end the reference with the same cast." if call.op.is_custom else ""
            yield trap(
                "wrong_dtype", f"{name} is {own}, and {call.op.name} gives {wanted}", f"Return {wanted}.{remedy}"
            )
        elif is_conversion and own.is_float and not same_value(widen(convert(y, wanted)), widen(y)).all():
            story = f"{name} is {own} and not rounded to {wanted}, which is what {call.op.name} is for"
            yield trap("wrong_dtype", story, f"Return {wanted}.")
        elif not own.is_float and (outside := (widen(y) < wanted.min) | (widen(y) > wanted.max)).any():
            exact = np.asarray(call.apply(call.op.reference, *call.widened())[index])
            if exact.size == y.size and (odd := y[outside & (y != exact.reshape(y.shape))]).size:
                story = f"{name} holds {odd[0]:,}, which does not fit {wanted} and is not the exact result"
                yield trap("wrong_dtype", story, "Check the high bits, which a cast would hide.")
