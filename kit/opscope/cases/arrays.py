"""Whatever a user passes as a tensor, as a NumPy array."""

from typing import Any

import numpy as np

from ..errors import OpscopeError
from ..formats import Array, format_of
from ..plans import View, storage_of
from .foreign import from_foreign
from .shapes import check_size

# Past this, a view that uses under a sixteenth of its storage is copied out of it.
_SPARSE_SPAN_BYTES = 1 << 26


def as_array(value: Any, what: str = "The input") -> Array:
    """A native-endian array of a known format. NumPy and DLPack arrays keep their strides."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise OpscopeError(f"{what} is a masked array, and its mask would be lost. Pass x.filled(value) instead.")
    try:
        if isinstance(value, range):
            check_size((len(value),))
        value = from_foreign(value)
        foreign = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if foreign else np.asarray(value)
        known = format_of(array)
    except (OpscopeError, TypeError, ValueError, OverflowError, RuntimeError, BufferError) as problem:
        if isinstance(problem, OpscopeError) and problem.field != "dtype":
            raise
        cause = f"its elements are {array.dtype}" if isinstance(problem, OpscopeError) else str(problem)
        raise OpscopeError(
            f"{what} is not a tensor of real numbers: {cause.rstrip('.')}. "
            "Pass an array, a rectangular list or opscope.fixture(...)."
        ) from None
    check_size(array.shape)
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        return array.astype(known.dtype, order="C")
    return array


def snapshot(array: Array) -> Array:
    """A private copy with the same strides, so that later edits of the original change nothing."""
    view = View.of(array)
    span_bytes = len(view.span) * array.itemsize
    if array.flags.c_contiguous or span_bytes > max(_SPARSE_SPAN_BYTES, 16 * array.nbytes):
        return array.copy()
    return view.over(storage_of(array).copy())
