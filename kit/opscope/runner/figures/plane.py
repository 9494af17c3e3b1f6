"""A tensor of any rank laid out in two dimensions, shrunk so that its worst cells always show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...tensors import Array, Shape, View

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
    """`axes` are the tensor's axes along the rows and columns; a wrapped vector has only one.

    `depths` has, for each row and column, what the other axes add to its cell's flat position.
    """

    scores: Array
    depths: Array
    axes: tuple[int, ...]
    tensor_shape: Shape

    @classmethod
    def of(cls, scores: Array, axes: Sequence[int] = (), slices: Mapping[int, int] | None = None) -> "Plane":
        """Higher scores are worse. Other axes are cut at `slices`, or else give their worst cell."""
        shape, long = scores.shape, long_axes(scores.shape)
        if len(long) < 2 or not scores.size:
            width = (
                max(scores.size, 1)
                if scores.size <= _LONGEST_LINE
                else 2 ** math.ceil(math.log2(scores.size) / 2 + 0.2)
            )
            padded = np.pad(scores.reshape(-1), (0, -scores.size % width)).reshape(-1, width)
            return cls(padded, np.broadcast_to(0, padded.shape), tuple(long[:1]), shape)
        shown = tuple(axes) if len(set(axes)) == len(axes) == 2 and set(axes) <= set(long) else tuple(long[-2:])
        cuts = {
            axis: min(max(at, 0), shape[axis] - 1)
            for axis, at in (slices or {}).items()
            if axis in long and axis not in shown
        }
        hidden = [[0] if axis in shown else [cuts[axis]] if axis in cuts else range(n) for axis, n in enumerate(shape)]
        depths = np.ravel_multi_index(np.ix_(*hidden), shape).reshape(-1)
        box = tuple(slice(cuts[axis], cuts[axis] + 1) if axis in cuts else slice(None) for axis in range(len(shape)))
        scores = np.moveaxis(scores[box], shown, (0, 1)).reshape(shape[shown[0]], shape[shown[1]], -1)
        if depths.size == 1:
            return cls(scores[..., 0], np.broadcast_to(depths, scores.shape[:2]), shown, shape)
        worst = scores.argmax(-1)
        return cls(np.take_along_axis(scores, worst[..., None], -1)[..., 0], depths[worst], shown, shape)

    @property
    def wraps(self) -> bool:
        return len(self.axes) < 2 and len(self.scores) > 1

    def locate(self, flat: int) -> tuple[int, int]:
        """The row and column that stand for an element."""
        if len(self.axes) < 2:
            return divmod(flat, self.scores.shape[1])
        position = np.unravel_index(flat, self.tensor_shape)
        return int(position[self.axes[0]]), int(position[self.axes[1]])

    def corners(self, raster: Raster, slices: Mapping[int, int]) -> Array:
        """Each block's first element, in the chosen slices or else the first: a geometry that no error moves."""
        top, left, bottom, right = raster.window
        rows, columns = np.ogrid[top : bottom : raster.step[0], left : right : raster.step[1]]
        if len(self.axes) < 2:
            return np.minimum(rows * self.scores.shape[1] + columns, math.prod(self.tensor_shape) - 1)
        along: dict[int, Any] = {**slices, self.axes[0]: rows, self.axes[1]: columns}
        return np.asarray(
            np.ravel_multi_index(
                [along.get(a, 0) for a in range(len(self.tensor_shape))], self.tensor_shape, mode="clip"
            )
        )

    def raster(self, room: Sequence[int], window: Sequence[int] | None = None) -> Raster:
        """At most `room` rows and columns."""
        rows, columns = self.scores.shape
        top, left, bottom, right = window or (0, 0, rows, columns)
        top, left = max(0, min(top, rows - 1)), max(0, min(left, columns - 1))
        bottom, right = min(max(bottom, top + 1), rows), min(max(right, left + 1), columns)
        step = max(1, -(-(bottom - top) // room[0])), max(1, -(-(right - left) // room[1]))
        scores, down = _worst_rows(self.scores[top:bottom, left:right], step[0])
        across = _worst_rows(scores.T, step[1])[1].T
        column = across + np.arange(0, right - left, step[1], dtype=np.int32)
        row = np.take_along_axis(down, column, 1) + np.arange(top, bottom, step[0], dtype=np.int32)[:, None]
        return Raster(self._flat(row, column + left), (top, left, bottom, right), step)

    def _flat(self, row: Array, column: Array) -> Array:
        if len(self.axes) < 2:
            flat = row * self.scores.shape[1] + column
            return np.where(flat < math.prod(self.tensor_shape), flat, -1)
        down, across = View.contiguous(self.tensor_shape).take(self.axes).strides
        depths = self.depths[row, column] if any(self.depths.strides) else int(self.depths[0, 0])
        return np.asarray(row * down + column * across + depths)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def _worst_rows(scores: Array, step: int) -> tuple[Array, Array]:
    """For each block of `step` rows, the highest score in each column, and the first of those rows that has it."""
    if step > _FEW:
        blocks = [scores[start : start + step] for start in range(0, len(scores), step)]
        return np.array([block.max(0) for block in blocks]), np.array([block.argmax(0) for block in blocks], np.int32)
    worst = scores[::step].copy(order="K")
    winners = np.zeros_like(worst, np.uint8)
    for offset in range(1, min(step, len(scores))):
        rivals = scores[offset::step]
        kept = slice(len(rivals))
        np.maximum(winners[kept], (rivals > worst[kept]) * np.uint8(offset), out=winners[kept])
        np.maximum(worst[kept], rivals, out=worst[kept])
    return worst, winners
