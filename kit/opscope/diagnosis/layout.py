"""The right values in the wrong places."""

from collections.abc import Iterator

import numpy as np

from ..formats import Array, widen
from ..ops import Explanation, Suspect


def _rearrangements(values: Array) -> Iterator[tuple[str, Array]]:
    if values.ndim > 1:
        yield "transposed", values.T.reshape(values.shape)
        yield "transposed", values.reshape(values.shape[::-1]).T
    if values.ndim > 2:
        yield "transposed in its last two axes", values.swapaxes(-1, -2).reshape(values.shape)
    yield "reversed", np.flip(values)


def _predictions(suspect: Suspect) -> Iterator[tuple[str, Array]]:
    truth = suspect.truth
    for i, tensor in enumerate(suspect.call.inputs if truth else ()):
        assert truth
        misread = [(f"input {i} is read {how}", x) for how, x in _rearrangements(suspect.inputs[i])]
        if not tensor.view.is_contiguous and tensor.storage.size >= tensor.view.size:
            flat = widen(tensor.storage[: tensor.view.size]).reshape(tensor.view.shape)
            misread.insert(0, (f"the strides of input {i} are ignored", flat))
        for story, x in misread if tensor.format.is_float or len(suspect.inputs) == 1 else ():
            yield story, truth.evaluate([*suspect.inputs[:i], x, *suspect.inputs[i + 1 :]], note=False)[suspect.index]
    for how, values in _rearrangements(suspect.reference):
        yield f"the output is {how}", values
    for shift in (1, -1):
        yield f"each output is one place too {'late' if shift > 0 else 'early'}", np.roll(suspect.reference, shift)


def explain(suspect: Suspect) -> Iterator[Explanation]:
    if suspect.beyond.sum() < 2:
        return
    for story, predicted in _predictions(suspect):
        remedy = "Check the index arithmetic against the shapes and strides."
        yield Explanation("wrong_layout", suspect.reproduces(predicted), story, remedy, systematic=True)
