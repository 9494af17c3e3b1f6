"""How far each op's output is from the same op's in a float64 pass of the whole model."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch import Tensor

from .forward_pass import ForwardPass
from .in_float64 import InFloat64, widened
from .ranges import MASK_LEVEL, ends_of
from .torch_call import TorchCall, tensors_in, with_tensors

# A prime, so that no channel of a model falls into one bucket.
_BUCKETS = 1021


class Places:
    """Names each call so that it can be found in another pass, even where one of them has a cast or a clamp more."""

    def __init__(self) -> None:
        self._counts = Counter[Hashable]()

    def of(self, call: TorchCall) -> Hashable:
        kind = call.module, call.name, *(x.shape for x in call.inputs[:2] if not x.is_nested)
        self._counts[kind] += 1
        return *kind, self._counts[kind]


def sketch_of(y: Tensor, holds_mask: bool) -> Tensor:
    """A few sums with random signs. Two tensors' sketches differ, in norm, by about as much as the tensors do.

    −∞ and a mask count as zeros, and NaN and +∞ spoil the sketch.
    """
    flat = y.reshape(-1).cpu() if y.is_mps else y.reshape(-1)
    sums = flat.new_zeros(_BUCKETS, dtype=torch.float64)
    generator, level = torch.Generator().manual_seed(0), MASK_LEVEL if holds_mask else -math.inf
    for part in flat.split(256 * _BUCKETS):
        rows = torch.nn.functional.pad(part.double(), (0, -len(part) % _BUCKETS)).reshape(-1, _BUCKETS)
        signs = torch.randint(2, (len(rows),), generator=generator).to(rows) * 2 - 1
        sums += signs @ (rows if ends_of(rows)[0] > level else rows.masked_fill(rows <= level, 0))
    return sums.cpu()


def drift_between(own: Tensor, exact: Tensor) -> float:
    """The root mean square of the difference, as a share of the exact values'."""
    if not exact.isfinite().all():
        return math.nan
    difference = float((own - exact).norm()) if own.isfinite().all() else math.inf
    return difference / size if (size := float(exact.norm())) else difference and math.inf


def float64_sketches(
    forward: ForwardPass, wanted: Mapping[Hashable, bool], narrow: Mapping[Hashable, list[Any]]
) -> dict[Hashable, Tensor]:
    """For the `wanted` places, each with whether it holds a mask. The calls in `narrow` keep their inputs' dtypes."""
    places, sketches = Places(), {}

    def handle(call: TorchCall) -> Any:
        if (place := places.of(call)) in narrow:
            dtypes = iter(narrow[place])
            returned = with_tensors(call.with_inputs(lambda x: x.to(next(dtypes))).run(), widened)
        else:
            with InFloat64():
                returned = call.run()
        if place in wanted:
            outputs = [y for _, y in tensors_in((returned, call.targets)) if y.is_floating_point()]
            sketches[place] = sketch_of(outputs[0], wanted[place])
        return returned

    forward.run("Running in float64", handle, lambda x: widened(x).clone())
    return sketches
