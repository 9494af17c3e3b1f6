"""Forms in which well-known libraries compute a built-in op, and which round larger values than its own formula has."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..ops import OPS
from ..ops.accuracy import finite_magnitudes
from .elementwise_excuses import Excuse
from .suspect import Suspect

_ROUNDINGS = 4


def _by_coordinates(suspect: Suspect) -> Any:
    x = suspect.inputs[0]
    axes = [axis for axis in range(x.ndim) if x.shape[axis] != suspect.shape[axis]]
    steepest = (x.shape[axis] * finite_magnitudes(np.diff(x, axis=axis)).max(initial=0) for axis in axes)
    return sum(steepest) * (suspect.call.attrs["mode"] != "nearest")


def _by_lost_digits(suspect: Suspect) -> Any:
    """That form loses many digits near 0. A kernel that keeps them there has another."""
    return 4.0 * (suspect.derived.summary.max_ulp > 16)


def _by_maximum(suspect: Suspect) -> Any:
    geometry = suspect.call.op.structure(suspect.call)
    return suspect.exact * geometry.restore(geometry.matrix(suspect.inputs[0]).max(-1, keepdims=True))


def _by_zero_point(suspect: Suspect) -> Any:
    return suspect.evaluate(suspect.with_input(0, np.zeros_like(suspect.inputs[0])))


def _by_rounded_sum(suspect: Suspect) -> Any:
    is_per_row = suspect.call.attrs["reduction"] == "none"
    return is_per_row * suspect.format.unit_roundoff / suspect.format.working.unit_roundoff / _ROUNDINGS


# Each with the size that its rounded values have in the output.
_FORMS: dict[str, tuple[str, Callable[[Suspect], Any]]] = {
    "dequantize_linear": ("x × scale − zero_point × scale", _by_zero_point),
    "erf": ("1 − p(x) exp(−x²)", _by_lost_digits),
    "resize": ("a coordinate less its whole part", _by_coordinates),
    "sigmoid": ("(1 + tanh(x / 2)) / 2", lambda _: 1.0),
    "softmax": ("exp2(c × x − c × max) or exp(x − logsumexp)", _by_maximum),
    "softmax_cross_entropy_loss": ("the logarithm of a rounded sum that is near 1", _by_rounded_sum),
}


def common_form_excuses(suspect: Suspect) -> Iterator[Excuse]:
    op = suspect.call.op
    if op.name not in _FORMS or OPS[op.name] is not op or not (suspect.kernel and suspect.format.is_float):
        return
    form, size_of = _FORMS[op.name]
    if (size := size_of(suspect)) is not None:
        most = _ROUNDINGS * suspect.format.working.unit_roundoff * np.nan_to_num(np.abs(size), posinf=0)
        story = f"libraries compute {form}, whose terms are larger than the result and round away its low digits"
        yield Excuse("cancellation", lambda cells: cells.error <= cells.allowed + suspect.at(most, cells), story, "")
