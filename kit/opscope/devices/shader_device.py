"""What wgpu's adapters and the browser's GPU share: how a Plan is run, and driver quirks."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..caching import cached_property
from ..tensors import Array
from .device import Device, Tensor
from .plan import Binding, Buffer, Pass, Plan

_STEPS = 200_000
# The trial stays under the lowest known cap on loops.
_TRIAL_SECONDS, _MOST_TRIAL_STEPS = 0.005, 60_000
_STORAGE_TYPES = {True: "storage", False: "read-only-storage"}

Slots = tuple[tuple[int, int, str], ...]
# From a source, an entry point, override constants and slots, to the device's own kind of pipeline.
Compiler = Callable[[str, str, tuple[tuple[str, float], ...], Slots], Any]
Spans = tuple[tuple[float, float], ...]
# The seconds on the wall, and each pass's start and end by the device's clock, where it has one.
RunTime = tuple[float, Spans | None]


class LoadedPlan:
    """A Plan's buffers and pipelines on a device, to be run once or timed many times.

    Each kind adds `upload`, `compile`, `wait`, `run`, `download` and `close`. They are apart so that each can be timed.
    """

    def __init__(self, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._take(plan, inputs, outputs)

    def _take(self, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._plan, self._tensors = plan, {"input": [*inputs, *map(Tensor.of, plan.more_inputs)], "output": outputs}

    def _host_bytes(self, buffer: Buffer) -> Array:
        storage = self._tensors[buffer.role][buffer.index].storage
        return storage.view(np.uint8)[buffer.start : buffer.start + buffer.size]

    def _pieces(self, most_bytes: int, *roles: str) -> Iterator[tuple[Buffer, int, Array]]:
        """The host's bytes in these roles, each piece with its buffer and its start there."""
        for buffer in self._plan.buffers:
            for start in range(0, buffer.size if buffer.role in roles else 0, most_bytes):
                yield buffer, start, self._host_bytes(buffer)[start : start + most_bytes]


def allocation(size: int) -> int:
    """Bindings cannot be empty, and the widest load is a vector of 16 bytes."""
    return max(16, size + -size % 16)


def in_whole_words(piece: Array) -> Array:
    return np.pad(piece, (0, -piece.size % 4)) if piece.size % 4 else piece


def uniform_words(step: Pass) -> list[int]:
    return [int(value) & 0xFFFFFFFF for value in step.uniforms.values()]


def slots_of(step: Pass) -> Slots:
    """The group, number and type of each binding, and last those of the uniforms."""
    slots = [
        (*(binding.slot or (0, place)), "uniform" if binding.uniform else _STORAGE_TYPES[binding.writable])
        for place, binding in enumerate(step.bindings)
    ]
    return (
        (*slots, (0, sum(not binding.slot for binding in step.bindings), "uniform")) if step.uniforms else tuple(slots)
    )


def spans_of(stamps: Any, tick: float) -> Spans | None:
    """None where the stamps say nothing: some drivers leave them at zero, and browsers coarsen their clocks."""
    pairs = np.reshape(stamps, (-1, 2))
    is_sound = pairs.size and pairs[-1, 1] > pairs[0, 0] and (pairs[:, 1] >= pairs[:, 0]).all()
    return tuple(map(tuple, ((pairs - pairs[0, 0]) * tick).tolist())) if is_sound else None


class ShaderDevice(Device):
    backend = "wgpu"

    @property
    def flushes_subnormals(self) -> bool:
        return self._quirks[0]

    @property
    def loop_cap(self) -> int | None:
        return self._quirks[1]

    @property
    def rounds_division(self) -> bool:
        return self._quirks[2]

    @property
    def fuses_multiply_add(self) -> bool:
        return self._quirks[3]

    @cached_property
    def subgroup_size(self) -> int:
        if "subgroup" not in self.features:
            return super().subgroup_size
        seen = np.zeros(1, np.uint32)
        source = Path(__file__).with_name("subgroup_size.wgsl").read_text(encoding="utf-8")
        probe = Pass("probe", source, (Binding(Buffer("output", 0, 4), True),), {}, (1, 1, 1), frozenset({"subgroup"}))
        self.execute(Plan((probe,)), [], [Tensor.of(seen)])
        return int(seen[0])

    @cached_property
    def step_seconds(self) -> tuple[float, float]:
        source = Path(__file__).with_name("step_trial.wgsl").read_text(encoding="utf-8")

        def seconds(steps: int, workgroups: int) -> float:
            cells, uniforms = Binding(Buffer("scratch", 0, 4 << 20), True), {"steps": steps, "stride": 4160}
            seen, began = Tensor.of(np.zeros(1, np.uint32)), time.perf_counter()
            # To read a buffer back is to wait for the pass.
            step = Pass("trial", source, (cells, Binding(Buffer("output", 0, 4), True)), uniforms, (workgroups, 1, 1))
            self.execute(Plan((step,)), [], [seen])
            return time.perf_counter() - began

        def per_step(steps: int, workgroups: int) -> float:
            """It grows the trial until that outlasts the cost of any run."""
            idle = min(seconds(0, workgroups) for _ in range(2))
            while (busy := seconds(steps, workgroups)) < idle + _TRIAL_SECONDS and 4 * steps <= _MOST_TRIAL_STEPS:
                steps *= 4
            return max(min(busy, seconds(steps, workgroups)) - idle, busy / 10) / steps

        return per_step(_MOST_TRIAL_STEPS // 4, 1), per_step(14, 1024) / (1024 * 64)

    @cached_property
    def _quirks(self) -> tuple[bool, int | None, bool, bool]:
        seen = np.zeros(4, np.uint32)
        source = Path(__file__).with_name("driver_quirks.wgsl").read_text(encoding="utf-8")
        uniforms = {"subnormal": 1000, "also_subnormal": 2000, "steps": _STEPS}
        # 1 + 2⁻²³, and its square without the last term, 2⁻⁴⁶.
        uniforms |= {"near_one": 0x3F800001, "its_square": 0x3F800002}
        probe = Pass("probe", source, (Binding(Buffer("output", 0, seen.nbytes), True),), uniforms, (1, 1, 1))
        self.execute(Plan((probe,)), [], [Tensor.of(seen)])
        return bool(seen[0] == 0), int(seen[1]) if seen[1] < _STEPS else None, bool(seen[2] == 0), bool(seen[3])
