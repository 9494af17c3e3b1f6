"""Runs edited copies of a failing shader, on its own case and on fresh ones."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ... import progress
from ...devices import Device, Plan
from ...errors import OpscopeError
from ...ops import Call
from ...ops.run import Run, run_route
from ...ops.user_shaders import Shader
from ...ops.user_shaders.preprocess import Expanded
from ...ops.user_shaders.syntax import Replacement, parse, spliced
from ...runner.result import Result
from ...tensors import Array, shape_text, widen
from ..debugging.hunt import outcome_of, planned
from ..debugging.hunt_cases import Attempt
from ..debugging.shrink import shrink
from .candidates import Candidate

# Edits are tried first on a shrunk case, if a run takes longer than this.
_SLOW_SECONDS = 0.25
# As a share of the largest value.
_NEAR = 1e-3


def _with_loops_bounded(shader: Shader) -> Shader:
    """An edit may make a loop endless, which would hang a GPU. Such a loop ends with a bad index, to set off a trap."""

    def build(call: Call, device: Device) -> Plan:
        plan = shader.build(call, device)
        assert isinstance(plan, Plan)
        # A power of two, so that most cases share a shader.
        most = 2 << max(1024, *(spec.size for spec in (*call.specs, *call.outputs))).bit_length()
        passes = []
        for step in plan.passes:
            changes: list[Replacement] = []
            for loop in parse(Expanded(step.source, step.origins)).walk("for", "while", "loop"):
                turns, body = f"opscope_turns{loop.start}", step.source.index("{", loop.parts[-1].start) + 1
                changes.append((loop.start, loop.start, f"var {turns} = 0u; "))
                stop = f"var opscope_endless: array<u32, 1>; opscope_endless[{turns}] = 0u; break;"
                changes.append((body, body, f"{turns}++; if ({turns} > {most}u) {{ {stop} }}"))
            passes.append(replace(step, source=spliced(step.source, changes)))
        return replace(plan, passes=tuple(passes))

    return replace(shader, build=build)


class Trials:
    def __init__(self, result: Result, run: Run, shader: Shader) -> None:
        self._result, self._run, self._shader = result, run, shader
        self._calls = [run.call]
        # The first run also had to compile.
        if run.seconds > _SLOW_SECONDS and run_route(run.call, run.device, shader).seconds > _SLOW_SECONDS:
            with suppress(OpscopeError):
                self._calls[:0] = [small.call for small in [shrink(result).run] if small]
        timeout = min(shader.recipe.timeout, 2 + 10 * run.seconds)
        self._hasty = shader.following(replace(shader.recipe, timeout=timeout))

    def run(self, candidate: Candidate, call: Call) -> Run:
        return run_route(call, self._run.device, _with_loops_bounded(candidate.of(self._hasty)))

    def errors(self, candidate: Candidate) -> Array:
        return np.nan_to_num(
            _errors(Result.of_single_run(self.run(candidate, self._calls[0]), None)), posinf=0, neginf=0
        )

    def mends(self, candidate: Candidate) -> bool:
        try:
            return all(self._is_mended(self.run(candidate, call)) for call in self._calls)
        except OpscopeError:  # Many edits do not compile.
            return False

    def _is_mended(self, run: Run) -> bool:
        """Most edits miss by far, and need no diagnosis. A near miss may be the driver's inexact functions."""
        first = Result.of_single_run(run, self._result.tolerance)
        is_near = np.abs(_errors(first)).max(initial=0) <= _NEAR * np.abs(first.reference).max(initial=0)
        if run.traps or (first.failures and not is_near):
            return False
        return Result.of_run(run, self._result.tolerance).verdict not in ("wrong", self._result.verdict)

    @cached_property
    def _fresh(self) -> list[Attempt]:
        """A hunt's cases, the smallest first. One that refutes an edit moves to the front."""
        assert self._result.case
        cases, takes = planned(self._run.call.op, self._result.case, self._shader, self._run.device)
        return sorted((one for one in cases if takes(one.case)), key=lambda one: sum(x.size for x in one.case.inputs))

    def objection(self, candidate: Candidate) -> str:
        """Where it fails among a hunt's cases, or an empty text."""
        shader = _with_loops_bounded(candidate.of(self._shader))
        for number, attempt in enumerate(self._fresh):
            progress.report("Checking an edit on other cases", number / len(self._fresh))
            outcome = outcome_of(
                self._run.call.op, attempt, self._run.device, shader, lambda *_: True, [], is_news=True
            )
            if outcome.status in ("wrong", "error"):
                self._fresh.insert(0, self._fresh.pop(number))
                return f"at {'; '.join(shape_text(x.shape) for x in attempt.case.inputs)} ({attempt.values})"
        return ""


def _errors(result: Result) -> Array:
    with np.errstate(all="ignore"):
        return (widen(result.output).astype(float) - result.reference).reshape(-1)
