"""Makes a Call of a case, and holds it to the limits before its inputs are expanded."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import limits
from ..devices import Tensor
from ..errors import OpscopeError, UnsupportedError
from ..limits import check_size
from ..tensors import Array, Case, Fixture, Input, format_of, lay_out, widen
from .op import Call, Op, Spec, as_tuple

# Expanding fewer elements than this takes less time than a second look at the shapes is worth.
_SMALL = 1 << 20


def make_call(op: Op, case: Case) -> Call:
    stated = [Spec(x.shape, format_of(x.dtype)) for x in case.inputs]
    for name, tensor in zip(op.tensor_names(len(stated)), stated, strict=True):
        if name not in op.fixed and tensor.format.kind not in op.kinds and not op.lacks(name, tensor.shape):
            takes = " or ".join(sorted(op.kinds))
            raise UnsupportedError(f"{op.name} takes {takes} dtypes, and {name!r} is {tensor.format}.", field="dtype")
        if name not in op.fixed and tensor.format.min > 0 and not op.is_exact and op.family != "convert":
            raise UnsupportedError(
                f"{tensor.format} is for scales: it has no zero or sign to compute {op.name} with.", field="dtype"
            )
    attrs = op.all_attrs(case.attrs, stated[0].format)
    _check_ahead(op, stated, attrs)
    arrays = [np.asarray(x) for x in case.inputs]
    for name, given, array in zip(op.tensor_names(len(stated)), case.inputs, arrays, strict=True):
        _check_survives_cast(name, given, array)
    inputs = tuple(Tensor.of(x) if case.layout is None else Tensor(*lay_out(x, case.layout)) for x in arrays)
    outputs = as_tuple(op.infer(*(Spec(x.view.shape, x.format, x.array) for x in inputs), **attrs))
    _check_tensors(stated, outputs)
    call = Call(op, case, inputs, attrs, outputs)
    if case.inplace:
        _check_inplace(call)
    return call


def _check_inplace(call: Call) -> None:
    source, output = call.specs[0], call.outputs[0]
    if not call.op.inplace:
        raise UnsupportedError(f"{call.op.name} has no in-place variant.", field="inplace")
    if source != output:
        raise UnsupportedError(
            f"In place, the output ({output.format} {output.shape}) must have the dtype and shape of "
            f"the first input ({source.format} {source.shape}).",
            field="inplace",
        )
    if call.inputs[0].view.may_overlap:
        raise UnsupportedError("A destination that overlaps itself cannot be written in place.", field="inplace")


def _check_survives_cast(name: str, given: Input, array: Array) -> None:
    own = format_of(array)
    if not (isinstance(given, Fixture) and own.is_float and array.size):
        return
    for fate, is_kept in (("is too large for", np.isfinite), ("rounds to 0 in", partial(np.not_equal, 0))):
        if (
            not (is_kept(widen(array.flat[:1])).any() or is_kept(widen(array)).any())
            and is_kept(given.unrounded()).all()
        ):
            sizes = np.abs(given.unrounded())
            raise OpscopeError(
                f"Every value of {name!r} {fate} {own}, so nothing would be tested. Their sizes are {sizes.min():.2g} "
                f"to {sizes.max():.2g}, and {own} holds {own.min_subnormal:.2g} to {own.max:.5g}. "
                "Scale them, or use a wider dtype.",
                field="dtype",
            )


def _check_ahead(op: Op, inputs: Sequence[Spec], attrs: Mapping[str, Any]) -> None:
    """From the inputs' shapes alone. A user's function tells its outputs' shapes only by running."""
    limits.ITEMS.check(len(inputs), "The number of inputs", "shape")
    if sum(x.size for x in inputs) > _SMALL:
        _check_tensors(inputs, () if op.family in ("custom", "expression") else as_tuple(op.infer(*inputs, **attrs)))


def _check_tensors(inputs: Sequence[Spec], outputs: Sequence[Spec]) -> None:
    for output in outputs:
        check_size(output.shape, "The output's shape")
    if (total := sum(x.size for x in (*inputs, *outputs))) > limits.CASE_ELEMENTS.value:
        raise limits.CASE_ELEMENTS.refusal(f"The size of the inputs and outputs together, {total:,},", "shape")
