"""A user's reference, a function or a torch.nn.Module, is one more op."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from ...errors import OpscopeError
from ...tensors import FLOAT32, FORMATS, Array, Format, format_of, same_value, snapshot, widen
from ...tensors.arrays import library_for, to_foreign
from ..attributes import Attribute
from ..op import ANY, Op, Spec
from ..operations import Watch, watched
from .kernel import called, name_of, returned_arrays, signature_of
from .widening import Widening


def module_of(reference: Any) -> Any:
    """The torch.nn.Module that the reference is, or is a method of."""
    if inspect.isclass(reference) and hasattr(reference, "named_parameters"):
        raise OpscopeError(f"{reference.__name__} is a class. Pass a module, as in {reference.__name__}().")
    owner = reference.__self__ if inspect.ismethod(reference) else reference
    return owner if hasattr(owner, "named_parameters") and hasattr(owner, "double") else None


def _in_precision(reference: Callable[..., Any], bits: int) -> Callable[..., Any]:
    """PyTorch refuses mixed dtypes, so a module needs a copy of itself in that of the inputs."""
    if (module := module_of(reference)) is None:
        return reference
    try:
        twin = copy.deepcopy(module)
        if any(x.is_mps for x in (*twin.parameters(), *twin.buffers())):
            twin = twin.cpu()
        twin = twin.double() if bits == 64 else twin.float() if bits == 32 else twin
    except RuntimeError as problem:
        raise OpscopeError(f"The module cannot be copied. Write its formula as a function. {problem}") from None
    return twin if module is reference else getattr(twin, reference.__name__)


def input_names(reference: Callable[..., Any], count: int, attrs: Mapping[str, Any]) -> tuple[str, ...]:
    names = [p.name for p in signature_of(reference).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD][:count]
    return tuple(names) if len(names) == count and not attrs.keys() & names else tuple(f"x{i}" for i in range(count))


def _integer_format(values: Array, first: Format) -> Format:
    """The inputs' format where it holds the values, as a kernel that wraps them is wrong."""
    low, high = (int(values.min()), int(values.max())) if values.size else (0, 0)
    formats = [FORMATS["int64"], FORMATS["uint64"]]
    if first.kind in ("int", "uint"):
        formats[:0] = [first, FORMATS["int32"]] if first.bits < 32 else [first]
    return next(one for one in formats if one.min <= low and high <= one.max)


def _check_integer_widths(stepwise: Callable[..., Any], specs: Sequence[Spec], results: Sequence[Array]) -> None:
    """In 64 bits, a shift to the left loses nothing, so `(w << 4) >> 4` would be another function."""
    if not any(spec.format.kind in ("int", "uint") and spec.format.bits < 64 for spec in specs):
        return
    names: list[str] = []
    with suppress(Exception):
        stepwise(lambda step: names.append(step.name), *(np.array(widen(np.asarray(x.values))) for x in specs))
    if {"lshift", "left_shift", "bitwise_left_shift"}.intersection(names):
        own = [np.array(widen(np.asarray(x.values)) if x.format.is_float else x.values) for x in specs]
        if not all(same_value(widen(a), widen(b)).all() for a, b in zip(stepwise(None, *own), results, strict=True)):
            raise OpscopeError(
                "Your reference shifts integers to the left, and gets them in 64 bits, where that gives other values "
                "than in their own dtype. Cast them inside it to the dtype that you mean."
            )


def custom_op(reference: Callable[..., Any], inputs: int, attrs: Mapping[str, Any], library: str = "") -> Op:
    """An op whose outputs have the shapes that `reference` returns, and the inputs' dtype."""
    in_precision, module = cache(partial(_in_precision, reference)), module_of(reference)
    if module is not None and any(type(x).__name__ == "UninitializedParameter" for x in module.parameters()):
        raise OpscopeError("The module has lazy parameters, so a copy of it would draw others. Call it once first.")
    # JAX would narrow the float64 inputs, and its functions take NumPy's arrays.
    own = library_for(reference if module is None else module, library).removeprefix("jax")
    own = "torch:cpu" if own.startswith("torch:mps") else own  # Apple's GPUs have no float64.
    weights = [] if module is None else [format_of(x.dtype) for x in module.parameters() if x.is_floating_point()]

    widening = Widening(own.startswith("torch"))

    def stepwise(watch: Watch | None, *widened: Array, **given: Any) -> tuple[Array, ...]:
        bits = min((format_of(x).bits for x in widened if format_of(x).is_float), default=64)

        def call(*arguments: Any) -> Any:
            with widening.applied():
                return called(in_precision(bits), arguments, given, every_attribute=True)

        arguments = [to_foreign(np.asarray(x), own) for x in widened]
        try:
            return returned_arrays(watched(call, arguments, own, watch) if watch else call(*arguments))
        except (TypeError, AttributeError, RuntimeError) as problem:
            problem.add_note(
                f"Your reference got each input as a plain {'PyTorch tensor' if own else 'NumPy array'} of 64 bits. "
                "To get the other kind, annotate its first parameter. Pass shapes and options as keywords."
            )
            raise

    def on_copies(*widened: Array, **given: Any) -> tuple[Array, ...]:
        return stepwise(None, *(snapshot(np.asarray(x)) for x in widened), **given)

    def infer(*specs: Spec, **given: Any) -> list[Spec]:
        floats = [spec.format for spec in specs if spec.format.is_float] + weights + [FLOAT32]
        widening.tested = floats[0]
        widened = [widen(np.asarray(spec.values)) for spec in specs]
        with np.errstate(all="ignore"):
            try:
                results = on_copies(*widened, **given)
            except RuntimeError as problem:
                # Weights in a closure or a keyword keep their dtype, which PyTorch refuses beside float64.
                if widening.promotes or not widening.is_torch or "double" not in str(problem).lower():
                    raise
                widening.promotes = True
                results = on_copies(*widened, **given)
            _check_integer_widths(partial(stepwise, **given), specs, results)
        by_kind = {"float": floats[0], "bool": FORMATS["bool"]}
        # A reference that ends with a cast to a narrow float states the output's dtype.
        formats = (
            format_of(y)
            if format_of(y).is_float and format_of(y).bits <= 16
            else by_kind.get(format_of(y).kind) or _integer_format(widen(y), specs[0].format)
            for y in results
        )
        return [Spec(y.shape, one, y.copy()) for y, one in zip(results, formats, strict=True)]

    return Op(
        name=name_of(reference),
        family="custom",
        summary="Your own reference.",
        formula="",
        inputs=input_names(reference, max(inputs, 1), attrs),
        outputs=("y*",),
        attributes=tuple(Attribute(name, "any") for name in attrs),
        kinds=ANY,
        infer=infer,
        reference=on_copies,
        stepwise=stepwise,
        structure={
            name: p.default for name, p in list(signature_of(reference).parameters.items())[inputs:] if name != "where"
        },
        widens=False,
        inplace=True,
        routes=(),
        samples=(),
    )
