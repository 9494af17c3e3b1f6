"""A user's Python kernel is one more route, and a user's reference is one more op."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..cases import as_array, snapshot
from ..errors import OpscopeError
from ..formats import FORMATS, Array, format_of, widen
from ..plans import HostProgram
from .attributes import Attribute
from .op import ANY, Call, Op, Spec, as_tuple
from .route import Route

# With no op to analyse, this is the tolerance.
DEFAULT_ULP = 4


def _called(function: Callable[..., Any], inputs: tuple[Array, ...], attrs: Mapping[str, Any]) -> tuple[Array, ...]:
    """Calls with the inputs, and with the attributes that the function names."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = inspect.signature(lambda *_: None)
    parameters = list(signature.parameters.values())
    names = {p.name for p in parameters[len(inputs) :]} | {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    keywords = dict(attrs)
    if "axis" in names and "axis" not in attrs and "axes" in attrs:
        keywords["axis"] = attrs["axes"][0] if attrs["axes"] and len(attrs["axes"]) == 1 else attrs["axes"]
    if "axes" in names and "axes" not in attrs and "axis" in attrs:
        keywords["axes"] = (attrs["axis"],)
    if not any(p.kind is p.VAR_KEYWORD for p in parameters) or isinstance(function, np.ufunc):
        keywords = {name: value for name, value in keywords.items() if name in names}
    try:
        signature.bind(*inputs, **keywords)
    except TypeError as problem:
        offered = f", and by name any of: {', '.join(attrs)}" if attrs else ""
        message = (
            f"{_name(function)}{signature} cannot be called: {problem}. "
            f"It gets {len(inputs)} input(s) by position{offered}."
        )
        raise OpscopeError(message, field="route") from None
    returned = function(*map(snapshot, inputs), **keywords)
    return tuple(
        as_array(y, "What the function returned") for y in (returned if isinstance(returned, tuple) else (returned,))
    )


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def custom_route(kernel: Callable[..., Any]) -> Route:
    def run(call: Call, *inputs: Array) -> tuple[Array, ...]:
        results = _called(kernel, inputs, call.attrs)
        # Rounding a float result is part of any kernel; truncating one would hide a wrong answer.
        for y, spec in zip(map(widen, results), call.outputs, strict=False):
            if (
                not spec.format.is_float
                and y.dtype.kind == "f"
                and (odd := y[~np.isfinite(y) | (y != np.trunc(y))]).size
            ):
                raise OpscopeError(f"The route returned {odd[0]}, but the op's output is {spec.format}.", field="route")
        return results

    return Route(_name(kernel), "python", "your own function", lambda call, _: HostProgram(partial(run, call)))


def custom_op(reference: Callable[..., Any], inputs: int, attrs: Mapping[str, Any]) -> Op:
    """An op whose outputs have the shapes that `reference` returns, and the inputs' dtype."""

    def infer(*specs: Spec, **given: Any) -> list[Spec]:
        floats = [spec.format for spec in specs if spec.format.is_float] or [FORMATS["float32"]]
        with np.errstate(all="ignore"):
            results = _called(reference, tuple(widen(np.asarray(spec.values)) for spec in specs), given)
        whole = specs[0].format if specs[0].format.kind in ("int", "uint") else FORMATS["int64"]
        by_kind = {"float": floats[0], "bool": FORMATS["bool"]}
        return [Spec(y.shape, by_kind.get(format_of(y).kind, whole)) for y in results]

    def bound(model: Any, values: Any, *_: Array, **__: Any) -> tuple[Array, ...]:
        return tuple((DEFAULT_ULP - 0.5) * model.output.spacing(y) for y in as_tuple(values))

    return Op(
        name=_name(reference),
        family="custom",
        summary="Your own reference.",
        formula="",
        inputs=tuple(f"x{i}" for i in range(max(inputs, 1))),
        outputs=("y*",),
        attributes=tuple(Attribute(name, "any") for name in attrs),
        kinds=ANY,
        infer=infer,
        reference=lambda *xs, **given: _called(reference, xs, given),
        bound=bound,
        widens=False,
        routes=(),
        samples=(),
    )
