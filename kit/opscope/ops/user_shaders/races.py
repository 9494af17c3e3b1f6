"""Runs the recording copy of a user's shader, and reports its races and its indices out of bounds."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...devices import Binding, Buffer, Origin, Pass, Plan, Tensor
from ...errors import OpscopeError, counted
from ...finding import Finding
from ...tensors import Array, widen
from ..shader import uncommented
from .accesses import Site
from .preprocess import Expanded
from .recording import LOG_BINDING, Recording, empty_log, recording_of

# Runs a plan that also writes some logs, and gives the call's own outputs.
Execute = Callable[[Plan, Sequence[Tensor]], Sequence[Array]]

_MOST_FINDINGS = 3
# What a read outside a buffer is made to give, as a float and as an integer. A maximum may drop NaN, so large values
# follow. The integers stay small, since one may bound a loop; the first is about 1 as a packed float16.
_SUBSTITUTES = ((np.nan, 0x3C01), (6e4, 1), (-6e4, 2))
_OUT_OF_BOUNDS = {
    "index": ("index_out_of_bounds", "indexes", "Check the index and the array's length."),
    "write index": ("out_of_bounds_write", "writes", "One driver drops such a write, and another moves it. Guard it."),
    "read index": (
        "out_of_bounds_read",
        "reads",
        "The value is used, and a driver may give zero or any element. Guard the read, or discard it with select.",
    ),
}


def _finding(cause: str, story: str, remedy: str, *origins: Origin) -> Finding:
    lines = tuple(dict.fromkeys(one.line for one in origins if one.file == origins[0].file))
    return Finding(cause, False, story, remedy, lines=lines, file=origins[0].file)


def _line(origin: Origin, beside: Origin | None = None) -> str:
    is_named = origin.file.endswith(".wgsl") and (not beside or beside.file != origin.file)
    return f"line {origin.line} of {origin.file}" if is_named else f"line {origin.line}"


def _race(first: Site, second: Site, is_across: bool, is_storage: bool) -> Finding:
    write, other = (second, first) if first.kind == "read" else (first, second)
    does = "reads it" if other.kind == "read" else "writes another value to it"
    who = "a thread of another workgroup" if is_across else "another thread"
    story = (
        f"a thread writes an element of `{write.variable}` at {_line(write.origin)}, and {who} {does} at "
        f"{_line(other.origin, write.origin)}{'' if is_across else ', with no barrier between them'}"
    )
    barrier = "storageBarrier()" if is_storage else "workgroupBarrier()"
    remedy = f"Put a {barrier} between them, or give each thread an element of its own, or use an atomic."
    if is_across:
        remedy = "No barrier orders workgroups. Give each an element of its own, or use an atomic or a second pass."
    if write.kind == "component write":
        remedy += " In WGSL, a write to one component may store the whole vector."
    return _finding("data_race", story, remedy, second.origin, first.origin)


def _races(recording: Recording, log: Array) -> Iterator[Finding]:
    sites = recording.sites
    for site, counts in recording.counts(log):
        if site.kind == "barrier" and (counts % recording.threads).any():
            story = f"only some of a workgroup's threads reach the barrier at {_line(site.origin)}"
            remedy = "Every thread must reach it: move it out of the branch, and let no thread return before it."
            yield _finding("data_race", story, remedy, site.origin)
    pairs = log[: len(sites) ** 2].reshape(len(sites), len(sites))
    for i, j in sorted(np.argwhere(pairs).tolist(), key=sorted):
        cell, conflict = divmod(int(pairs[i, j]), 4)
        # A reader may have looked before a writer on another core had flagged the value as the same.
        if not (sites[j].kind == "read" and log[cell + 4]):
            yield _race(sites[i], sites[j], conflict == 2, sites[i].variable in recording.storage)


def _out_of_bounds(site: Site, counts: Array) -> Finding:
    past, before, length = map(int, counts[:3].view(np.int32))
    cause, verb, remedy = _OUT_OF_BOUNDS[site.kind]
    where = f"at {~past if past else before:,}, where it has {counted(length, 'element')}"
    return _finding(cause, f"{_line(site.origin)} {verb} `{site.variable}` {where}", remedy, site.origin)


def _is_same(one: Array, other: Array) -> bool:
    """Atomic additions come in any order, which moves the last digits of a float."""
    a, b = widen(one), widen(other)
    slack = 1e-5 * np.abs(a[np.isfinite(a)]).max(initial=0) if a.dtype.kind == "f" else 0
    return bool(np.allclose(a, b, rtol=0, atol=slack, equal_nan=True))


class _RecordedRun:
    def __init__(self, plan: Plan, outputs: int, execute: Execute) -> None:
        assert plan.harness
        self._execute, self.notes = execute, list[str]()
        self._recordings = [
            recording_of(Expanded(uncommented(step.source), step.origins), step.entry, tuple(step.constants.items()))
            for step in plan.passes
        ]
        self._logs, passes = list[Array](), list[Pass]()
        for recording, step in zip(self._recordings, plan.passes, strict=True):
            self._logs.append(empty_log(recording, step, plan, self.notes))
            buffer = Buffer("output", (len(plan.harness.stagings) or outputs) + len(passes), self._logs[-1].nbytes)
            bindings = (*step.bindings, Binding(buffer, True, (0, LOG_BINDING)))
            passes.append(replace(step, source=recording.source, bindings=bindings, origins=()))
        slower = replace(plan.harness, timeout=3 * plan.harness.timeout)
        self._plan = replace(plan, passes=tuple(passes), harness=slower)
        self._outputs = execute(self._plan, [Tensor.of(log) for log in self._logs])

    def _is_changed_by(self, number: int, constants: Mapping[str, float]) -> bool:
        passes = list(self._plan.passes)
        passes[number] = replace(passes[number], constants={**passes[number].constants, **constants})
        try:
            outputs = self._execute(
                replace(self._plan, passes=tuple(passes)), [Tensor.of(x.copy()) for x in self._logs]
            )
        except OpscopeError:  # A loop that the value bounds did not end.
            return True
        return not all(map(_is_same, self._outputs, outputs))

    def _reaches_output(self, number: int, site: int) -> bool:
        """A read outside a buffer does no harm if its value is thrown away, as it is in an idle thread."""
        names = "opscope_substituted", "opscope_float_bits", "opscope_integer"
        choices = ((site, int(np.float32(real).view(np.uint32)), integer) for real, integer in _SUBSTITUTES)
        return any(self._is_changed_by(number, dict(zip(names, one, strict=True))) for one in choices)

    def findings(self) -> Iterator[Finding]:
        for number, (recording, log) in enumerate(zip(self._recordings, self._logs, strict=True)):
            self.notes += recording.notes
            if log[recording.starts["overflow"]]:
                self.notes.append(
                    "The shader has so many threads and barriers that the race check left out the later accesses."
                )
            races = list(_races(recording, log))
            for i, (site, counts) in enumerate(recording.counts(log)):
                if site.kind not in _OUT_OF_BOUNDS or not counts[:2].any():
                    continue
                # A race may change the output by itself.
                if site.kind != "read index" or (not races and self._reaches_output(number, i)):
                    yield _out_of_bounds(site, counts)
            yield from races


def check_accesses(plan: Plan, outputs: int, execute: Execute) -> tuple[list[Finding], list[str]]:
    """The findings and notes, for a plan whose call has that many outputs."""
    try:
        run = _RecordedRun(plan, outputs, execute)
    except (NotImplementedError, RecursionError, OpscopeError) as problem:
        why = f"the shader {problem}" if isinstance(problem, NotImplementedError) else "its recording copy did not run"
        detail = "" if isinstance(problem, NotImplementedError) else re.sub(r".*?column \d+:|\n.*", "", f" {problem}")
        return [], [f"Races and indices out of bounds were not looked for, because {why}.{detail}"]
    found: dict[object, Finding] = {}
    for one in run.findings():
        found.setdefault((one.cause, one.file, frozenset(one.lines)), one)
    return list(found.values())[:_MOST_FINDINGS], list(dict.fromkeys(run.notes))
