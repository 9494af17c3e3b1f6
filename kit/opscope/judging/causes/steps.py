"""A user's reference with one of its own steps left out, scaled or given another constant."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...formats import Array
from ...ops.operations import Operation
from ..suspect import Explanation, Suspect
from .scale import fitted_factor

_MOST_STEPS = 48
_MASKS = ("where", "masked_fill", "tril", "triu")
_SCALES = ("mul", "multiply", "rmul", "div", "divide", "truediv", "mean")
_SUMS = ("add", "radd", "sub", "rsub", "subtract")
_REMEDY = "Compare that step of the kernel with the reference."

Change = Callable[[Operation], Any]


def _changed(suspect: Suspect, step: Operation, change: Change) -> Array | None:
    def watch(operation: Operation) -> None:
        if operation.site == step.site:
            operation.result[...] = change(operation)

    return suspect.evaluate(suspect.inputs, watch=watch)


def _words(step: Operation) -> str:
    return f"the step `{step.name}`" + f" in {step.place}" * bool(step.place)


def _is_epsilon(value: Any) -> bool:
    return isinstance(value, float) and 0 < value <= 1e-3


def _constants(step: Operation) -> list[tuple[int, float]]:
    counts = step.name in _SCALES + _SUMS
    return [
        (i, x)
        for i, x in enumerate(step.operands)
        if (isinstance(x, float) or (counts and isinstance(x, int))) and 0 < abs(x) < np.inf
    ]


def _with_constant(position: int, value: float, operation: Operation) -> Any:
    assert operation.redo
    return operation.redo(position, value)


def _slips(step: Operation) -> Iterator[tuple[str, str, Change]]:
    """Each with no free value: its cause, its story, and the step's result under it."""
    constants = _constants(step)
    for position, value in constants if step.redo else ():
        for factor in (0, 0.1, 10) if _is_epsilon(value) and step.name not in _SCALES else ():
            fate = f"is {value * factor:.3g}" if factor else "is left out"
            story = f"the {value:.3g} of {_words(step)} {fate}"
            yield "missing_epsilon", story, partial(_with_constant, position, value * factor)
    has_factor = step.name in _SCALES and any(np.size(x) == 1 for x in step.operands if x is not None)
    cause = "wrong_mask" if step.name in _MASKS else "wrong_scale" if has_factor else "wrong_formula"
    for position, operand in enumerate(step.operands if step.redo else ()):
        if isinstance(operand, np.ndarray) and operand.shape == step.result.shape:
            yield cause, f"{_words(step)} is left out", partial(lambda i, one: one.operands[i], position)
    if step.name in ("round", "rint", "around", "floor") and step.redo:
        for name, other in (("toward zero", np.trunc), ("down", np.floor)):
            yield "truncation", f"{_words(step)} rounds {name}", partial(lambda f, one: f(one.operands[0]), other)


def _factors(step: Operation) -> Iterator[tuple[str, Callable[[float], str], Callable[[float], Change]]]:
    for position, value in _constants(step) if step.redo and step.name not in _SCALES else ():
        yield (
            "missing_epsilon" if _is_epsilon(value) else "wrong_formula",
            partial(lambda was, factor: f"the {was:.4g} of {_words(step)} is {was * factor:.4g}", value),
            partial(lambda i, was, factor: partial(_with_constant, i, was * factor), position, value),
        )
    yield (
        "wrong_scale",
        lambda factor: f"the result of {_words(step)} is {factor:.5g} times what it should be",
        lambda factor: lambda one: one.result * factor,
    )


def explain(suspect: Suspect) -> Iterator[Explanation]:
    assert suspect.truth
    steps = [step for step, _ in suspect.truth.sensitivity.operations[:_MOST_STEPS]]
    for step in steps:
        for cause, story, change in _slips(step):
            yield from suspect.guess(cause, _changed(suspect, step, change), story, _REMEDY)
    # The first step that a factor fits is as good as any other, but one that has a constant is likelier.
    for step in sorted(steps, key=lambda step: not _constants(step)):
        for cause, words, changes in _factors(step):
            evaluate = partial(lambda one, make, factor: _changed(suspect, one, make(factor)), step, changes)
            if fitted := fitted_factor(suspect, evaluate):
                factor, predicted = fitted
                is_term = cause == "wrong_scale" and (factor < 0 or abs(factor) < 0.02)
                yield from suspect.guess("wrong_formula" if is_term else cause, predicted, words(factor), _REMEDY)
