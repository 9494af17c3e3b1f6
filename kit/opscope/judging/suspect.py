"""An output under diagnosis, and the means by which hypotheses are tried on it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np

from .. import progress
from ..devices import NUMPY, Device, HostProgram, Plan
from ..errors import UnsupportedError
from ..finding import Finding
from ..ops import Call, Op
from ..ops.accuracy import finite_magnitudes, rms
from ..ops.op import as_tuple
from ..tensors import Array, Format, Tolerance, convert, widen
from . import fit, places
from .comparison import Cells, Comparison
from .nodes import Trace
from .noise import Noise, flat_cells
from .reference import Reference
from .reruns import MOST_SECONDS, Kernel, Reruns

ARRAYS_ULP = 4
_LUCK, _LUCK_OF_LIKELY = 1e-4, 1e-2
_SMALL = 1 << 21
_SAMPLE, _WITNESSES = 8192, 32
# Guesses may run the reference on this many elements in all, and so many times at the least and at the most.
_ELEMENTS_TO_EVALUATE, _EVALUATIONS = 1 << 26, (16, 800)

# The output under a hypothesis: whole, or as a function that gives some cells of it and so needs little memory.
Prediction = Array | float | Callable[[Cells], Array]


def arrays_tolerance(output: Format) -> Tolerance:
    """For two bare arrays. In a format of 8 bits or fewer, a few ULP would be much of the range."""
    return Tolerance(ulp=0 if not output.is_float else ARRAYS_ULP if output.bits > 8 else 0.5)


@dataclass(frozen=True, eq=False)
class Suspect:
    """An output, and what is known about it. `noise` is None for two bare arrays."""

    comparison: Comparison
    device: Device | None = None
    # Only its geometry is evidence: no hypothesis reads a source.
    plan: Plan | None = None
    # What repeated runs gave, where that differs.
    variants: tuple[Array, ...] = ()
    # What a run into an output of zeros gave, where that differs.
    from_zeros: Array | None = None
    # Runs a kernel that may be faulty on other inputs.
    kernel: Kernel | None = None
    # An expression's nodes, where it ran node by node.
    trace: Callable[[], Trace | None] = lambda: None
    # Whether a user's kernel outside Python made the output, so that it cannot run again.
    is_from_a_runner: bool = False

    @property
    def noise(self) -> Noise | None:
        return self.comparison.noise

    @property
    def is_default(self) -> bool:
        return self.comparison.is_default

    @property
    def reference(self) -> Reference | None:
        return self.noise.reference if self.noise else None

    @property
    def index(self) -> int:
        return self.noise.index if self.noise else 0

    @property
    def call(self) -> Call:
        assert self.reference
        return self.reference.call

    @property
    def format(self) -> Format:
        return self.comparison.format

    @property
    def shape(self) -> tuple[int, ...]:
        return self.comparison.output.shape

    @cached_property
    def inputs(self) -> list[Array]:
        return self.call.widened() if self.reference else []

    @cached_property
    def names(self) -> list[str]:
        return self.call.names if self.reference else []

    @cached_property
    def output(self) -> Array:
        return widen(self.comparison.output)

    @cached_property
    def exact(self) -> Array:
        """The reference's values."""
        return widen(self.comparison.reference)

    @cached_property
    def derived(self) -> Comparison:
        """The output under the default tolerance, whichever one the user chose."""
        if self.is_default:
            return self.comparison
        if (noise := self.noise) is None:
            return replace(self.comparison, tolerance=arrays_tolerance(self.format))
        return replace(self.comparison, tolerance=noise.tolerance_for(self.comparison.output), stored=None)

    @cached_property
    def limit(self) -> Array:
        """The default tolerance of each cell of a run."""
        kept = self.derived.flat.get("allowance")
        return self.derived.map(lambda cells: cells.allowed) if kept is None else kept.reshape(self.shape)

    def mark(self, test: Callable[[Cells], Array]) -> Array:
        """The cells that pass a test, which is made a chunk at a time."""
        return self.derived.map(test, bool)

    @property
    def beyond(self) -> Array:
        """Where the output is further from the reference than rounding can take it."""
        return self.derived.failing

    @cached_property
    def is_beyond(self) -> bool:
        return bool(self.derived.summary.failures)

    @cached_property
    def even_sample(self) -> Cells:
        """Cells from all over the output."""
        size = self.comparison.output.size
        drawn = np.random.default_rng(0).integers(size, size=2 * _SAMPLE) if size > 2 * _SAMPLE else np.arange(size)
        return self.derived.cells(np.sort(drawn))

    @cached_property
    def typical_size(self) -> float:
        """The reference's root mean square."""
        return rms(finite_magnitudes(self.even_sample.reference))

    @cached_property
    def sample(self) -> Cells:
        """The cells that hypotheses are tried on: from all over the output, and from those beyond the tolerance."""
        even = self.even_sample
        if not self.is_beyond or even.output.size == self.comparison.output.size or even.fails.mean() > 0.1:
            return even
        return self.derived.cells(np.union1d(even.positions[::2], places.some_of(self.beyond, _SAMPLE)))

    @cached_property
    def wrong(self) -> Array:
        """Which of the sample's cells need explaining: those beyond the tolerance, or else all that are misrounded."""
        return self.sample.fails if self.is_beyond else self.sample.excess != 0

    @cached_property
    def witnesses(self) -> Cells:
        """A few of those, all finite, to try a guess on first."""
        usable = self.wrong & np.isfinite(self.sample.output)
        # Where a few cells fail narrowly, those that nearly do are evidence too.
        if usable.sum() < 8 and self.sample.ratio.max(initial=0) < 2:
            usable |= self.sample.ratio > 0.6
        return self.derived.cells(self.sample.positions[places.some_of(usable, _WITNESSES)])

    @cached_property
    def reruns(self) -> Reruns:
        return Reruns(self.kernel, self.noise, self.inputs, self.sample)

    def at(self, predicted: Any, cells: Cells) -> Array:
        values = predicted(cells) if callable(predicted) else flat_cells(predicted, self.shape, cells.selection)
        return np.broadcast_to(values, cells.output.shape)

    @cached_property
    def _relative_limit(self) -> float:
        shares = self.sample.allowed / np.abs(self.sample.reference.astype(float))
        shares = shares[np.isfinite(shares)]
        return min(float(np.median(shares)), max(1e-4, 4 * self.format.unit_roundoff)) if shares.size else 0.0

    @cached_property
    def _typical_limit(self) -> float:
        return float(np.median(self.sample.allowed)) if self.noise and self.noise.spread else 0.0

    def slack(self, predicted: Array, cells: Cells) -> Array:
        """How far rounding moves cells that should be `predicted`."""
        if not self.format.is_float:
            return np.zeros(np.shape(predicted))
        growth = np.nan_to_num(np.abs(predicted) - np.abs(cells.reference), posinf=0, neginf=0).clip(0)
        # A value that belongs elsewhere brings the noise of its own place.
        borrowed = self._typical_limit * (np.abs(predicted - cells.reference) > 16 * self._typical_limit)
        return np.asarray(
            np.maximum(cells.allowed, borrowed) + self.format.spacing(predicted) + growth * self._relative_limit
        )

    def _is_near(self, predicted: Prediction, slack: Any, cells: Cells) -> Array:
        values = self.at(predicted, cells)
        near = self.slack(values, cells) if slack is None or not self.format.is_float else self.at(slack, cells)
        return fit.distance(cells, values) <= near

    def reproduces(self, predicted: Prediction, slack: Any = None) -> Array:
        """Where the output is the prediction, give or take `slack`, which defaults to rounding noise."""
        return self.mark(partial(self._is_near, predicted, slack))

    def _extent(self, test: Callable[[Cells], Array]) -> Array:
        """In a large output, a test that the whole sample passes is taken to hold for every finite cell."""
        return self.mark(test) if self.is_small or not test(self.sample).all() else np.isfinite(self.comparison.output)

    def guess(
        self, cause: str, predicted: Prediction | None, story: str, remedy: str, *, far_fetched: bool = True
    ) -> Iterator[Finding]:
        """The explanation that a bug gives `predicted`, if that passes the fit test.

        Hundreds of guesses are tried, and one would come close by luck. A `far_fetched` one must therefore
        come so close, on so many distinct values, that luck is out of the question.
        """
        if predicted is None or not self.wrong.any():
            return
        few = self.witnesses
        values = self.at(predicted, few)
        if np.count_nonzero(fit.distance(few, values) <= self.slack(values, few)) < 0.6 * values.size:
            return
        if fit.luck(few, values) > (_LUCK if far_fetched else 1 if self.is_beyond else _LUCK_OF_LIKELY):
            return
        values = self.at(predicted, self.sample)
        # An offset in the inputs widens the slack, so that far more would fit.
        has_offset = far_fetched and min(self.reruns.roughness.values(), default=1) < 0.25
        least = fit.LEAST_GAIN_WITH_OFFSET if has_offset else fit.LEAST_GAIN
        if (gain := fit.gain(self.sample, values, self.slack(values, self.sample), self.wrong)) >= least:
            yield Finding(cause, self._extent(partial(self._is_near, predicted, None)), story, remedy, gain=gain)

    def if_everywhere(self, cause: str, test: Callable[[Cells], Array], story: str, remedy: str) -> Iterator[Finding]:
        """For a fault of the whole output that predicts no one value, but leaves a mark on nearly every cell."""
        marked = test(self.sample)
        if self.wrong.any() and min(marked.mean(), marked[self.wrong].mean()) >= fit.NEARLY_ALL:
            yield Finding(cause, self._extent(test), story, remedy, gain=math.inf)

    def on_host(self, route: str) -> Array | None:
        """What one of the op's NumPy routes gives, widened; None where it has none such that applies."""
        assert self.reference
        found = next((one for one in self.reference.op.routes if (one.name, one.backend) == (route, "numpy")), None)
        if found is None:
            return None
        try:
            program = found.program(self.call, NUMPY)
        except UnsupportedError:
            return None
        assert isinstance(program, HostProgram)
        outputs = as_tuple(program.function(*(tensor.array for tensor in self.call.inputs)))
        return widen(convert(outputs[self.index], self.format))

    @cached_property
    def size(self) -> int:
        return max(1, self.comparison.output.size, *(x.size for x in (self.call.specs if self.reference else ())))

    @property
    def most_terms(self) -> float:
        """The length of the longest sum."""
        return float(np.max(self.noise.spread.terms)) if self.noise and self.noise.spread else 1

    @property
    def is_small(self) -> bool:
        """Whether the reference is cheap enough to compute for a hundred guesses."""
        return self.size <= _SMALL

    @cached_property
    def _evaluations(self) -> Iterator[int]:
        began, most = time.perf_counter(), int(np.clip(_ELEMENTS_TO_EVALUATE // self.size, *_EVALUATIONS))
        return takewhile(lambda _: time.perf_counter() < began + MOST_SECONDS, range(most))

    def evaluate(self, inputs: Sequence[Array], op: Op | None = None, watch: Any = None, **attrs: Any) -> Array | None:
        """The output from other inputs, attributes or another op; None where they do not fit, or past the budget."""
        assert self.reference
        if next(self._evaluations, None) is None:
            return None
        progress.report("Looking for the cause")
        try:
            if watch:
                return self.reference.unrounded([x.copy() for x in inputs], watch)[self.index]
            outputs = self.reference.apply((op or self.reference.op).reference, *inputs, op=op, **attrs)
            return np.asarray(outputs[self.index], float).reshape(self.shape)
        except Exception:  # A guess may be nonsense to the op, and a user's reference may raise anything.
            return None

    def with_input(self, position: int, values: Array) -> list[Array]:
        return [values if i == position else x for i, x in enumerate(self.inputs)]

    @property
    def threads(self) -> int | None:
        """The size of the first pass's workgroups, where that is known."""
        threads = self.plan.passes[0].threads if self.plan and self.plan.passes else None
        return math.prod(threads) if threads else None

    @cached_property
    def widths(self) -> list[int]:
        """The sizes in which this kernel may cut up its work, likeliest first."""
        shapes = [step.threads for step in self.plan.passes if step.threads] if self.plan else []
        own = [width for shape in shapes for width in (math.prod(shape), *shape, 4 * shape[0], 2 * shape[0])]
        return [width for width in dict.fromkeys([*own, 4, *(2**power for power in range(1, 11))]) if width > 1]


Fault = Callable[[Suspect], Iterable[Finding]]
