"""PyTorch, JAX and CuPy arrays, to and from NumPy's, with bfloat16 and float8 kept bit for bit.

A library is named with its device, as in "torch:cuda:0". It is imported only if the user's code uses it.
"""

import inspect
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from ..errors import OpscopeError, UnsupportedError
from ..limits import check_size
from .format import Array, format_of
from .view import View, storage_of

_LIBRARIES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "jnp": "jax", "cupy": "cupy", "cp": "cupy"}


def _library_in(name: Any) -> str:
    return _LIBRARIES.get(str(name).partition(".")[0], "")


def library_of(value: Any) -> str:
    library = next(filter(None, (_library_in(kind.__module__) for kind in type(value).__mro__)), "")
    return f"torch:{value.device}" if library == "torch" and hasattr(value, "device") else library


def library_for(function: Callable[..., Any], given: str) -> str:
    """The library whose arrays a kernel takes: by its annotation, by where it comes from, or as the inputs were."""
    try:
        hint = next(iter(inspect.signature(function).parameters.values())).annotation
    except (TypeError, ValueError, StopIteration):
        hint = None
    stated = hint if isinstance(hint, str) else getattr(hint, "__module__", "")
    if re.match(r"numpy|np\.", stated):
        return ""
    owners = (getattr(function, "__module__", ""), *(kind.__module__ for kind in type(function).__mro__))
    library = next(filter(None, map(_library_in, (stated, *owners))), "")
    return given if given.startswith(library) else library


def from_foreign(value: Any) -> Any:
    """Something that NumPy can read. Other values pass through."""
    library = library_of(value)
    if library == "cupy":
        return value.get()
    if not library.startswith("torch") or not hasattr(value, "detach"):
        return value
    tensor, name = moved(value.detach().resolve_neg(), "cpu"), str(value.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return tensor.numpy()
    return (
        tensor.view(getattr(import_module("torch"), f"int{8 * tensor.element_size()}"))
        .numpy()
        .view(format_of(name).dtype)
    )


def moved(tensor: Any, device: Any) -> Any:
    """A PyTorch tensor on another device, with its strides. `to` alone would close the gaps between its elements."""
    if tensor.is_contiguous() or not tensor.numel() or str(tensor.device) == str(device):
        return tensor.to(device)
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((span,), (1,)).to(device).as_strided(tensor.shape, tensor.stride())


def to_foreign(array: Array, library: str) -> Any:
    """A PyTorch tensor has the array's strides. On the CPU, it shares its memory and offset too."""
    name, _, device = library.partition(":")
    own = format_of(array)
    if name == "torch":
        torch = import_module("torch")
        if not hasattr(torch, own.name) or 1 < own.bits < 8:
            raise UnsupportedError(f"PyTorch has no {own} tensors.", field="dtype")
        words = (array.copy() if min(array.strides, default=0) < 0 else array).view(f"i{own.size}")
        tensor = torch.from_numpy(words)
        if isinstance(root := words.base, np.ndarray) and root.ndim == 1 and root.flags.c_contiguous and words.size:
            offset = (words.ctypes.data - root.ctypes.data) // own.size
            tensor = torch.from_numpy(root.view(words.dtype)).as_strided(words.shape, tensor.stride(), offset)
        return moved(tensor.view(getattr(torch, own.name)), device or "cpu")
    if not name:
        return array
    converted = import_module("jax.numpy" if name == "jax" else name).asarray(array)
    if own.is_float and np.dtype(converted.dtype) != array.dtype:
        raise UnsupportedError(
            f"{name} turned {own} into {converted.dtype}. In JAX, set jax_enable_x64.", field="dtype"
        )
    return converted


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
        way_out = "Pass an array, a rectangular list or opscope.fixture(...)"
        if "complex" in cause.lower():
            way_out = "Stack the real and imaginary parts, as torch.view_as_real does"
        raise OpscopeError(f"{what} is not a tensor of real numbers: {cause.rstrip('.')}. {way_out}.") from None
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
