"""What a device can do at best, and the least that a case asks of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import matmul, setitem
from pathlib import Path
from typing import Any

import numpy as np

from ...devices import Binding, Buffer, Device, HostDevice, HostProgram, Pass, Plan, Tensor
from ...devices.timed_runs import TimedJob
from ...ops import Call
from ...progress import as_stage
from .timing import time_jobs

_SECONDS = 0.1
# Each of the copy's two buffers. Together they are larger than most caches.
_COPY_BYTES = 64 << 20
_THREADS = 256
_STEPS, _OPERATIONS_A_STEP = 64, 2 * 96
_MATRIX = 768


@dataclass(frozen=True)
class Ceiling:
    bytes_per_second: float
    operations_per_second: float


@dataclass(frozen=True)
class Work:
    """Every input read once and every output written once. Operations are nominal: an `exp` counts as one."""

    bytes: int
    operations: int

    @classmethod
    def of(cls, call: Call) -> "Work":
        op = call.op
        made = sum(y.size for y in call.outputs)
        reads = [min(x.view.size, x.storage.size) for x in call.inputs]
        if op.family == "move":  # A slice or a gather reads only what it keeps.
            reads = [min(count, made) for count in reads]
        moved = sum(count * x.format.size for count, x in zip(reads, call.inputs, strict=True))
        moved += sum(y.size * y.format.size for y in call.outputs)
        terms = 1 if op.terms.shares_sums or op.family == "scan" else call.term_count
        each = 0 if op.family == "move" else 2 if op.family in ("contract", "window") and terms > 1 else 1
        return cls(moved, each * terms * call.outputs[0].size)

    def least_seconds(self, ceiling: Ceiling) -> dict[str, float]:
        """By each of the two limits."""
        return {
            "memory": self.bytes / ceiling.bytes_per_second,
            "arithmetic": self.operations / ceiling.operations_per_second,
        }


@cache
def ceiling_of(device: Device) -> Ceiling:
    """From the best runs of a copy and of float32 multiply-adds, once in a process."""
    with as_stage("Measuring the device's ceiling", 0):
        x, y = (Tensor.of(np.ones(_COPY_BYTES // 4, np.float32)) for _ in range(2))
        if device.backend == "wgpu":
            return Ceiling(2 * _COPY_BYTES / _best(device, _copies(x, y, device)), _multiply_adds(device))
        assert isinstance(device, HostDevice)
        source, target, square = map(device.upload, (x.storage, y.storage, np.ones((_MATRIX, _MATRIX), np.float32)))
        copy, product = _waited_for(device, setitem, target, ..., source), _waited_for(device, matmul, square, square)
        return Ceiling(2 * _COPY_BYTES / _best(device, [copy]), 2 * _MATRIX**3 / _best(device, [product]))


def _waited_for(device: HostDevice, function: Callable[..., Any], *arguments: Any) -> TimedJob:
    def work() -> None:
        function(*arguments)
        device.wait()

    return TimedJob(HostProgram(work), [])


def _best(device: Device, jobs: Sequence[TimedJob]) -> float:
    return min(min(timing.samples) for timing in time_jobs(device, [("", job) for job in jobs], _SECONDS))


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _copies(x: Tensor, y: Tensor, device: Device) -> list[TimedJob]:
    """GPUs want a vector or two for each thread, and software drivers more, of the widest words."""
    bindings = Binding(Buffer("input", 0, _COPY_BYTES), False), Binding(Buffer("output", 0, _COPY_BYTES), True)
    vector = "vec2<u64>" if "shader-int64" in device.features else "vec4<u32>"
    vectors, source = _COPY_BYTES // 16, f"alias Vector = {vector};\n{_source('copy.wgsl')}"
    passes = [
        Pass("copy", source, bindings, {}, (vectors // _THREADS // each, 1, 1), constants={"EACH": each})
        for each in (1, 4)
    ]
    return [TimedJob(Plan((step,)), [x], [y]) for step in passes]


def _multiply_adds(device: Device) -> float:
    workgroups = 64 if device.is_cpu else 16_384
    y = Tensor.of(np.zeros(workgroups * _THREADS, np.float32))
    bindings = (Binding(Buffer("output", 0, y.storage.nbytes), True),)
    step = Pass("multiply-add", _source("multiply_add.wgsl"), bindings, {"steps": _STEPS}, (workgroups, 1, 1))
    return y.storage.size * _STEPS * _OPERATIONS_A_STEP / _best(device, [TimedJob(Plan((step,)), [], [y])])
