"""A kernel and its reference run again on other inputs.

Rounding errors are drawn anew when the inputs move a little, and a bug's errors stay much as they were.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType

import numpy as np

from .. import progress
from ..ops.accuracy import finite_magnitudes
from ..tensors import Array, Tolerance, widen
from .comparison import Cells, Comparison
from .noise import Noise
from .sensitivity import uniform

# From widened inputs: those inputs as the kernel's dtypes and layouts hold them, and its output.
Kernel = Callable[[Sequence[Array]], tuple[list[Array], Array]]

MOST_RUNS, MOST_SECONDS = 200, 20.0
_MOVED_RUNS, _MOVE = 8, 0.04
_AGREEMENT = 0.4
_ROUGHNESS_CELLS = 4096


@dataclass(frozen=True)
class Rerun:
    output: Array
    reference: Array

    def relative_error(self, cells: Array | EllipsisType = ...) -> float:
        errors = np.subtract(widen(self.output), self.reference, dtype=float)[cells]
        return float(np.linalg.norm(np.ravel(errors)) / np.linalg.norm(np.ravel(self.reference[cells])))


def _roughness(x: Array, inputs: Sequence[Array]) -> float:
    """1 for ordinary values, and less for those that are close to their neighbours, or to another input's."""
    corner = tuple(slice(round(_ROUGHNESS_CELLS ** (1 / x.ndim)) + 1) for _ in x.shape)
    start = np.asarray(x[corner])
    steps = [np.diff(start, axis=axis) for axis in range(x.ndim)]
    gaps = map(finite_magnitudes, steps + [start - other[corner] for other in inputs if other.shape == x.shape])
    least = min((float(np.mean(gap)) for gap in gaps if gap.any()), default=np.inf)
    size = float(finite_magnitudes(start).mean()) if least < np.inf else 0.0
    return 4 * least / size if 4 * least < size else 1.0


class Reruns:
    """For one output, whose `noise` is None for two bare arrays. `sample` has the cells that are followed."""

    def __init__(self, kernel: Kernel | None, noise: Noise | None, inputs: Sequence[Array], sample: Cells) -> None:
        self._kernel, self._noise, self._inputs, self._sample = kernel, noise, inputs, sample
        self._runs, self._seconds = 0, 0.0
        self._moved: list[Cells] = []

    def on(self, inputs: Sequence[Array]) -> Rerun | None:
        """None where the kernel cannot or may not be run, or where either refuses these inputs."""
        noise, began = self._noise, time.perf_counter()
        if not self._kernel or not noise or self._runs >= MOST_RUNS or self._seconds > MOST_SECONDS:
            return None
        progress.report("Running the kernel on other inputs")
        try:
            held, output = self._kernel(inputs)
            return Rerun(output, noise.reference.evaluate(held)[noise.index])
        except Exception:  # A user's functions may raise anything.
            return None
        finally:
            self._runs, self._seconds = self._runs + 1, self._seconds + time.perf_counter() - began

    @cached_property
    def movable(self) -> list[int]:
        if self._noise and self._noise.reference.op.stepwise:
            return self._noise.reference.sensitivity.movable
        return [i for i, x in enumerate(self._inputs) if x.dtype.kind == "f" and x.size]

    @cached_property
    def roughness(self) -> dict[int, float]:
        """Where neighbours differ by little beside their size, that little is the data, and must survive the move."""
        return {i: _roughness(self._inputs[i], self._inputs) for i in self.movable}

    def moved(self, count: int) -> Iterator[Cells]:
        """The sample's cells, for inputs that have shrunk by a few percent: all alike, and each value by itself."""
        for run in range(count if self.movable else 0):
            if run == len(self._moved):
                common = 1 - _MOVE * (0.5 + (run + 1) * 0.618 % 1)
                inputs = [
                    x * (common + _MOVE / 2 * self.roughness[i] * uniform(x.shape, 1000 + 31 * run + i))
                    if i in self.movable
                    else x
                    for i, x in enumerate(self._inputs)
                ]
                if (rerun := self.on(inputs)) is None:
                    return
                self._moved.append(self._cells_of(rerun))
            yield self._moved[run]

    def _cells_of(self, rerun: Rerun) -> Cells:
        output, reference = (y.reshape(-1)[self._sample.selection] for y in (rerun.output, rerun.reference))
        return Comparison(output, reference, Tolerance()).cells(slice(None))

    def weighted(self, errors: Array) -> Array:
        """As shares of each cell's tolerance, where no cell counts for much more than a typical one."""
        allowed = self._sample.allowed
        return np.nan_to_num(errors / (np.maximum(allowed, np.median(allowed) / 16) + 1e-300), posinf=0, neginf=0).clip(
            -1e9, 1e9
        )

    def persists(self, runs: int = _MOVED_RUNS) -> bool | None:
        """Whether the errors keep their signs in each of that many runs; None where nothing can be rerun."""
        first, agreed = self.weighted(self._sample.excess), None
        for cells in self.moved(runs):
            products = first * self.weighted(cells.excess)
            # Where few cells are misrounded, a run may have none in common with the first.
            if products.sum() < _AGREEMENT * np.abs(products).sum():
                return False
            agreed = agreed or bool(products.any())
        return agreed

    def nudged(self, size: float) -> list[Array]:
        """The inputs, each value moved by up to that relative size."""
        return [x * (1 + size * uniform(x.shape, i)) if i in self.movable else x for i, x in enumerate(self._inputs)]

    def stays_under(self, size: float) -> bool:
        """Whether the errors are much the same when each input value moves by that relative size."""
        if (rerun := self.on(self.nudged(size))) is None:
            return False
        first, second = (self.weighted(cells.signed) for cells in (self._sample, self._cells_of(rerun)))
        return bool(np.linalg.norm(second - first) < np.linalg.norm(first) / 2)

    def keeps_size(self) -> bool:
        """Whether the errors also keep their size, which the bias of a long sum does not."""
        first = self.weighted(self._sample.signed)
        slopes = [first @ self.weighted(cells.signed) / (first @ first) for cells in self.moved(_MOVED_RUNS)]
        return bool(np.std(slopes) < 1.5 * _MOVE * np.mean(slopes))
