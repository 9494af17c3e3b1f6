"""A user's Python kernel is one more route."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ...devices import HostProgram
from ...devices.device import poisoned
from ...errors import OpscopeError, near_miss, unknown_name
from ...tensors import Array, as_array, format_of, snapshot, widen
from ...tensors.arrays import library_for, to_foreign
from ..op import OTHER_NAMES, Call, Need, Route

# Larger blocks come from the system, as zeros.
_MOST_REUSED_BYTES, _REUSED_BLOCKS = 1 << 22, 16


def _is_autograd_apply(function: Callable[..., Any]) -> bool:
    return getattr(function, "__name__", "") == "apply" and hasattr(getattr(function, "__self__", None), "backward")


def signature_of(function: Any) -> inspect.Signature:
    """For a PyTorch module, a compiled one or an autograd function's `apply`, that of its `forward`."""
    function = getattr(function, "_orig_mod", function)
    try:
        if _is_autograd_apply(function):
            whole = inspect.signature(function.__self__.forward)
            has_context = "setup_context" not in vars(function.__self__)
            return whole.replace(parameters=list(whole.parameters.values())[has_context:])
        return inspect.signature(getattr(function, "forward", function))
    except (TypeError, ValueError):
        # PyTorch describes its compiled functions in a table of stand-ins.
        is_torch = library_for(function, "").startswith("torch")
        stand_ins = import_module("torch").overrides.get_testing_overrides() if is_torch else {}
        return inspect.signature(stand_ins.get(function, lambda *_: None))


def check_keywords_are_taken(attrs: Mapping[str, Any], *functions: Any) -> None:
    """A user's reference has no list of attributes, so only its parameters and the kernel's can show a typo."""
    if any(map(inspect.isbuiltin, functions)):
        return
    own = list(signature_of(functions[0]).parameters)
    for name in attrs:
        if name not in own and (meant := near_miss(name, [one for one in own if one not in attrs], cutoff=0.8)):
            raise OpscopeError(f"Your reference does not take {name!r}. Did you mean {meant!r}?")
    parameters = [p for function in functions for p in signature_of(function).parameters.values()]
    names = {p.name for p in parameters}
    known = names | {own for name in names for own in OTHER_NAMES.get(name, ())}
    if (unknown := [name for name in attrs if name not in known]) and all(
        p.kind is not p.VAR_KEYWORD for p in parameters
    ):
        message = unknown_name("keyword", unknown[0], sorted(names))
        raise OpscopeError(f"{message} Neither your reference nor your kernel takes it.")


def _own_copy(value: Any) -> Any:
    return np.array(value) if isinstance(value, np.ndarray) else value.clone() if hasattr(value, "clone") else value


def called(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    extras: Mapping[str, Any] | None = None,
    option: str = "",
    *,
    every_attribute: bool = False,
) -> Any:
    """Calls with the inputs, and with those of the attributes and extras that the function names.

    A function that is the value of an `option`, and no kernel, may take only the first of the inputs.
    With `every_attribute`, a compiled function, whose parameters cannot be read, gets them all.
    """
    # Like the inputs, a user's arrays are never changed.
    attrs = {name: _own_copy(value) for name, value in attrs.items()}
    if every_attribute and inspect.isbuiltin(function):
        return function(*inputs, **attrs)
    signature, extras = signature_of(function), extras or {}
    parameters = list(signature.parameters.values())
    if option and not any(p.kind is p.VAR_POSITIONAL for p in parameters):
        offered = {*attrs, *extras, "axis", "axes", "dim", "keepdim", "eps"}
        inputs = inputs[
            : sum(
                p.name not in offered and (p.default is p.empty or p.default is None) and p.kind <= 1
                for p in parameters
            )
        ]
    names = {p.name for p in parameters[len(inputs) :]} | {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    keywords = dict(attrs)
    if "axis" in names and "axis" not in attrs and "axes" in attrs:
        keywords["axis"] = attrs["axes"][0] if attrs["axes"] and len(attrs["axes"]) == 1 else attrs["axes"]
    if "axes" in names and "axes" not in attrs and "axis" in attrs:
        keywords["axes"] = (attrs["axis"],)
    for torch_name in ("dim", "keepdim", "eps"):
        own = next((own for own in OTHER_NAMES[torch_name] if own in attrs), None)
        if own and torch_name in names and torch_name not in attrs:
            keywords[torch_name] = bool(attrs[own]) if own == "keepdims" else attrs[own]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters) or isinstance(function, np.ufunc):
        keywords = {name: value for name, value in keywords.items() if name in names}
    # What a partial has bound is part of the kernel.
    keywords = {name: value for name, value in keywords.items() if name not in getattr(function, "keywords", ())}
    keywords |= {name: value for name, value in extras.items() if name in names}
    try:
        if taken := [p.name for p in parameters[: len(inputs)] if p.name in attrs and p.kind <= 1]:
            raise TypeError(f"an input would take the place of the attribute {taken[0]}")
        bound = signature.bind(*inputs, **keywords)
    except TypeError as problem:
        by_name = f", and by name any of: {', '.join([*attrs, *extras])}" if attrs or extras else ""
        message = (
            f"{option}{name_of(function)}{signature} cannot be called: {problem}. "
            f"It gets {len(inputs)} input(s) by position{by_name}."
        )
        raise OpscopeError(message, field="route") from None
    if _is_autograd_apply(function):  # It takes no keywords.
        bound.apply_defaults()
        return function(*bound.args)
    return function(*inputs, **keywords)


def _leaves(value: Any, is_nested: bool = False) -> Iterator[Any]:
    """The tensors in tuples and dicts. A list is one tensor, unless it is nested or ragged."""
    is_group = isinstance(value, list) and (is_nested or len({getattr(item, "shape", None) for item in value}) > 1)
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in sorted(value, key=str))
    if isinstance(value, tuple) or (is_group and any(hasattr(item, "shape") for item in value)):
        yield from (leaf for item in value if item is not None for leaf in _leaves(item, True))
    else:
        yield value


def returned_arrays(returned: Any) -> tuple[Array, ...]:
    if returned is None:
        raise OpscopeError("Your reference or your kernel returned None. Return the result, also if it is in place.")
    return tuple(as_array(y, "What the function returned") for y in _leaves(returned))


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def precondition(requires: Callable[..., Any] | None) -> tuple[Need, ...]:
    """A user's function of the inputs, as what a route needs."""
    if requires is None:
        return ()
    if not callable(requires):
        raise OpscopeError(f"requires is a function of the inputs that returns True or False; got {requires!r:.60}.")

    def holds(call: Call, _: object) -> bool:
        with np.errstate(all="ignore"):
            return bool(
                np.all(called(requires, [snapshot(x.array) for x in call.inputs], call.attrs, None, "requires="))
            )

    return (Need("inputs that meet its requires=", holds),)


@dataclass(frozen=True, eq=False, kw_only=True)
class Function(Route):
    """A user's Python kernel."""

    kernel: Callable[..., Any]


def takes_output(kernel: Callable[..., Any]) -> bool:
    out = signature_of(kernel).parameters.get("out")
    return out is not None and out.default is out.empty


@contextmanager
def keeping_buffers(kernel: Any) -> Iterator[None]:
    """A PyTorch module in training mode would fold every test input into its running statistics."""
    kept = [(x, x.clone()) for x in kernel.buffers()] if getattr(kernel, "training", False) else []
    try:
        yield
    finally:
        for buffer, before in kept:
            buffer.copy_(before)


def poison_free_memory(kernel: Callable[..., Any], run_outputs: Sequence[Array], library: str) -> None:
    """An allocator hands out what was freed last, so `empty` may hold an earlier kernel's right answer."""
    with suppress(OpscopeError):  # The library may lack the dtype.
        for y in (y for y in run_outputs if y.nbytes <= _MOST_REUSED_BYTES):
            block = to_foreign(poisoned(y.size, format_of(y)), library_for(kernel, library))
            # Large blocks are slow to fill, so they get fewer.
            _ = [_own_copy(block) for _ in range(_REUSED_BLOCKS if y.nbytes < 1 << 20 else _REUSED_BLOCKS // 4)]


def _run(kernel: Callable[..., Any], call: Call, *inputs: Array) -> tuple[Array, ...]:
    library, extras = library_for(kernel, call.case.library), {}
    named = zip(call.names, inputs, strict=True)
    arguments = [None if call.op.lacks(name, x.shape) else to_foreign(x, library) for name, x in named]
    # A kernel that demands `out` writes into it, so cells that it misses show.
    if takes_output(kernel):
        first = call.outputs[0]
        start = np.zeros(first.size, first.format.dtype) if call.starts_zeroed else poisoned(first.size, first.format)
        extras["out"] = arguments[0] if call.inplace else to_foreign(start.reshape(first.shape), library)
    with keeping_buffers(kernel):
        returned = called(kernel, arguments, call.attrs, extras, every_attribute=call.op.is_custom)
    # The buffer is what its caller would be left with, whatever is returned. JAX's arrays cannot be written to.
    if (extras or call.inplace) and library != "jax":
        returned = (extras.get("out", arguments[0]), *(returned[1:] if isinstance(returned, tuple) else ()))
    results = returned_arrays(returned)
    # Rounding a float result is part of any kernel; truncating one would hide a wrong answer.
    for y, spec in zip(map(widen, results), call.outputs, strict=False):
        if not spec.format.is_float and y.dtype.kind == "f" and (odd := y[~np.isfinite(y) | (y != np.trunc(y))]).size:
            raise OpscopeError(f"The route returned {odd[0]}, but the op's output is {spec.format}.", field="route")
    return results


def as_route(route: Any) -> Any:
    """A function as a Route. Names and Routes stay as they are."""
    if not callable(route):
        return route
    return Function(
        name_of(route),
        "python",
        "your own function",
        lambda call, _: HostProgram(partial(_run, route, call)),
        own=True,
        kernel=route,
    )
