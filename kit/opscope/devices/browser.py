"""Runs Plans on the GPU of the browser that shows the notebook."""

import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import OpscopeError, ShaderError
from ..tensors import Array
from .browser_page import BrowserPage, Message, Pending, about_to_wait
from .device import Tensor
from .plan import Pass, Plan, Program
from .shader_device import (
    Compiler,
    LoadedPlan,
    RunTime,
    ShaderDevice,
    allocation,
    in_whole_words,
    slots_of,
    spans_of,
    uniform_words,
)
from .shader_errors import error_at, timeout_error

_POLL_SECONDS = 0.05
# Jupyter's server drops a websocket whose message passes 10 MiB.
_MESSAGE_BYTES = 4 << 20
_UNIFORMITY_RULE = re.compile(r"\s*(?:enable[\w\s,]*;\s*)*(diagnostic\s*\(\s*\w+\s*,\s*subgroup_uniformity\s*\)\s*;)")


class PageResident(LoadedPlan):
    """A Plan whose buffers and pipelines are in the page."""

    def __init__(self, page: BrowserPage, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        super().__init__(plan, inputs, outputs)
        self._page, self._job = page, uuid.uuid4().hex
        self._numbers = {buffer: number for number, buffer in enumerate(plan.buffers)}

    def upload(self) -> None:
        self._ask("allocate", sizes=[allocation(buffer.size) for buffer in self._numbers])
        for batch in self._batches("input", "output"):
            self._ask("write", [in_whole_words(piece).data for _, piece in batch], places=[place for place, _ in batch])

    def compile(self, compiler: Compiler) -> None:
        self._ask("compile", passes=[self._described(step, compiler) for step in self._plan.passes])

    def wait(self) -> None:
        self._ask("wait")

    def run(self, tick: float | None = None) -> RunTime:
        """The times are the page's own, so the way there and back is no part of them."""
        reply = self._ask("run", seconds=self._plan.timeout, timed=bool(tick)).reply
        if reply.get("late"):
            raise timeout_error(self._plan)
        return reply["wall"], spans_of(reply["stamps"], tick or 0)

    def download(self) -> None:
        for batch in self._batches("output"):
            read = self._ask("read", places=[place for place, _ in batch]).buffers
            for (_, piece), contents in zip(batch, read, strict=True):
                piece[:] = np.frombuffer(contents, np.uint8, piece.size)

    def close(self) -> None:
        self._page.tell("close", job=self._job)

    def _ask(self, action: str, buffers: Sequence[Any] = (), **details: Any) -> Pending:
        answer = self._page.ask(action, buffers, job=self._job, **details)
        if "complaints" in answer.reply:
            raise _compiler_complaint(answer.reply["complaints"], self._plan.passes[answer.reply["pass"]])
        if "error" in answer.reply:
            raise OpscopeError(f"The browser could not run the plan: {answer.reply['error']}", field="device")
        return answer

    def _batches(self, *roles: str) -> list[list[tuple[Message, Array]]]:
        """The host's bytes in these roles, with their places in the page. Each batch fits one message."""
        batches: list[list[tuple[Message, Array]]] = []
        room = 0
        for buffer, start, piece in self._pieces(_MESSAGE_BYTES, *roles):
            if piece.size > room:
                batches, room = [*batches, []], _MESSAGE_BYTES
            place = {"buffer": self._numbers[buffer], "start": start, "size": piece.size + -piece.size % 4}
            batches[-1].append((place, piece))
            room -= piece.size
        return batches

    def _described(self, step: Pass, compiler: Compiler) -> Message:
        slots, resources = slots_of(step), []
        for binding in step.bindings:
            exact = {"size": binding.buffer.size} if binding.slot else {}
            resources.append({"buffer": self._numbers[binding.buffer], **exact})
        source = _browser_source(step)
        return {
            "pipeline": compiler(source, step.entry, tuple(step.constants.items()), slots),
            "source": source,
            "entry": step.entry,
            "constants": {name: float(value) for name, value in step.constants.items()},
            "slots": slots,
            "resources": resources,
            "uniforms": uniform_words(step),
            "workgroups": [int(count) for count in step.workgroups],
        }


class BrowserDevice(ShaderDevice):
    api = "browser"
    is_apart = True

    def __init__(self, name: str, adapter: Message, page_with: Callable[[Message], BrowserPage]) -> None:
        self.name, self.adapter, self._page_with = name, adapter, page_with
        self.description, self.is_cpu = adapter["description"], adapter["isSoftware"]
        self.limits = adapter["limits"]
        offered = set(adapter["features"])
        # opscope's subgroup routes read @builtin(subgroup_id), which browsers gained later than the rest.
        has_subgroups = "subgroups" in offered and "subgroup_id" in adapter["language"]
        self.features = frozenset(offered & {"shader-f16"} | ({"subgroup"} if has_subgroups else set()))
        self.tick = 1e-9 if "timestamp-query" in offered else None
        self.cached_compiler = lru_cache(maxsize=256)(self.compiler)
        self._lock = threading.RLock()
        _ = self._quirks, self.subgroup_size  # Now, so that reading them never has to wait for the page.

    @contextmanager
    def resident(self, plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Iterator[PageResident]:
        """One thread at a time, so that no plan spends its time limit behind another's."""
        about_to_wait()
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            about_to_wait()
        try:
            with closing(PageResident(self._page_with(self.adapter), plan, inputs, outputs)) as resident:
                yield resident
        finally:
            self._lock.release()

    def execute(self, program: Program, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        assert isinstance(program, Plan)
        with self.resident(program, inputs, outputs) as resident:
            resident.upload()
            resident.compile(self.cached_compiler)
            resident.run()
            resident.download()
        return len(outputs)

    def compiler(self, *_: Any) -> str:
        """A name for a pipeline. The page compiles one whose name is new to it."""
        return uuid.uuid4().hex

    def check_source(self, step: Pass) -> None:
        reply = self._page_with(self.adapter).ask("check", source=_browser_source(step)).reply
        if "complaints" in reply:
            raise _compiler_complaint(reply["complaints"], step)

    def __reduce__(self) -> Any:
        raise OpscopeError("The `browser` device cannot go to another process: only this kernel reaches the page.")


def _browser_source(step: Pass) -> str:
    """With one more line on top, for the directives that browsers need and wgpu rejects."""
    rules = {found[1] for origin in step.origins if (found := _UNIFORMITY_RULE.match(origin.text))}
    directives = ["enable subgroups;", *sorted(rules)] if "subgroup" in step.features else []
    return f"{' '.join(directives)}\n{step.source}"


def _compiler_complaint(complaints: Sequence[Message], step: Pass) -> ShaderError:
    """The first is the error, and the rest are the compiler's notes on it."""
    first, *notes = complaints
    message = " ".join(first["message"].split())
    if first.get("line", 0) < 2:
        return ShaderError(f"The shader {step.label!r} does not compile: {message}", field="route")
    return error_at(step, first["line"] - 1, first["column"] - 1, message, [note["message"] for note in notes[:1]])
