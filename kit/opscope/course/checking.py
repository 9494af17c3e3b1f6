"""Exercises, the check of an answer, and how it went."""

import inspect
import re
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from html import escape
from numbers import Number
from typing import Any

import numpy as np

from ..errors import OpscopeError

_DOTS = "Put your answer in the place of the three dots."


class NotYet(Exception):
    """What is wrong with an answer, in a sentence for the student."""


@dataclass(frozen=True)
class Form:
    """What a value must look like, before it is worth asking whether it is right."""

    words: str
    fits: Callable[[Any], bool]

    def require(self, value: Any, subject: str) -> Any:
        expect(self.fits(value), f"{subject} {describe(value)}, but it should be {self.words}.")
        return value


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    if isinstance(value, str):
        return f"the text {value[:40]!r}"
    if value is None or isinstance(value, Number | np.generic):
        return f"`{value}`"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of length {len(value)}"
    return "a function that has not been called" if callable(value) else f"of the type `{type(value).__name__}`"


def is_numeric(value: Any) -> bool:
    """Whether it is a real number, or an array or lists of them."""
    if isinstance(value, list | tuple):
        return all(map(is_numeric, value)) and len(set(map(np.shape, value))) <= 1
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iufV"  # Most of ml_dtypes' formats are of the kind V.
    return isinstance(value, Number) and not isinstance(value, bool | complex)


NUMBER = Form("one number", lambda value: is_numeric(value) and np.ndim(value) == 0)
NUMBERS = Form("several numbers", lambda value: is_numeric(value) and np.ndim(value) > 0)
TRUTH = Form("one `True` or `False`", lambda value: isinstance(value, bool | np.bool_))

# It raises NotYet, or returns a sentence on what the student has just shown.
Verifier = Callable[[Any], str]

_EXERCISES: dict[str, tuple[Verifier, str]] = {}


def exercise(
    name: str, hint: str, *, value: Form | None = None, returns: Form | None = None
) -> Callable[[Verifier], None]:
    """The answer is a `value`, or else a function. The verifier sees only values and results of the right form."""

    def register(verify: Verifier) -> None:
        def screened(answer: Any) -> str:
            if value:
                return verify(value.require(answer, "Your answer is"))
            expect(
                callable(answer),
                f"Your answer is {describe(answer)}. Give `check` the function itself: its name, with no brackets.",
            )
            return verify(partial(_call, answer, returns))

        _EXERCISES[name] = screened, hint

    return register


def _call(function: Callable[..., Any], returns: Form | None, *arguments: Any) -> Any:
    try:
        result = function(*arguments)
    except NotYet:
        raise
    except Exception as problem:  # A student's function may raise anything.
        frames = traceback.extract_tb(problem.__traceback__)[1:]
        if not frames and inspect.isfunction(function):
            raise NotYet(
                f"Your function takes `{inspect.signature(function)}`, but the check passes {len(arguments)} in all. "
                "Keep the parameters of the starting code."
            ) from None
        lines = [frame.line for frame in frames if frame.filename == frames[0].filename and frame.line]
        place = f" at `{lines[-1]}`" if lines else ""
        raise NotYet(f"Your function stopped{place} with {type(problem).__name__}: {problem}") from None
    expect(result is not Ellipsis, _DOTS)
    if returns is None:
        return result
    expect(result is not None or returns.fits(None), "Your function returned `None`. Is a `return` missing?")
    return returns.require(result, "What your function returned is")


def expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise NotYet(otherwise)


@dataclass(frozen=True, repr=False)
class Feedback:
    """It shows itself in a notebook, with the hint folded away."""

    passed: bool
    message: str
    hint: str = ""

    def __repr__(self) -> str:
        return f"Right. {self.message}" if self.passed else f"Not yet. {self.message}\nHint: {self.hint}"

    def _repr_html_(self) -> str:
        word, colour = ("✓ Right.", "#1a6fb5") if self.passed else ("Not yet.", "#c77c02")
        hint = f'<details><summary style="cursor:pointer">Hint</summary>{_html(self.hint)}</details>'
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="border-left:4px solid {colour};padding:4px 12px">'
            f'<b style="color:{colour}">{word}</b> {_html(self.message)}{"" if self.passed else hint}</div>'
        )


def _html(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def check(exercise: str, answer: Any) -> Feedback:
    """Whether a value or a function answers an exercise, such as "3.1". A wrong answer never raises."""
    if str(exercise) not in _EXERCISES:
        raise OpscopeError(
            f"There is no exercise {exercise!r}. A name is the lesson's number and the exercise's, as in '3.1'."
        )
    verify, hint = _EXERCISES[str(exercise)]
    try:
        expect(answer is not Ellipsis, _DOTS)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Feedback(True, verify(answer))
    except (NotYet, OpscopeError) as miss:
        return Feedback(False, str(miss), hint)
    except Exception as problem:  # A student's answer may be anything, and may raise anything.
        return Feedback(False, f"Trying your answer gave {type(problem).__name__}: {problem}", hint)
