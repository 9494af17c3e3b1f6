"""`opscope.locate`: searches small edits of a failing shader for one that mends it."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, starmap, takewhile
from numbers import Real

import numpy as np

from ... import progress
from ...errors import OpscopeError
from ...finding import Finding
from ...ops.run import Run
from ...ops.user_shaders import Shader
from ...runner.result import Result
from ...tensors import Array, same_value, widen
from .candidates import Candidate, Sources
from .constants import fitted
from .trials import Trials

_MOST_PARTIAL = 3
# The edits that are tried before any constant is fitted.
_BEFORE_FITTING = 60


class _Search:
    def __init__(self, result: Result, run: Run, shader: Shader) -> None:
        self._result, self._run, self._shader = result, run, shader
        self._sources, self._trials = Sources(shader, run.call), Trials(result, run, shader)

    def _fitted(self, value: float, with_value: Callable[[float], Candidate | None]) -> list[Candidate]:
        def errors_at(new: float) -> Array:
            candidate = with_value(new)
            assert candidate
            return self._trials.errors(candidate)

        with suppress(OpscopeError):
            return list(filter(None, map(with_value, fitted(value, errors_at)))) if with_value(value) else []
        return []

    def findings(self, deadline: float) -> list[Finding]:
        candidates, start = self._sources.ranked(self._result.causes), time.monotonic()
        partial: dict[tuple[int, ...], Finding] = {}
        constants = takewhile(lambda _: time.monotonic() < deadline, self._sources.constants())
        with_fitted = chain.from_iterable(starmap(self._fitted, constants))
        in_order = chain(candidates[:_BEFORE_FITTING], with_fitted, candidates[_BEFORE_FITTING:])
        for number, candidate in enumerate(in_order):
            if (now := time.monotonic()) > deadline:
                break
            progress.report("Trying edits", max(number / (len(candidates) + 1), (now - start) / (deadline - start)))
            if self._trials.mends(candidate):
                if not (objection := self._trials.objection(candidate)):
                    return [self._fix(candidate, candidate.of(self._shader))]
                partial.setdefault(candidate.lines, self._partial(candidate, objection))
        located = [one for one in self._result.causes if one.lines]
        return [*located, *list(partial.values())[:_MOST_PARTIAL]] or list(self._writers())

    def _finding(self, candidate: Candidate, story: str) -> Finding:
        first = self._result.causes[0]
        return Finding(first.cause, first.where, story, output=first.output, lines=candidate.lines, file=candidate.file)

    def _fix(self, candidate: Candidate, mended: Shader) -> Finding:
        story = f"with this edit at line {candidate.lines[0]}, the shader passes this case and a hunt"
        found = self._finding(candidate, story)
        if candidate.subject == "barrier":  # It could stand on any line between the two accesses.
            found = replace(found, lines=tuple(dict.fromkeys([*self._result.causes[0].lines, *found.lines])))
        return replace(found, fix=candidate.applied(candidate.settled), diff=candidate.diff, shader=mended)

    def _partial(self, candidate: Candidate, objection: str) -> Finding:
        story = f"this edit at line {candidate.lines[0]} mends this case, but the shader still fails {objection}"
        remedy = "It may have a second bug, or a limit that requires= should state."
        return replace(self._finding(candidate, story), remedy=remedy, diff=candidate.diff)

    def _stores(self) -> Iterator[Candidate]:
        """For each statement that writes a storage variable, an edit that turns it off."""
        for number, (*_, module, entry) in enumerate(self._sources.passes):
            plan = self._run.plan
            assert plan and plan.harness
            outputs = {
                b.slot for b in plan.passes[number].bindings if plan.harness.stagings[b.buffer.index].output is not None
            }
            names = {variable.name for variable in module.variables if variable.slot in outputs}
            for node in (node for function in module.functions(entry) for node in function.walk("simple")):
                targets = [one.parts[0] for one in node.walk("assignment")]
                targets += [one for one in node.walk("unary") if one.text[0] == "&" and "arrayLength" not in node.text]
                if any(name.word in names for target in targets for name in list(target.walk("name"))[:1]):
                    changes = (node.start, node.start, "if (false) { "), (node.end, node.end, " }")
                    yield from filter(None, [self._sources.candidate(number, changes)])

    def _writers(self) -> Iterator[Finding]:
        first, writers = self._result.causes[0], []
        wrong, before = np.asarray(first.where, bool), widen(self._run.outputs[first.output])
        for store in (stores := list(self._stores())):
            with suppress(OpscopeError):
                after = self._trials.run(store, self._run.call).outputs[first.output]
                writers += [store] if (wrong & ~same_value(before, widen(after))).any() else []
        for store in (writers or stores)[:1]:
            lines = tuple(dict.fromkeys(one.lines[0] for one in writers or stores if one.file == store.file))
            where = f"line{'s' if len(lines) > 1 else ''} {', '.join(map(str, lines))}"
            what = "the wrong cells are" if writers else "the output is"
            yield replace(
                self._finding(store, f"no edit that was tried mends it; {what} written at {where}"), lines=lines
            )


class Findings(list[Finding]):
    """A list that shows each finding's message and diff."""

    def __repr__(self) -> str:
        return "\n".join(f"{one.file}: {one.cause}. {one.message}\n{one.diff}".rstrip() for one in self) or "[]"

    def _repr_pretty_(self, printer: object, _: bool) -> None:
        printer.text(repr(self))  # type: ignore[attr-defined]


def locate(result: Result, *, seconds: float = 60) -> list[Finding]:
    """The lines of your WGSL shader that make a result fail, most likely first, each as a finding with `lines`.

    It tries small edits for about `seconds`. One that passes this case and a hunt is the finding's `fix`, with its
    `diff`, and with the mended route as `shader`. No file is changed.
    """
    run = getattr(result, "run", None)
    if not run or not isinstance(run.route, Shader):
        raise OpscopeError("locate takes the Result of a run whose route is an opscope.wgsl shader.")
    if result.passed:
        raise OpscopeError("This result passed, so there is nothing to locate. opscope.hunt looks for one that fails.")
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) > 0:
        raise OpscopeError(f"seconds is a number above 0; got {seconds!r}.")
    deadline = time.monotonic() + seconds
    with progress.stage_bar():
        return Findings(_Search(result, run, run.route).findings(deadline))
