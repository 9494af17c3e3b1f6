"""A Plan on a wgpu device, and the small ones that stay there to be run again."""

import time
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import wgpu

from .device import Tensor
from .plan import Buffer, Pass, Plan
from .shader_device import Compiler, LoadedPlan, RunTime, allocation, in_whole_words, slots_of, spans_of, uniform_words
from .shader_errors import compile_error

_USAGE = "STORAGE|UNIFORM|COPY_SRC|COPY_DST"
# Transfers go in pieces, so that their staging copies stay small.
_TRANSFER_BYTES = 16 << 20
# A query set holds 4,096 timestamps.
_MOST_TIMED_PASSES = 2048


class Resident(LoadedPlan):
    def __init__(self, gpu: Any, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        super().__init__(plan, inputs, outputs)
        self._gpu = gpu
        self._buffers: dict[Buffer, Any] = {}
        self._others: list[Any] = []
        self._bound: list[tuple[Any, list[Any]]] = []

    def upload(self) -> None:
        for buffer in self._plan.buffers:
            self._buffers[buffer] = self._gpu.create_buffer(size=allocation(buffer.size), usage=_USAGE)
        self._write_tensors()

    def _write_tensors(self) -> None:
        for buffer, start, piece in self._pieces(_TRANSFER_BYTES, "input", "output"):
            self._gpu.queue.write_buffer(self._buffers[buffer], start, in_whole_words(piece))
            if buffer.size > _TRANSFER_BYTES:
                self.wait()

    def compile(self, compiler: Compiler) -> None:
        self._bound = [self._bind(step, compiler) for step in self._plan.passes]

    def submit(self, part: slice = slice(None), queries: Any = None) -> None:
        numbers = range(len(self._plan.passes))[part]
        for batch in [[number] for number in numbers] if self._plan.is_long else [list(numbers)]:
            encoder = self._gpu.create_command_encoder()
            self._record(encoder, batch, queries)
            self._gpu.queue.submit([encoder.finish()])

    def _record(self, encoder: Any, numbers: Sequence[int], queries: Any = None) -> None:
        for number in numbers:
            step, (pipeline, groups) = self._plan.passes[number], self._bound[number]
            marks = {"beginning_of_pass_write_index": 2 * number, "end_of_pass_write_index": 2 * number + 1}
            compute = encoder.begin_compute_pass(timestamp_writes=queries and {"query_set": queries, **marks})
            compute.set_pipeline(pipeline)
            for index, group in enumerate(groups):
                compute.set_bind_group(index, group)
            compute.dispatch_workgroups(*step.workgroups)
            compute.end()

    def wait(self) -> None:
        # Writes are only staged until something is submitted. On a lost device `finish` raises, and `submit` aborts.
        self._gpu.queue.submit([self._gpu.create_command_encoder().finish()])
        self._gpu.queue.on_submitted_work_done_sync()

    def run(self, tick: float | None = None) -> RunTime:
        """Runs every pass and waits. With `tick`, the seconds in one step of the device's clock, it times each."""
        count = 2 * len(self._plan.passes)
        if not (tick and 0 < count <= 2 * _MOST_TIMED_PASSES):
            return self._seconds(None), None
        # Metal allows few query sets at once, so none outlives its run.
        queries = self._gpu.create_query_set(type="timestamp", count=count)
        resolved = self._gpu.create_buffer(size=8 * count, usage="QUERY_RESOLVE|COPY_SRC")
        try:
            wall, encoder = self._seconds(queries), self._gpu.create_command_encoder()
            encoder.resolve_query_set(queries, 0, count, resolved, 0)
            self._gpu.queue.submit([encoder.finish()])
            return wall, spans_of(np.frombuffer(self._gpu.queue.read_buffer(resolved), np.int64), tick)
        finally:
            queries.destroy()
            resolved.destroy()

    def _seconds(self, queries: Any) -> float:
        began = time.perf_counter()
        self.submit(queries=queries)
        self._gpu.queue.on_submitted_work_done_sync()
        return time.perf_counter() - began

    def download(self) -> None:
        for buffer, start, piece in self._pieces(_TRANSFER_BYTES, "output"):
            read = self._gpu.queue.read_buffer(self._buffers[buffer], start, piece.size + -piece.size % 4)
            piece[:] = np.frombuffer(read, np.uint8, piece.size)

    def close(self) -> None:
        for resident in (*self._buffers.values(), *self._others):
            resident.destroy()

    def _bind(self, step: Pass, compiler: Compiler) -> tuple[Any, list[Any]]:
        slots, resources = slots_of(step), []
        for binding in step.bindings:
            resident = self._buffers[binding.buffer]
            resources.append({"buffer": resident, "size": binding.buffer.size if binding.slot else resident.size})
        if step.uniforms:
            words = np.array(uniform_words(step), np.uint32)
            self._others.append(self._gpu.create_buffer(size=allocation(words.nbytes), usage=_USAGE))
            self._gpu.queue.write_buffer(self._others[-1], 0, words)
            resources.append({"buffer": self._others[-1]})
        try:
            pipeline, layouts = compiler(step.source, step.entry, tuple(step.constants.items()), slots)
        except wgpu.GPUError as problem:
            raise compile_error(str(problem), step) from None
        entries: list[list[Any]] = [[] for _ in layouts]
        for (group, number, _), resource in zip(slots, resources, strict=True):
            entries[group].append({"binding": number, "resource": resource})
        pairs = zip(layouts, entries, strict=True)
        return pipeline, [self._gpu.create_bind_group(layout=layout, entries=own) for layout, own in pairs]


_MOST_PLANS = 32
_MOST_PASSES = 4
# Of one plan, and of all that are kept.
_MOST_BYTES, _MOST_KEPT_BYTES = 12 << 20, 16 << 20


def is_small(plan: Plan) -> bool:
    """A user's shader never is: it gets fresh buffers whatever its size."""
    return not (plan.harness or plan.is_long) and 0 < len(plan.passes) <= _MOST_PASSES and plan.size() <= _MOST_BYTES


class Replays:
    def __init__(self, gpu: Any, compiler: Compiler) -> None:
        self._gpu, self._compiler = gpu, compiler
        self._kept: dict[Hashable, _Replay] = {}  # The least recently used is first.

    def execute(self, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        key = tuple(
            (s.source, s.entry, s.bindings, s.workgroups, tuple(s.uniforms.values()), tuple(s.constants.items()))
            for s in plan.passes
        )
        replay = self._kept.pop(key, None) or _Replay(self._gpu, plan, (), ())
        try:
            replay.execute(plan, inputs, outputs, self._compiler)
        except BaseException:
            replay.close()  # It may be half made, or still mapped.
            raise
        self._kept[key] = replay
        while len(self._kept) > _MOST_PLANS or sum(one.size for one in self._kept.values()) > _MOST_KEPT_BYTES:
            self._kept.pop(next(iter(self._kept))).close()


class _Replay(Resident):
    """Each run starts from the bytes that fresh buffers would hold, and takes one submission."""

    _readback: Any = None
    size = 0

    def execute(self, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor], compiler: Compiler) -> None:
        self._take(plan, inputs, outputs)
        encoder = self._gpu.create_command_encoder()
        if self._readback is None:
            self._set_up(compiler)
        else:
            self._refill(encoder)
        self._record(encoder, range(len(plan.passes)))
        places, end = {}, 0
        for buffer, resident in self._buffers.items():
            if buffer.role == "output":
                encoder.copy_buffer_to_buffer(resident, 0, self._readback, end, resident.size)
                places[buffer], end = end, end + resident.size
        self._gpu.queue.submit([encoder.finish()])
        # As in wgpu's own read_buffer: plain "READ" would make a second, empty submission.
        self._readback.map_sync("READ_NOSYNC")
        read = np.frombuffer(self._readback.read_mapped(copy=False), np.uint8)
        for buffer, start in places.items():
            self._host_bytes(buffer)[:] = read[start : start + buffer.size]
        del read
        self._readback.unmap()
        self._tensors = {}

    def _set_up(self, compiler: Compiler) -> None:
        self.size = self._plan.size()
        self.upload()
        self.compile(compiler)
        size = sum(resident.size for buffer, resident in self._buffers.items() if buffer.role == "output")
        self._readback = self._gpu.create_buffer(size=max(size, 4), usage="MAP_READ|COPY_DST")
        self._others.append(self._readback)

    def _refill(self, encoder: Any) -> None:
        self._write_tensors()
        for buffer, resident in self._buffers.items():
            filled = 0 if buffer.role == "scratch" else buffer.size + -buffer.size % 4
            if buffer.role != "input" and filled < resident.size:
                encoder.clear_buffer(resident, filled)
