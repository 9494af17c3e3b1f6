"""Programs made ready to be run again and again, in this process or in the worker."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from .device import Device, Tensor
from .plan import HostProgram, Program
from .shader_device import RunTime


@dataclass(frozen=True, eq=False)
class TimedJob:
    program: Program
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Setup:
    """The seconds around the runs. Some drivers finish compiling only in the first."""

    first_run: float
    compile: float | None = None
    upload: float | None = None
    read_back: float | None = None


class Timer:
    """With `reloads`, each run gets fresh buffers and frees them. With `recompiles`, no cached pipeline is used."""

    def __init__(self, device: Device, jobs: Sequence[TimedJob], reloads: bool, recompiles: bool) -> None:
        self._device: Any = device
        self._jobs, self._reloads, self._recompiles = jobs, reloads, recompiles
        self._kept: dict[int, Any] = {}
        self._pipelines: dict[tuple[Any, ...], Any] = {}
        self._stack = ExitStack()

    def warm_up(self, index: int) -> Setup:
        job = self._jobs[index]
        if isinstance(job.program, HostProgram):
            return Setup(self.time_run(index)[0])
        self._device.flushes_subnormals  # noqa: B018  Its probe bears what only a device's first run costs.
        with ExitStack() as stack:
            resident = stack.enter_context(self._device.resident(job.program, job.inputs, job.outputs))
            upload = _seconds(resident.upload) + _seconds(resident.wait)
            compile_ = _seconds(lambda: resident.compile(self._compiler))
            # Before any run, so that the host's arrays stay as they are.
            read_back = _seconds(resident.download)
            first_run = resident.run(self._device.tick)[0]
            if not self._reloads:
                self._kept[index] = resident
                self._stack.push(stack.pop_all())
        return Setup(first_run, compile_, upload, read_back)

    def time_run(self, index: int) -> RunTime:
        job = self._jobs[index]
        if isinstance(program := job.program, HostProgram):
            # A kernel may change its inputs.
            arrays = [program.upload(x.view.over(x.storage.copy())) for x in job.inputs]
            with np.errstate(all="ignore"):
                return _seconds(lambda: program.function(*arrays)), None
        with ExitStack() as stack:
            if not (resident := self._kept.get(index)):
                resident = stack.enter_context(self._device.resident(program, job.inputs, job.outputs))
                resident.upload()
                resident.compile(self._compiler)
                resident.wait()
            return resident.run(self._device.tick)

    def _compiler(self, *key: Any) -> Any:
        if key not in self._pipelines:
            self._pipelines[key] = (self._device.compiler if self._recompiles else self._device.cached_compiler)(*key)
        return self._pipelines[key]

    def __enter__(self) -> "Timer":
        return self

    def __exit__(self, *problem: Any) -> None:
        self._stack.__exit__(*problem)


def _seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
