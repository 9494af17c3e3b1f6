"""Where values leave their dtype's range, and how to tell that from a mask."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .torch_call import TorchCall, storage_of

# A mask lies at float16's lowest value or under it, give or take the scores that were added to it.
MASK_LEVEL = -0.99 * 65504


class _Origin(Enum):
    # Made of no weight or activation, as positions and masks are.
    CONSTANT = 1
    MASKED_DATA = 2
    DATA = 3


def ends_of(x: Tensor) -> tuple[float, float]:
    """The least and the greatest value, or NaN."""
    low, high = torch.aminmax(x.float() if x.element_size() < 2 else x) if x.numel() else (0, 0)
    return float(low), float(high)


def peak_of(values: Tensor, holds_mask: bool) -> float:
    """The largest finite magnitude, apart from a mask."""
    floor, (low, high) = MASK_LEVEL if holds_mask else -math.inf, ends_of(values)
    if not floor < low <= high < math.inf:
        low, high = ends_of(values.where(values.isfinite() & (values > floor), 0))
    return max(-low, high)


def _has_two_values(x: Tensor) -> bool:
    return (
        all(len(part.unique()) <= 2 for part in (x[(0,) * (x.ndim - 1)].flatten()[:64], x)) if x.numel() > 1 else True
    )


class Masks:
    """Follows which tensors hold a mask, so that its −∞ is not taken for an overflow."""

    def __init__(self) -> None:
        self._origins = WeakKeyDictionary[Any, _Origin]()

    def _origin(self, x: Tensor) -> _Origin:
        if (own := storage_of(x)) not in self._origins:
            is_constant = not isinstance(x, torch.nn.Parameter) and _has_two_values(
                x.float() if x.element_size() < 2 else x
            )
            self._origins[own] = _Origin.CONSTANT if is_constant else _Origin.DATA
        return self._origins[own]

    def follow(self, call: TorchCall, inputs: Sequence[Tensor], outputs: Sequence[Tensor], is_random: bool) -> bool:
        """Whether the lowest values of the outputs are a mask. `inputs` are the call's, as they were before it."""
        floats = [(self._origin(x), old) for x, old in zip(call.inputs, inputs, strict=True) if x.is_floating_point()]
        is_constant = not is_random and all(origin is _Origin.CONSTANT for origin, _ in floats)
        is_masked = not (lowest := min(ends_of(y)[0] for y in outputs)) > MASK_LEVEL and (
            any(ends_of(x)[0] <= MASK_LEVEL for origin, x in floats if origin is not _Origin.DATA)
            or any(math.isclose(lowest, number, rel_tol=0.01) for number in _numbers(call))
        )
        for y in outputs:
            self._origins[storage_of(y)] = (
                _Origin.CONSTANT if is_constant else _Origin.MASKED_DATA if is_masked else _Origin.DATA
            )
        return is_constant or is_masked


def _numbers(call: TorchCall) -> list[float]:
    return [float(one) for one in (*call.args, *call.kwargs.values()) if isinstance(one, float | int)]


def spoilt_cells(call: TorchCall, inputs: Sequence[Tensor], output: Tensor, holds_mask: bool) -> Tensor | None:
    """The cells that are NaN or infinite although no input was, apart from masks. None if there are none."""
    low, high = ends_of(output)
    if high < math.inf and (holds_mask or low > -math.inf):
        return None
    ends = [ends_of(x) for x in inputs if x.is_floating_point()] + [(one, one) for one in _numbers(call)]
    if not ends or any(not high < math.inf for _, high in ends):
        return None
    values = output.float()
    # Beside a mask, only NaN is news: its −∞ may well change sign.
    has_infinite_mask = any(low == -math.inf for low, _ in ends)
    cells = values.isnan() if has_infinite_mask else ~(values < math.inf) if holds_mask else ~values.isfinite()
    is_mask = holds_mask and not values.isnan().any() and _has_two_values(values)
    return cells if cells.any() and not is_mask else None
