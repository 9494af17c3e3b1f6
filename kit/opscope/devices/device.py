"""What every device offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from ..errors import UnsupportedError
from ..tensors import Array, Format, View, format_of, storage_of
from .costs import Costs
from .plan import Pass, Plan, Program


@dataclass(frozen=True, eq=False)
class Tensor:
    """A flat storage and a view of it. Unlike an array, it remembers an offset into the storage."""

    storage: Array
    view: View

    @classmethod
    def of(cls, array: Array) -> "Tensor":
        return cls(storage_of(array), View.of(array))

    @cached_property
    def array(self) -> Array:
        return self.view.over(self.storage)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.storage, self.view)

    @property
    def format(self) -> Format:
        return format_of(self.storage)


class Device(ABC):
    name: str
    description: str
    backend: str
    is_cpu = True
    # Whether it runs outside this process and keeps a plan's time limit, so that a user's shader needs no worker.
    is_apart = False
    # Whether all of its plans run in the worker process, since losing the device would abort this one.
    may_be_lost = False
    features: frozenset[str] = frozenset()
    # The adapter's own, by wgpu's names, such as "max-buffer-size".
    limits: Mapping[str, int] = MappingProxyType({})
    # WebGPU's default limits, which every adapter meets.
    max_binding_bytes = 128 << 20
    max_bindings = 8
    # Its cost model, once it has been read or measured.
    costs: Costs | None = None

    @abstractmethod
    def execute(self, program: Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        """Runs the program into the outputs' storage. Returns how many it made: a function may leave out the last."""

    @property
    @abstractmethod
    def flushes_subnormals(self) -> bool | None:
        """Whether float32 arithmetic takes subnormals as zero; None where that is not known."""

    @property
    def loop_cap(self) -> int | None:
        """The iterations after which a thread's loops silently end, where the driver does that."""
        return None

    @property
    def rounds_division(self) -> bool:
        """Whether a shader's `/` gave the nearest float32 in a trial. WGSL allows it 2.5 ULP."""
        return False

    @property
    def fuses_multiply_add(self) -> bool:
        """Whether a shader's `fma` rounded only once in a trial. WGSL allows it to round twice."""
        return False

    @property
    def subgroup_size(self) -> int:
        """How many threads run in step. Without subgroups, it is the usual number for the kind of device."""
        return 8 if self.is_cpu else 32

    @property
    def step_seconds(self) -> tuple[float, float]:
        """What one step of a shader takes when it follows another, and when many threads share the work."""
        return 0.0, 0.0

    def check_fits(self, plan: Plan) -> None:
        for step in plan.passes:
            if missing := step.features - self.features:
                raise UnsupportedError(f"needs the feature {' and '.join(sorted(missing))}, which the adapter lacks")
            if any(binding.buffer.size > self.max_binding_bytes for binding in step.bindings):
                raise UnsupportedError(f"needs each tensor to fit one binding of {self.max_binding_bytes:,} bytes")
            # opscope's own routes keep to the default limit; a user's shader may go up to the adapter's.
            if len(step.bindings) > self.max_bindings and not plan.harness:
                raise UnsupportedError(f"needs {len(step.bindings)} bindings, and a shader has {self.max_bindings}")

    def check_source(self, step: Pass) -> None:  # noqa: B027  Only a device with a compiler can object.
        """Raises the compiler's error, if the pass's source has one."""

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.description}>"


# Repeated, this is a NaN with an unusual payload in every float format of 16 bits or more.
POISON = 0xFFF5_FFF5_FFF5_FFF5


def poisoned(size: int, target: Format) -> Array:
    return target.from_bits(np.full(size, POISON % 256**target.size, f"u{target.size}"))


def unwritten_cells(output: Array) -> Array:
    """Formats of one byte have no pattern to spare, so there it finds nothing."""
    target = format_of(output)
    return (target.to_bits(output) == POISON % 256**target.size) & (target.size > 1)
