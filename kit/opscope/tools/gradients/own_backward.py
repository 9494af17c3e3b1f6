"""A user's PyTorch backward, judged as one more kernel: its reference is the backward of theirs, in float64."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import OpscopeError
from ...ops.user_functions.kernel import called, keeping_buffers, name_of, signature_of
from ...ops.user_functions.reference import input_names, module_of
from ...runner.result import Result
from ...runner.run import run
from ...tensors import as_array, format_of, widen
from ...tensors.arrays import to_foreign
from .outcome import UPSTREAM_SEED, GradientCheck, InputCheck, worst_of

# By how much a gradient that is all rounding noise may be noisier than that of PyTorch's own autograd.
_MARGIN = 4


def _parameters(function: Any) -> dict[str, Tensor]:
    module = module_of(function)
    return {} if module is None else {name: x for name, x in module.named_parameters() if x.is_floating_point()}


@contextmanager
def _holding(parameters: Sequence[Tensor], values: Sequence[Tensor]) -> Iterator[None]:
    """A kernel may reach its parameters through a closure, so they keep their identity and get other values."""
    with ExitStack() as stack:
        for parameter, value in zip(parameters, values, strict=True):
            stack.callback(parameter.requires_grad_, parameter.requires_grad)
            stack.callback(setattr, parameter, "data", parameter.data)
            parameter.data = value
            parameter.requires_grad_()
        yield


class _Differentiable:
    """A function of some inputs, and then of the values of some parameters. `more` follows the inputs."""

    def __init__(
        self, function: Any, parameters: Sequence[Tensor], attrs: Mapping[str, Any], more: Sequence[Any] = ()
    ) -> None:
        self.function, self._parameters, self._attrs, self._more = function, parameters, attrs, more

    @contextmanager
    def _forward(self, values: Sequence[Tensor]) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
        """The float outputs, and the tensors that stand for the values."""
        count = len(values) - len(self._parameters)
        with torch.inference_mode(False), torch.enable_grad(), keeping_buffers(module_of(self.function)):
            inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in values[:count]]
            with _holding(self._parameters, values[count:]):
                # Through a clone, since the function may work in place.
                returned = called(
                    self.function, [*(x.clone() for x in inputs), *self._more], self._attrs, every_attribute=True
                )
                parts = (
                    returned.values()
                    if isinstance(returned, Mapping)
                    else returned
                    if isinstance(returned, tuple | list)
                    else [returned]
                )
                yield (
                    [y for y in parts if isinstance(y, Tensor) and y.is_floating_point()],
                    [*inputs, *self._parameters],
                )

    def outputs(self, values: Sequence[Tensor]) -> tuple[Tensor, ...]:
        with self._forward(values) as (outputs, _):
            return tuple(y.detach() for y in outputs)

    def gradient(self, index: int, values: Sequence[Tensor], upstream: Sequence[Tensor]) -> Tensor:
        with self._forward(values) as (outputs, leaves):
            pairs = [(y, g.to(y.dtype)) for y, g in zip(outputs, upstream, strict=True) if y.requires_grad]
            if not pairs:
                return torch.zeros_like(values[index])
            ys, gs = zip(*pairs, strict=True)
            return torch.autograd.grad(ys, leaves[index], gs, materialize_grads=True)[0].to_dense()


def _copy_of(reference: Any, attrs: Mapping[str, Any], change: Callable[[Any], Any]) -> _Differentiable:
    if (module := module_of(reference)) is not None:
        twin = change(copy.deepcopy(module))
        reference = twin if module is reference else getattr(twin, reference.__name__)
    return _Differentiable(reference, list(_parameters(reference).values()), attrs)


def _kernel(route: Any, reference: Any, inputs: int, attrs: Mapping[str, Any]) -> _Differentiable:
    """A module has parameters of its own. A function gets the reference's, and its options, as far as it names them."""
    theirs, own = _parameters(reference), _parameters(route)
    if own:
        matched = [own[name] for name in theirs] if own.keys() == theirs.keys() else list(own.values())
        if [x.shape for x in matched] != [x.shape for x in theirs.values()]:
            listed = [
                ", ".join(f"{name} {list(x.shape)}" for name, x in side.items()) or "none" for side in (own, theirs)
            ]
            raise OpscopeError(
                f"The route's parameters ({listed[0]}) are not the reference's ({listed[1]}).", field="route"
            )
        return _Differentiable(route, matched, attrs)
    more, module = [], module_of(reference)
    wanted = [p for p in signature_of(route).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD][inputs:]
    unnamed = [x for name, x in theirs.items() if name not in [p.name for p in wanted]]
    for parameter in wanted:
        if parameter.name in attrs:
            break
        if parameter.name in theirs or (module is not None and parameter.name in vars(module)):
            more.append(getattr(module, parameter.name))
        elif unnamed and parameter.default in (parameter.empty, None):
            more.append(unnamed.pop(0))
        else:
            break
    return _Differentiable(route, list(theirs.values()), attrs, more)


def _named(function: Callable[..., Any], name: str, inputs: Sequence[str]) -> Callable[..., Any]:
    """Findings speak of a function and its inputs by their names."""
    names = [one.replace(".", "_") for one in inputs]
    if len(set(names)) == len(names) and all(one.isidentifier() and not iskeyword(one) for one in names):
        parameters = [Parameter(one, Parameter.POSITIONAL_ONLY) for one in names]
        function.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    function.__name__ = name
    return function


def _error(result: Result) -> float:
    return float(np.abs(widen(result.output) - result.reference).max(initial=0))


def _row(name: str, what: str, result: Result, by_autograd: Callable[[], Result]) -> InputCheck:
    row = InputCheck(name, "pass", f"{what} agrees with the reference's.", result.output.size, max_ulp=result.max_ulp)
    if result.verdict != "wrong":
        return row
    # A gradient that is zero by cancellation has no size to measure its noise by.
    if (plain := by_autograd()).failures and _error(result) <= _MARGIN * _error(plain) < np.inf:
        return replace(row, reason=f"{what} is as near to the exact one as the reference's own is in this dtype.")
    first = result.findings[0]
    why = (
        "It is zero, or autograd does not reach it."
        if not widen(result.output).any()
        else f"{first.cause}: {first.message}"
    )
    return replace(row, status="fail", reason=f"{what} is wrong. {why}", wrong=result.failures)


def check_backward(
    reference: Any, inputs: Sequence[Any], route: Any, dtype: Any, attrs: Mapping[str, Any]
) -> GradientCheck:
    if not callable(reference) or not callable(route):
        raise OpscopeError(
            "With route=, both the reference and the route are PyTorch functions or modules.", field="route"
        )
    reference, route = (one.apply if hasattr(one, "setup_context") else one for one in (reference, route))
    parameters = _parameters(reference)
    names = [*input_names(reference, len(inputs), attrs), *parameters]
    values = [
        x.detach() if isinstance(x, Tensor) else to_foreign(as_array(x).copy(), "torch")
        for x in (*inputs, *parameters.values())
    ]
    cast = None if dtype is None else getattr(torch, format_of(dtype).name)
    values = [x.to(cast) if cast and x.is_floating_point() else x for x in values]
    exact = _copy_of(reference, attrs, lambda module: (module.cpu() if values[0].is_mps else module).double())
    plain = _copy_of(reference, attrs, lambda module: module.to(cast) if cast else module)
    kernel, count, title = _kernel(route, reference, len(inputs), attrs), len(values), name_of(reference)

    def forward_by(side: _Differentiable) -> Result:
        outputs = [_named(lambda *xs, one=one: one.outputs(xs), name_of(one.function), names) for one in (exact, side)]
        return run(outputs[0], *values, route=outputs[1])

    random = np.random.default_rng(UPSTREAM_SEED)
    if not (upstream := [y.new_tensor(random.normal(size=y.shape)) for y in plain.outputs(values)]):
        raise OpscopeError("The reference returns no float tensor, so there is nothing to differentiate.")
    labels = [*names, *(f"upstream{i or ''}" for i in range(len(upstream)))]

    def gradient_by(side: _Differentiable, index: int) -> Result:
        def of(one: _Differentiable, name: str) -> Callable[..., Tensor]:
            return _named(lambda *xs: one.gradient(index, xs[:count], xs[count:]), name, labels)

        return run(of(exact, f"∂{title}/∂{names[index]}"), *values, *upstream, route=of(side, "backward"))

    rows, results = [], {}
    if (
        forward := _row("the output", "The forward pass", forward_by(kernel), lambda: forward_by(plain))
    ).status != "pass":
        rows.append(forward)
    for i, name in enumerate(names):
        is_frozen = name in parameters and not parameters[name].requires_grad
        if values[i].is_floating_point() and values[i].numel() and not is_frozen:
            results[name] = gradient_by(kernel, i)
            rows.append(_row(name, f"The gradient by {name!r}", results[name], partial(gradient_by, plain, i)))
    if not results:
        return GradientCheck(title, "unclear", "No input or parameter has a gradient to check.")
    agreed = f"Your gradient by {', '.join(results)} agrees with the reference's in float64."
    worst = worst_of(rows)
    return GradientCheck(title, worst.status, agreed if worst.status == "pass" else worst.reason, results, tuple(rows))
