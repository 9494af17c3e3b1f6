"""The edits of a failing shader, in the author's own text, and in the order that its findings suggest."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

from ...devices import Origin
from ...finding import Finding
from ...ops import Call
from ...ops.user_shaders import Shader
from ...ops.user_shaders.edited import anchored
from ...ops.user_shaders.kernel import arguments_of
from ...ops.user_shaders.preprocess import Expanded, preprocess, read_source
from ...ops.user_shaders.reflect import Module
from ...ops.user_shaders.syntax import Node, Replacement, spliced
from .edits import Edit, Editor, other_numbers
from .values import is_float_literal

# By how much a cause raises the weight of the edits of each subject.
_LEADS = {
    "data_race": {"barrier": 300, "guard": 5},
    "out_of_bounds_write": {"guard": 10, "int": 2},
    "out_of_bounds_read": {"guard": 10, "int": 2},
    "index_out_of_bounds": {"guard": 3, "int": 3},
    "extra_terms": {"guard": 3, "int": 2},
    **{cause: {"int": 2} for cause in ("dropped_tail", "unwritten_output", "wrong_layout", "lane_error", "wrong_mask")},
    **{cause: {"float": 2} for cause in ("wrong_scale", "wrong_formula", "wrong_start", "overflow")},
    **{cause: {"float": 5} for cause in ("missing_epsilon", "missing_rescale")},
}
_ON_A_NAMED_LINE = 4
_DEFINE = re.compile(r"\s*#\s*define\s+(\w+)\s+([\w.]+)\s*(?://.*)?")


def text_of(source: Any) -> str:
    return (read_source(source) if isinstance(source, Path) else source).removeprefix("\ufeff")


@dataclass(frozen=True)
class Change:
    """Columns of one line, which read `old` when the change was made."""

    line: int
    old: str
    start: int
    end: int
    new: str

    def within(self, text: str) -> Replacement | None:
        """A template's text may have other numbers in the line, or the line in another place."""
        lines = list(re.finditer(r"(?:^|(?<=\n)|(?<=\r)(?!\n))[^\r\n]*", text))
        edges = [*(word.start() for word in re.finditer(r"\w+|\W", self.old)), len(self.old)]
        for line in [*lines[self.line - 1 : self.line], *(line for line in lines if line[0] == self.old)]:
            own = [*(word.start() for word in re.finditer(r"\w+|\W", line[0])), len(line[0])]
            if re.sub(r"\d+", "0", line[0]) == re.sub(r"\d+", "0", self.old) and {self.start, self.end} <= set(edges):
                start, end = (line.start() + own[edges.index(column)] for column in (self.start, self.end))
                return start, end, self.new.replace("\n", "\r\n" if "\r\n" in text else "\n")
        return None


@dataclass(frozen=True)
class Candidate:
    """Changes to `source`, as it was given to `opscope.wgsl`. For the failing case, it gave `settled`.

    `subject` is that of its Edit.
    """

    source: Any
    settled: Any
    file: str
    changes: tuple[Change, ...]
    subject: str = field(default="", compare=False)

    @property
    def lines(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(change.line for change in self.changes))

    def applied(self, source: Any) -> str:
        text = text_of(source)
        return spliced(text, filter(None, (change.within(text) for change in self.changes)))

    @property
    def diff(self) -> str:
        texts = text_of(self.settled).splitlines(), self.applied(self.settled).splitlines()
        return "\n".join(list(difflib.unified_diff(*texts, n=1, lineterm=""))[2:])

    def of(self, shader: Shader) -> Shader:
        def mended(*inputs: Any, **named: Any) -> str:
            source = self.source(*inputs, **named) if callable(self.source) else self.source
            return anchored(self.applied(source), source)

        new = wraps(self.source)(mended) if callable(self.source) else mended()
        steps = (replace(step, source=new) if step.source == self.source else step for step in shader.recipe.dispatches)
        return shader.following(replace(shader.recipe, dispatches=tuple(steps)))


def _change(source: Expanded, start: int, end: int, new: str) -> Change | None:
    """None unless it lies in one line of the main file, and cuts through no macro."""
    origin, first = source.origin(start), source.code.rfind("\n", 0, start) + 1
    columns = start - first, end - first
    cuts = any(low < column < high for low, high, *_ in origin.expansions for column in columns)
    if cuts or "\n" in source.code[start:end] or origin.file != source.origins[0].file:
        return None
    return Change(origin.line, origin.text, origin.column(columns[0]), origin.column(columns[1]), new)


def _of_defines(origins: Sequence[Origin]) -> Iterator[tuple[Edit, list[Change | None]]]:
    for origin in (origin for origin in origins if origin.file == origins[0].file):
        for found in filter(None, [_DEFINE.fullmatch(origin.text)]):
            for weight, new in other_numbers(found[2]):
                yield Edit(weight, "int", ()), [Change(origin.line, origin.text, *found.span(2), new)]


class Sources:
    """Each pass of a shader, as it was for one call."""

    def __init__(self, shader: Shader, call: Call) -> None:
        self.passes = []
        for step in shader.recipe.dispatches:
            settled = step.settled(call, arguments_of(shader.recipe, call))
            module = Module(preprocess(settled.source, shader.recipe.name, settled.defines), settled.constants)
            self.passes.append((step.source, settled.source, module, module.entry(step.entry)))

    def candidate(self, number: int, replacements: Sequence[Replacement]) -> Candidate | None:
        return self._candidate(number, [_change(self.passes[number][2].source, *one) for one in replacements])

    def _candidate(self, number: int, changes: Sequence[Change | None]) -> Candidate | None:
        source, settled, module, _ = self.passes[number]
        kept = tuple(change for change in changes if change)
        return Candidate(source, settled, module.source.origins[0].file, kept) if len(kept) == len(changes) else None

    def constants(self) -> Iterator[tuple[float, Callable[[float], Candidate | None]]]:
        """Each float literal but 0 and 1, with a function that gives it another value."""

        def with_value(number: int, node: Node, value: float) -> Candidate | None:
            return self.candidate(number, [(node.start, node.end, repr(value))])

        for number, (*_, module, _) in enumerate(self.passes):
            for node in module.tree.walk("number"):
                if re.fullmatch(r"[\d.]+(e-?\d+)?[fh]?", node.text) and is_float_literal(node.text):
                    value = float(node.text.rstrip("fh"))
                    yield from [(value, partial(with_value, number, node))] if value not in (0, 1) else []

    def ranked(self, findings: Sequence[Finding]) -> list[Candidate]:
        named = [finding.lines for finding in findings if finding.lines]
        weights: dict[Candidate, float] = {}
        for number, (*_, module, entry) in enumerate(self.passes):
            source = module.source
            macros = {
                origin.text[own_start:own_end]: line[start:end]
                for origin, line in zip(source.origins, source.code.split("\n"), strict=True)
                for start, end, own_start, own_end in origin.expansions
                if line[start:end][:1].isdigit()
            }
            edits = Editor(module, entry, macros).edits()
            located = [(edit, [_change(source, *one) for one in edit.changes]) for edit in edits]
            for edit, changes in [*located, *_of_defines(source.origins)]:
                if not (candidate := self._candidate(number, changes)):
                    continue
                candidate = replace(candidate, subject=edit.subject)
                weight = edit.weight * max(_LEADS.get(one.cause, {}).get(edit.subject, 1) for one in findings)
                # A barrier belongs between the two accesses, and any other edit on one of their lines.
                is_named = any(set(lines) & set(candidate.lines) for lines in named)
                weight *= _ON_A_NAMED_LINE if is_named and edit.subject != "barrier" else 1
                weight *= 2 if any(min(lines) < candidate.lines[0] <= max(lines) + 2 for lines in named) else 1
                # A number that stands for a macro is better changed where it is defined.
                is_macro = any(
                    one.old[one.start : one.end] in macros and one.new[:1].isdigit() for one in candidate.changes
                )
                weights[candidate] = max(weight / (10 if is_macro else 1), weights.get(candidate, 0))
        return sorted(weights, key=weights.__getitem__, reverse=True)
