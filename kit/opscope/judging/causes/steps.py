"""A user's reference with one of its own steps left out, narrowed, scaled or given another operand."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...finding import Finding
from ...ops.operations import Operation
from ...tensors import FLOAT16, FORMATS, Array, Format, convert
from ..dependence import MASKING_STEPS
from ..suspect import Suspect
from .scale import fitted_factor

_MOST_STEPS = 48
_SCALES = ("mul", "multiply", "rmul", "div", "divide", "truediv", "mean")
_SUMS = ("add", "radd", "sub", "rsub", "subtract")
_REMEDY = "Compare that step of the kernel with the reference."

Change = Callable[[Operation], Any]
# A cause, a story, and the step's result under it.
Guess = tuple[str, str, Change]


def _changed(suspect: Suspect, step: Operation, change: Change) -> Array | None:
    def watch(operation: Operation) -> None:
        if operation.site == step.site:
            operation.result[...] = change(operation)

    return suspect.evaluate(suspect.inputs, watch=watch)


def _words(step: Operation) -> str:
    return f"the step `{step.name}` in {step.place}" if step.place else f"the step `{step.name}`"


def _is_epsilon(value: Any) -> bool:
    """Small, and a power of 10 or of 2."""
    is_small = isinstance(value, float) and 0 < value <= 1.001e-3
    # An attribute has been rounded to float32.
    return is_small and (np.log10(value).round(6) % 1 == 0 or np.log2(value) % 1 == 0)


def _constants(step: Operation) -> list[tuple[int | str, float]]:
    kinds = (float, int) if step.name in _SCALES + _SUMS else float
    return [(key, x) for key, x in step.operands.items() if isinstance(x, kinds) and 0 < abs(x) < np.inf]


def _with_operand(key: int | str, value: Any, operation: Operation) -> Any:
    assert operation.redo
    return operation.redo(key, value(operation.operands[key]) if callable(value) else value)


def _epsilons(step: Operation) -> Iterator[Guess]:
    for key, value in _constants(step):
        if not _is_epsilon(value) or step.name in _SCALES:
            continue
        epsilon = f"the {value:.3g} of {_words(step)}"
        for other in (0, value / 10, value * 10):
            fate = f"is {other:.3g}" if other else "is left out"
            yield "missing_epsilon", f"{epsilon} {fate}", partial(_with_operand, key, float(other))
        if step.name in _SUMS:
            outside = partial(lambda e, one: (np.sqrt(one.result - e) + e) ** 2, value)
            yield "wrong_formula", f"{epsilon} is added after the square root", outside
            inside = partial(lambda e, one: np.sqrt((one.result - e) ** 2 + e), value)
            yield "wrong_formula", f"{epsilon} is added under the square root", inside


def _other_values(value: Any) -> list[Any]:
    if isinstance(value, int):
        return [not value] if isinstance(value, bool) else [value - 1, value + 1]
    return [0.0, 1.0] if isinstance(value, float) else []


def _other_operands(step: Operation) -> Iterator[Guess]:
    has_factor = step.name in _SCALES and any(np.size(x) == 1 for x in step.operands.values())
    cause = "wrong_mask" if step.name in MASKING_STEPS else "wrong_scale" if has_factor else "wrong_formula"
    if step.name in ("round", "rint", "around", "floor"):
        for name, rounding in (("toward zero", np.trunc), ("down", np.floor)):
            yield "truncation", f"{_words(step)} rounds {name}", partial(lambda f, one: f(one.operands[0]), rounding)
    if step.name in ("clamp", "clip") and np.array_equal(step.result, np.trunc(step.result)):
        cause = "integer_wrap"
    for key, operand in step.operands.items():
        if isinstance(operand, np.ndarray) and operand.shape == step.result.shape:
            yield cause, f"{_words(step)} is left out", partial(lambda at, one: one.operands[at], key)
        elif isinstance(operand, np.ndarray) and step.name.startswith(("sum", "add.reduce")):
            yield "wrong_scale", f"{_words(step)} counts every element as 1", partial(_with_operand, key, np.ones_like)
        elif isinstance(operand, np.ndarray) and isinstance(key, int) and key > 1:
            story = f"{_words(step)} ignores its argument number {key + 1}"
            yield from (
                ("wrong_formula", story, partial(_with_operand, key, fill)) for fill in (np.zeros_like, np.ones_like)
            )
        elif type(operand) in (bool, int) and step.name not in _SCALES and key != "where":
            cause_here = "wrong_mask" if step.name in MASKING_STEPS else "wrong_formula"
            keyword = f"{key}=" if isinstance(key, str) else ""
            for other in _other_values(operand):
                story = f"{_words(step)} has {keyword}{other} in the place of {operand}"
                yield cause_here, story, partial(_with_operand, key, other)


def _kept_in(narrow: Format, operation: Operation) -> Array:
    return convert(operation.result, narrow).astype(operation.result.dtype)


def _narrowings(suspect: Suspect, step: Operation, passes: int) -> Iterator[Guess]:
    assert suspect.noise
    y = step.result
    for name in ("int32", "int16", "int8", "uint8") if np.array_equal(y, np.trunc(y)) else ():
        if not FORMATS[name].min <= y.min() <= y.max() <= FORMATS[name].max and np.isfinite(y).all():
            yield "integer_wrap", f"{_words(step)} wraps around in {name}", partial(_kept_in, FORMATS[name])
    for narrow in (FLOAT16, FORMATS["bfloat16"]):
        overflows = np.abs(y[np.isfinite(y)]).max(initial=0) > narrow.max
        if overflows or passes > 8 or narrow.mantissa_bits < suspect.noise.unit.mantissa_bits:
            cause = "overflow" if overflows else "low_precision_accumulator" if passes > 8 else "low_precision"
            yield cause, f"the result of {_words(step)} is kept in {narrow}", partial(_kept_in, narrow)


def _factors(step: Operation) -> Iterator[tuple[str, Callable[[float], str], Callable[[float], Change]]]:
    for key, value in _constants(step) if step.redo and step.name not in _SCALES else ():
        yield (
            "missing_epsilon" if _is_epsilon(value) else "wrong_formula",
            partial(lambda was, factor: f"the {was:.4g} of {_words(step)} is {was * factor:.4g}", value),
            partial(lambda at, was, factor: partial(_with_operand, at, was * factor), key, value),
        )
    if step.result.dtype.kind == "f":
        yield (
            "wrong_scale",
            lambda factor: f"the result of {_words(step)} is {factor:.5g} times what it should be",
            lambda factor: lambda one: one.result * factor,
        )


def _steps(suspect: Suspect) -> list[tuple[Operation, int]]:
    assert suspect.reference
    return suspect.reference.formula_noise.operations[:_MOST_STEPS]


def explain(suspect: Suspect) -> Iterator[Finding]:
    for step, _ in _steps(suspect):
        for cause, story, change in (*_epsilons(step), *_other_operands(step)) if step.redo else ():
            yield from suspect.guess(cause, _changed(suspect, step, change), story, _REMEDY)


def explain_narrowings(suspect: Suspect) -> Iterator[Finding]:
    for step, passes in _steps(suspect):
        for cause, story, change in _narrowings(suspect, step, passes):
            yield from suspect.guess(cause, _changed(suspect, step, change), story, "Keep it in a wider format.")


def explain_factors(suspect: Suspect) -> Iterator[Finding]:
    # The first step that a factor fits is as good as any other, but one that has a constant is likelier.
    for step, _ in sorted(_steps(suspect), key=lambda one: not _constants(one[0])):
        for cause, words, changes in _factors(step):
            evaluate = partial(lambda one, make, factor: _changed(suspect, one, make(factor)), step, changes)
            if fitted := fitted_factor(suspect, evaluate):
                factor, predicted = fitted
                is_term = cause == "wrong_scale" and factor < 0.02
                yield from suspect.guess("wrong_formula" if is_term else cause, predicted, words(factor), _REMEDY)


def explain_parameters(suspect: Suspect) -> Iterator[Finding]:
    """The reference's own keywords, with other values."""

    def with_value(name: str, other: Any) -> Array | None:
        return suspect.evaluate(suspect.inputs, None, None, **{name: other})

    for name, value in (dict(suspect.call.op.structure) | dict(suspect.call.attrs)).items():
        cause = "missing_epsilon" if _is_epsilon(value) and "eps" in name.lower() else "wrong_formula"
        guesses = [(other, with_value(name, other)) for other in _other_values(value)]
        scaled = partial(lambda key, was, factor: with_value(key, was * factor), name, value)
        if type(value) is float and (fitted := fitted_factor(suspect, scaled)):
            guesses.append((float(f"{value * fitted[0]:.4g}"), fitted[1]))
        for other, predicted in guesses:
            story = f"the output is what {name}={other} gives, and the reference has {value}"
            yield from suspect.guess(cause, predicted, story, f"Check `{name}`.")
