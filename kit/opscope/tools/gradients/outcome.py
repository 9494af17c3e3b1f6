"""What `gradcheck` returns."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...runner.frames import DataFrame, data_frame
from ...runner.result import Result, TrueIfPassed

_WORST_FIRST = ("fail", "unclear", "pass")
UPSTREAM_SEED = 7919


@dataclass(frozen=True)
class InputCheck:
    input: str
    status: str
    reason: str
    points: int = 0
    kinks: int = 0
    wrong: int = 0
    rule_error: float = np.nan
    max_ulp: float = np.nan


@dataclass(frozen=True, repr=False)
class GradientCheck(TrueIfPassed):
    """`status` is "pass", "fail" or "unclear". `results` has the backward op's Result by each float input's name."""

    op: str
    status: str
    reason: str
    results: dict[str, Result] = field(default_factory=dict)
    _rows: tuple[InputCheck, ...] = ()

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def table(self) -> DataFrame:
        """A row for each input. `rule_error` is relative to the differences, and `max_ulp` is the device's error."""

        columns = ["input", "status", "points", "kinks", "wrong", "rule_error", "max_ulp", "reason"]
        return data_frame([vars(row) for row in self._rows], columns=columns)

    def __repr__(self) -> str:
        return f"gradcheck of {self.op}: {self.status}. {self.reason}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(index=False, na_rep="", float_format="{:.3g}".format)
        return f"<p>gradcheck of {html.escape(self.op)}: <b>{self.status}</b>. {html.escape(self.reason)}</p>{table}"


def worst_of(rows: Sequence[InputCheck]) -> InputCheck:
    return min(rows, key=lambda row: _WORST_FIRST.index(row.status))
