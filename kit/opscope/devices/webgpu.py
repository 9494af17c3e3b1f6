"""Runs Plans on a WebGPU adapter."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import wgpu

from .. import progress
from ..errors import OpscopeError, OutOfMemoryError
from .device import Tensor
from .drivers import visible_to_vulkan
from .isolation import execute_apart
from .plan import Pass, Plan, Program
from .resident import Replays, Resident, is_small
from .shader_device import ShaderDevice, Slots
from .shader_errors import compile_error, lost_error

_FEATURES = frozenset({"shader-f16", "shader-f64", "shader-int64", "shader-float32-atomic", "subgroup"})
_TIMESTAMPS = "timestamp-query"
# Passes in one submission: between submissions, a long run reports progress and can be stopped.
_BATCH = 4
# wgpu takes memory in blocks of up to this size, and a tiny plan fits into one that it has.
_BLOCK_BYTES, _BYTES_AT_HAND = 256 << 20, 1 << 18


@cache
def adapters() -> tuple["WebGpuDevice", ...]:
    """Every adapter, best first: real GPUs, then software drivers, and OpenGL last."""

    def rank(adapter: Any) -> tuple[bool, int, int]:
        kind = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}.get(adapter.info["adapter_type"], 2)
        return adapter.info["backend_type"].startswith("OpenGL"), kind, -len(adapter.features)

    # Looking for OpenGL makes Mesa's LLVM global, and Triton's own then crashes on loading. PyTorch loads it late.
    with suppress(Exception):
        import_module("triton")
    logger = logging.getLogger("wgpu")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # Each backend that finds no driver logs a complaint.
    try:
        with visible_to_vulkan():
            found = sorted(wgpu.gpu.enumerate_adapters_sync(), key=rank)
    finally:
        logger.setLevel(level)
    return tuple(WebGpuDevice(adapter, f"wgpu:#{number}") for number, adapter in enumerate(found))


class WebGpuDevice(ShaderDevice):
    def __init__(self, adapter: Any, name: str) -> None:
        info = adapter.info
        self.name = name
        self.api = info["backend_type"]
        self.description = ", ".join(filter(None, [info["description"].split(" (LLVM")[0], info["device"], self.api]))
        self.is_cpu = info["adapter_type"] == "CPU"
        # wgpu aborts the process when a wait finds the device lost. A software driver has nothing to lose.
        self.may_be_lost = not self.is_cpu
        self.features = _FEATURES & adapter.features
        self.limits = dict(adapter.limits)
        self._adapter = adapter
        self._lock = threading.RLock()
        self.cached_compiler = lru_cache(maxsize=256)(self.compiler)
        self._layouts = lru_cache(maxsize=256)(self._new_layouts)

    @cached_property
    def _device(self) -> Any:
        features = sorted(self.features | ({_TIMESTAMPS} & self._adapter.features))
        try:
            # On the main thread, a Ctrl-C would land in wgpu's callback, and come out as a failed assertion.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(self._adapter.request_device_sync, required_features=features).result()
        except RuntimeError as problem:
            cause = " ".join(str(problem).split())
            raise OpscopeError(
                f"{self.name} cannot be opened: {cause}. Try again, restart Python, or use device='numpy'.",
                field="device",
            ) from problem

    @cached_property
    def _replays(self) -> Replays:
        return Replays(self._device, self.cached_compiler)

    @cached_property
    def tick(self) -> float | None:
        """The seconds in one step of the device's clock; None where it has none, or wgpu-py does not tell."""
        if _TIMESTAMPS not in self._adapter.features:
            return None
        try:
            from wgpu.backends.wgpu_native._ffi import lib  # wgpu-py has no public call for this.

            return float(lib.wgpuQueueGetTimestampPeriod(self._device.queue._internal)) * 1e-9
        except (ImportError, AttributeError):
            return None

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            gpu = self._device
            try:
                yield
            except KeyboardInterrupt:
                # The driver will still call back into the interrupted wait, which only this traceback keeps alive.
                gpu.queue.on_submitted_work_done_sync()
                raise
            except (wgpu.GPUError, MemoryError, RuntimeError, OpscopeError) as problem:
                # A loss shows as whatever came next: a buffer that cannot be read, or a shader that does not compile.
                if is_lost := _is_lost(gpu):
                    self._forget(gpu)
                if _is_out_of_memory(problem):
                    message = "ran out of memory. Use smaller tensors, or close other programs that use it."
                    raise OutOfMemoryError(f"{self.name} {message}", field="device") from problem
                if is_lost:
                    raise lost_error(self.name) from problem
                if isinstance(problem, wgpu.GPUError):
                    raise OpscopeError(f"{self.name} could not run the plan: {problem}", field="device") from problem
                raise

    def _forget(self, gpu: Any) -> None:
        """Drops a lost device and all that was made on it."""
        if vars(self).get("_device") is gpu:
            del self._device
            vars(self).pop("_replays", None)
            self.cached_compiler.cache_clear()
            self._layouts.cache_clear()

    @contextmanager
    def resident(self, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Iterator[Resident]:
        with self._in_use(), closing(Resident(self._device, plan, inputs, outputs)) as resident:
            self._check_address_space(plan)
            yield resident

    def _check_address_space(self, plan: Plan) -> None:
        """Mesa 26 crashes where it runs out, so NumPy asks first. No page is touched."""
        if self.is_cpu:
            np.empty(2 * plan.size() + _BLOCK_BYTES, np.uint8)

    def execute(self, program: Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        assert isinstance(program, Plan)
        if self.may_be_lost:
            execute_apart(self, program, inputs, outputs)
            return len(outputs)
        if is_small(program):
            progress.report("Running")
            with self._in_use():
                if program.size() > _BYTES_AT_HAND:
                    self._check_address_space(program)
                self._replays.execute(program, inputs, outputs)
            return len(outputs)
        with self.resident(program, inputs, outputs) as resident:
            resident.upload()
            resident.compile(self.cached_compiler)
            for batch in progress.chunks("Running", len(program.passes), _BATCH):
                resident.submit(batch)
                if batch.stop < len(program.passes):
                    resident.wait()
            resident.download()
        return len(outputs)

    def compiler(
        self, source: str, entry: str, constants: tuple[tuple[str, float], ...], slots: Slots
    ) -> tuple[Any, list[Any]]:
        module = self._device.create_shader_module(code=source)
        layout, layouts = self._layouts(slots)
        compute = {"module": module, "entry_point": entry, "constants": dict(constants)}
        return self._device.create_compute_pipeline(layout=layout, compute=compute), layouts

    def _new_layouts(self, slots: Slots) -> tuple[Any, list[Any]]:
        """Of the pipeline, and of each of its groups."""
        groups = [
            self._device.create_bind_group_layout(
                entries=[
                    {"binding": binding, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                    for own_group, binding, kind in slots
                    if own_group == group
                ]
            )
            for group in range(max((slot[0] for slot in slots), default=-1) + 1)
        ]
        return self._device.create_pipeline_layout(bind_group_layouts=groups), groups

    def check_source(self, step: Pass) -> None:
        with self._in_use():
            try:
                self._device.create_shader_module(code=step.source)
            except wgpu.GPUError as problem:
                raise compile_error(str(problem), step) from None


def _is_out_of_memory(problem: Exception) -> bool:
    """wgpu-native reports most failed allocations as validation errors."""
    return isinstance(problem, MemoryError) or "Not enough memory left" in str(problem)


def _is_lost(gpu: Any) -> bool:
    """wgpu-py only logs a loss, so this asks for the smallest thing that a live device always gives."""
    try:
        gpu.create_bind_group_layout(entries=[])
    except wgpu.GPUError:
        return True
    return False
