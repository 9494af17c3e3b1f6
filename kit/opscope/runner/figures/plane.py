"""A tensor of any rank laid out in two dimensions, shrunk so that its worst cells always show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...tensors import Array, Shape

Window = tuple[int, int, int, int]  # Top, left, bottom and right.

_LONGEST_LINE = 32
# Up to this many rows in a block, it is quicker to loop over them than over the blocks.
_FEW = 64


@dataclass(frozen=True, eq=False)
class Raster:
    """For each block of `step` cells in `window`, the flat position of its worst cell; -1 is padding."""

    cells: Array
    window: Window
    step: tuple[int, int]

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """For matplotlib's `imshow`, of a raster of the whole plane."""
        (rows, columns), (down, across) = self.cells.shape, self.step
        return -0.5, columns * across - 0.5, rows * down - 0.5, -0.5


@dataclass(frozen=True, eq=False)
class Plane:
    """`axes` are the tensor's axes along the rows and columns; a wrapped vector has only one."""

    scores: Array
    cells: Array
    axes: tuple[int, ...]
    tensor_shape: Shape

    @classmethod
    def of(cls, scores: Array, axes: Sequence[int] = (), slices: Mapping[int, int] | None = None) -> "Plane":
        """Higher scores are worse. Other axes are cut at `slices`, or else give their worst cell."""
        shape, long = scores.shape, long_axes(scores.shape)
        cells: Array = np.arange(scores.size, dtype=np.int32).reshape(shape)
        if len(long) < 2 or not scores.size:
            width = (
                max(scores.size, 1)
                if scores.size <= _LONGEST_LINE
                else 2 ** math.ceil(math.log2(scores.size) / 2 + 0.2)
            )
            spare = (0, -scores.size % width)
            padded = np.pad(scores.reshape(-1), spare), np.pad(cells.reshape(-1), spare, constant_values=-1)
            return cls(padded[0].reshape(-1, width), padded[1].reshape(-1, width), tuple(long[:1]), shape)
        shown = tuple(axes) if len(set(axes)) == len(axes) == 2 and set(axes) <= set(long) else tuple(long[-2:])
        cuts = {
            axis: min(max(at, 0), shape[axis] - 1)
            for axis, at in (slices or {}).items()
            if axis in long and axis not in shown
        }
        box = tuple(slice(cuts[axis], cuts[axis] + 1) if axis in cuts else slice(None) for axis in range(len(shape)))
        scores, cells = (
            np.moveaxis(a[box], shown, (0, 1)).reshape(shape[shown[0]], shape[shown[1]], -1) for a in (scores, cells)
        )
        if scores.shape[-1] > 1:
            worst = scores.argmax(-1, keepdims=True)
            scores, cells = np.take_along_axis(scores, worst, -1), np.take_along_axis(cells, worst, -1)
        return cls(scores[..., 0], cells[..., 0], shown, shape)

    @property
    def wraps(self) -> bool:
        return len(self.axes) < 2 and len(self.cells) > 1

    def locate(self, flat: int) -> tuple[int, int]:
        """The row and column that stand for an element."""
        if len(self.axes) < 2:
            return divmod(flat, self.cells.shape[1])
        position = np.unravel_index(flat, self.tensor_shape)
        return int(position[self.axes[0]]), int(position[self.axes[1]])

    def corners(self, raster: Raster, slices: Mapping[int, int]) -> Array:
        """Each block's first element, in the chosen slices or else the first: a geometry that no error moves."""
        top, left, bottom, right = raster.window
        rows, columns = np.ogrid[top : bottom : raster.step[0], left : right : raster.step[1]]
        if len(self.axes) < 2:
            return np.minimum(rows * self.cells.shape[1] + columns, math.prod(self.tensor_shape) - 1)
        along: dict[int, Any] = {**slices, self.axes[0]: rows, self.axes[1]: columns}
        return np.asarray(
            np.ravel_multi_index(
                [along.get(a, 0) for a in range(len(self.tensor_shape))], self.tensor_shape, mode="clip"
            )
        )

    def raster(self, room: Sequence[int], window: Sequence[int] | None = None) -> Raster:
        """At most `room` rows and columns."""
        rows, columns = self.cells.shape
        top, left, bottom, right = window or (0, 0, rows, columns)
        top, left = max(0, min(top, rows - 1)), max(0, min(left, columns - 1))
        bottom, right = min(max(bottom, top + 1), rows), min(max(right, left + 1), columns)
        scores, cells = self.scores[top:bottom, left:right], self.cells[top:bottom, left:right]
        step = max(1, -(-(bottom - top) // room[0])), max(1, -(-(right - left) // room[1]))
        scores, cells = _worst_rows(scores, cells, step[0])
        scores, cells = _worst_rows(scores.T, cells.T, step[1])
        return Raster(np.ascontiguousarray(cells.T), (top, left, bottom, right), step)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def _worst_rows(scores: Array, cells: Array, step: int) -> tuple[Array, Array]:
    if step == 1:
        return scores, cells
    if step <= _FEW:
        worst, winners = scores[::step].copy(order="K"), cells[::step].copy(order="K")
        for offset in range(1, min(step, len(scores))):
            rivals = scores[offset::step]
            kept = slice(len(rivals))
            gaps = cells[offset::step] - winners[kept]
            gaps *= rivals > worst[kept]
            winners[kept] += gaps
            np.maximum(worst[kept], rivals, out=worst[kept])
        return worst, winners
    starts = range(0, len(scores), step)
    rows = np.array([start + scores[start : start + step].argmax(0) for start in starts])
    return np.take_along_axis(scores, rows, 0), np.take_along_axis(cells, rows, 0)
