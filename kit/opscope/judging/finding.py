"""A cause in words: where the wrong cells are, why, and what to do."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..formats import Array, Format
from ..ops.traps import Trap
from . import places
from .suspect import Explanation, Suspect

_CANDIDATES = 1 << 14


@dataclass(frozen=True, eq=False)
class Finding:
    """One cause. `where` marks its cells, in the shape of `result.outputs[finding.output]`, and `place` names them."""

    cause: str
    where: Array = field(repr=False)
    summary: str
    evidence: str = ""
    remedy: str = ""
    output: int = 0
    permitted: bool = False
    place: str = ""

    @property
    def message(self) -> str:
        return " ".join(filter(None, [self.place, self.summary, self.evidence, self.remedy]))


def finding_of(suspect: Suspect, explanation: Explanation, where: Array) -> Finding:
    comparison, shown = suspect.comparison, suspect.format
    flat, worst = places.some_of(where, _CANDIDATES), comparison.summary.worst
    cells = comparison.cells(np.append(flat, [worst] * bool(worst is not None and where.flat[worst])).astype(int))
    at = int(cells.ratio.argmax())
    position = [int(i) for i in np.unravel_index(cells.positions[at], where.shape)]
    evidence = f"At {position} the output" if position else "The output"
    evidence += f" is {number(cells.output[at], shown)} and the reference is {number(cells.reference[at], shown)}"
    if suspect.truth and comparison.stored is not None:
        evidence += f", while the case expects {number(cells.expected[at], shown)}"
    evidence += f" ({np.count_nonzero(where):,} of {where.size:,} cells)." if where.size > 1 else "."
    return Finding(
        explanation.cause,
        np.asarray(where),
        _sentence(explanation.story),
        evidence,
        explanation.remedy,
        suspect.index,
        explanation.permitted,
        _place(suspect, where) if explanation.cause != "unwritten_output" else "",
    )


def _place(suspect: Suspect, where: Array) -> str:
    name = ""
    if suspect.truth and len(suspect.call.outputs) > 1:
        op = suspect.truth.op
        name = (
            f"output {suspect.index}" if op.outputs[0].endswith("*") else f"the output {op.output_name(suspect.index)}"
        )
    region = places.region(where)
    return f"In {' of '.join(filter(None, [region, name]))}{' only' * bool(region)}." if region or name else ""


def _sentence(story: str) -> str:
    return f"{story[0].upper() if story.partition(' ')[0].isalpha() else story[0]}{story[1:]}."


def clause(finding: Finding) -> str:
    """Its summary, to go inside another sentence."""
    return f"{finding.summary[0].lower()}{finding.summary[1:-1]}"


def trap_finding(trap: Trap, shape: tuple[int, ...]) -> Finding:
    return Finding(trap.cause, np.zeros(shape, bool), _sentence(trap.story), remedy=trap.remedy)


def number(value: Any, shown_as: Format) -> str:
    """A value with enough digits to tell neighbours in the format apart."""
    if np.asarray(value).dtype.kind != "f":
        return str(value)
    digits = min(17, max(4, int(shown_as.mantissa_bits * 0.302) + 3)) if shown_as.is_float else 17
    return f"{float(value):.{digits}g}".replace("nan", "NaN")
