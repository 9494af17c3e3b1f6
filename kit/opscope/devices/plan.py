"""What a device executes, as plain data: a Plan of shader passes, or a Python function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..tensors import Array


@dataclass(frozen=True)
class Origin:
    """Where a line of a preprocessed source came from.

    Each of `expansions` is (start, end) in the expanded line and then (start, end) in `text`.
    """

    file: str
    line: int
    text: str
    expansions: tuple[tuple[int, int, int, int], ...] = ()

    def column(self, expanded: int) -> int:
        """The column of `text` for one of the expanded line, both counted from 0."""
        shift = 0
        for start, end, own_start, own_end in self.expansions:
            if start <= expanded < end:
                return own_start
            if expanded >= end:
                shift = own_end - end
        return expanded + shift


@dataclass(frozen=True)
class Staging:
    """One buffer: `head`, then a tensor if it has one, and padding up to `size`.

    The tensor starts as the `input`, or as `initial`, or else poisoned, and ends as the `output`.
    `stored` is the dtype of its elements in the buffer. A buffer without a tensor has that of `head` in `scratch`.
    """

    name: str
    size: int
    head: bytes = b""
    input: int | None = None
    output: int | None = None
    stored: str = ""
    initial: float | None = None
    scratch: str = ""


@dataclass(frozen=True)
class Harness:
    """With `stagings`, a buffer's index is its place among them; without, it is a tensor's as in any plan."""

    timeout: float
    stagings: tuple[Staging, ...] = ()
    strided: bool = False
    notes: tuple[str, ...] = ()
    # What a reader must know before any finding.
    preface: str = ""


MAX_WORKGROUPS = 65_535
_OWN_PLAN_SECONDS = 600.0


@dataclass(frozen=True)
class Buffer:
    """`size` bytes from `start` of an input's or output's storage, or scratch memory."""

    role: Literal["input", "output", "scratch"]
    index: int
    size: int
    start: int = 0


@dataclass(frozen=True)
class Binding:
    """`slot` is (group, binding), and binds the exact size. Without one, a binding takes its place in group 0."""

    buffer: Buffer
    writable: bool
    slot: tuple[int, int] | None = None
    uniform: bool = False


@dataclass(frozen=True)
class Effort:
    """For the cost model: a workgroup has `threads`, at most `busy` of them have work, and each does `counts`."""

    threads: int
    busy: int
    counts: Mapping[str, float]


@dataclass(frozen=True)
class Pass:
    """One dispatch. Any uniforms are 32-bit words, bound after the storage bindings.

    `threads` is a workgroup's size, where it is known. `origins` has an entry for each line of a preprocessed source.
    """

    label: str
    source: str
    bindings: tuple[Binding, ...]
    uniforms: Mapping[str, int]
    workgroups: tuple[int, int, int]
    features: frozenset[str] = frozenset()
    entry: str = "main"
    constants: Mapping[str, float] = field(default_factory=dict)
    threads: tuple[int, int, int] | None = None
    origins: tuple[Origin, ...] = ()
    # About how many terms its busiest thread takes in a row, and all its threads together.
    steps: int = 1
    work: int = 0
    effort: Effort | None = None


@dataclass(frozen=True)
class Ownership:
    """Which workgroup writes which output: seen in `shape`, the output is cut into `tile`s."""

    shape: tuple[int, ...]
    tile: tuple[int, ...]

    def workgroup(self, flat: Array) -> Array:
        position = np.unravel_index(flat, self.shape)
        tiles = [-(-size // step) for size, step in zip(self.shape, self.tile, strict=True)]
        return np.asarray(np.ravel_multi_index([p // t for p, t in zip(position, self.tile, strict=True)], tiles))


@dataclass(frozen=True)
class Plan:
    """`depth` is the most additions that one term passes through, where the route sums.

    A plan with a `harness` has a user's code in it, and runs in a process of its own. `more_inputs` are flat
    arrays that the passes bind as inputs after the call's own.
    """

    passes: tuple[Pass, ...]
    depth: int | None = None
    ownership: Ownership | None = None
    harness: Harness | None = None
    more_inputs: tuple[Array, ...] = field(default=(), compare=False)
    # Whether it takes so long that each pass is submitted by itself.
    is_long: bool = False

    @property
    def label(self) -> str:
        return self.passes[0].label if self.passes else ""

    @property
    def is_short_anywhere(self) -> bool:
        """Whether it has so few steps, in a row and in all, that no device takes long for them."""
        steps, work = sum(one.steps for one in self.passes), sum(one.work for one in self.passes)
        return steps <= 1 << 16 and work <= 1 << 27

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(binding.buffer for step in self.passes for binding in step.bindings))

    def size(self, role: str | None = None) -> int:
        """The bytes of its buffers, or of those in one role."""
        return sum(buffer.size for buffer in self.buffers if role in (None, buffer.role))

    @property
    def written_stagings(self) -> list[Staging]:
        """The buffers that a user's shader may write."""
        written = {binding.buffer.index for step in self.passes for binding in step.bindings if binding.writable}
        return [one for i, one in enumerate(self.harness.stagings if self.harness else ()) if i in written]

    @property
    def timeout(self) -> float:
        """The seconds that it may take, where it can be stopped. A user's shader brings its own limit."""
        return self.harness.timeout if self.harness else _OWN_PLAN_SECONDS


@dataclass(frozen=True)
class HostProgram:
    """A Python function from the inputs to the output, or to a tuple of outputs.

    `upload` turns each input into what the function takes, and is no part of its time.
    """

    function: Callable[..., Any]
    depth: int | None = None
    upload: Callable[[Array], Any] = lambda array: array


Program = Plan | HostProgram


def grid(workgroups: int) -> tuple[int, int, int]:
    """Folds a count into two dimensions. It may overshoot, so shaders check their index."""
    rows = max(1, -(-workgroups // MAX_WORKGROUPS))
    return -(-workgroups // rows), rows, 1
