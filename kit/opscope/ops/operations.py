"""Shows each operation that a user's NumPy or PyTorch reference carries out, and lets a watcher change its result."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from linecache import getline
from typing import Any

import numpy as np

from ..tensors import Array

_LONGEST_LINE = 130


@dataclass(frozen=True, eq=False)
class Operation:
    """One operation with an array as its result, which a watcher may overwrite in place.

    `site` is the same for each pass of a loop. `operands` has the arrays and the Python numbers, each by its position
    or keyword. `redo(key, value)` gives the result for another operand.
    """

    name: str
    site: Hashable
    place: str
    operands: Mapping[int | str, Any]
    result: Array
    redo: Callable[[int | str, Any], Any] | None = None


Watch = Callable[[Operation], None]


def watched(function: Callable[..., Any], arguments: Sequence[Any], library: str, watch: Watch) -> Any:
    if library.startswith("torch"):
        with _torch_mode()(watch):
            return function(*arguments)
    kind = type("WatchedArray", (_WatchedArray,), {"watch": staticmethod(watch)})
    return function(*(x.view(kind) if isinstance(x, np.ndarray) else x for x in arguments))


def _call_site() -> tuple[Hashable, str]:
    """The innermost line of the user's own code, or of a library's where the reference is all its."""
    frame: Any = sys._getframe(1)
    while frame.f_globals.get("__name__", "").startswith("opscope.ops."):
        frame = frame.f_back
    site = frame.f_code, frame.f_lasti
    while frame and frame.f_code is not watched.__code__:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("numpy", "torch", "scipy", "opscope"):
            text = getline(frame.f_code.co_filename, frame.f_lineno).strip()
            text = text if len(text) <= _LONGEST_LINE else ""
            return (*site, frame.f_code, frame.f_lasti), f"`{text}`" if text else f"line {frame.f_lineno}"
        frame = frame.f_back
    return site, ""


def _show(
    watch: Watch, name: str, call: Callable[..., Any], args: Any, kwargs: Any, numbers: Callable[..., Any]
) -> Any:
    """Carries out one call. `numbers` gives a value's memory as an array of numbers, or else None."""
    returned, given = call(*args, **kwargs), dict(enumerate(args)) | kwargs
    if (result := numbers(returned)) is None or not result.size or not result.flags.writeable:
        return returned
    operands = {key: x if type(x) in (bool, int, float, np.float64) else numbers(x) for key, x in given.items()}
    operands = {key: x for key, x in operands.items() if x is not None}
    # A watcher must not write to a view, which may be one of a table that the user keeps.
    flat = (one for x in given.values() for one in (x if type(x) in (tuple, list) else [x]))
    arrays = (x if isinstance(x, np.ndarray) else numbers(x) for x in flat)
    shared = any(x is not None and np.may_share_memory(x, result) for x in arrays)

    def redo(key: int | str, value: Any) -> Any:
        changed = given | {key: given[key].new_tensor(value) if hasattr(given[key], "new_tensor") else value}
        return numbers(call(*(changed[i] for i in range(len(args))), **{name: changed[name] for name in kwargs}))

    in_place = "out" in kwargs or name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    if in_place or not shared:
        watch(Operation(name.strip("_"), *_call_site(), operands, result, None if in_place else redo))
    return returned


class _WatchedArray(np.ndarray[Any, Any]):
    watch: Watch

    def _carry_out(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        def converted(value: Any, kind: type) -> Any:
            if type(value) in (tuple, list):
                return type(value)(converted(item, kind) for item in value)
            is_array = isinstance(value, np.ndarray) or (kind is not np.ndarray and isinstance(value, np.floating))
            return np.asarray(value).view(kind) if is_array else value

        def call(*args: Any, **kwargs: Any) -> Any:
            return converted(function(*args, **kwargs), type(self))

        def numbers(value: Any) -> Array | None:
            return np.asarray(value) if isinstance(value, np.ndarray) and value.dtype.kind in "fi" else None

        plain = {key: converted(value, np.ndarray) for key, value in kwargs.items()}
        return _show(self.watch, name, call, converted(args, np.ndarray), plain, numbers)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return self._carry_out(name, getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return self._carry_out(function.__name__, function, args, kwargs)


@cache
def _torch_mode() -> Any:
    torch = import_module("torch")

    def numbers(value: Any) -> Array | None:
        readable = (
            isinstance(value, torch.Tensor)
            and value.is_cpu
            and value.dtype in (torch.float32, torch.float64, torch.int64)
        )
        return value.detach().numpy() if readable else None

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined, misc]
        def __init__(self, watch: Watch) -> None:
            super().__init__()
            self.watch = watch

        def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            return _show(self.watch, getattr(function, "__name__", ""), function, args, kwargs or {}, numbers)

    return Mode
