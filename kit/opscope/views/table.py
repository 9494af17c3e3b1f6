"""The rows of `check`, for a table whose rows open in the Explorer."""

import math
from collections.abc import Sequence
from typing import Any

from ..cases import Case
from ..errors import OpscopeError
from ..readers import load
from ..runner.batch import COLUMNS
from ..runner.wording import amount


def table_rows(frame: Any) -> list[dict[str, str]]:
    if missing := [name for name in COLUMNS if name not in getattr(frame, "columns", ())]:
        raise OpscopeError(f"Expected the table that opscope.check returns; this one has no {missing[0]!r} column.")
    rows = frame[list(COLUMNS)].to_dict("records")
    return [{name: _text(value) for name, value in row.items()} for row in rows]


def _text(value: Any) -> str:
    return ("" if math.isnan(value) else amount(value)) if isinstance(value, float) else str(value)


def case_of_row(row: dict[str, str], cases: Sequence[Case]) -> Case:
    """The row's case: among those given, or else in its file."""
    if row["status"] == "error" and not row["op"]:
        raise OpscopeError(row["reason"])

    def matching(candidates: Sequence[Case]) -> list[Case]:
        return [case for case in candidates if (case.file, case.name) == (row["file"], row["case"])]

    found = matching(cases) or (matching(load(row["file"], op=row["op"])) if row["file"] else [])
    if len(found) != 1:
        problem = (
            "Several cases share this name; give each its own."
            if found
            else "Pass the cases that were checked as cases=."
        )
        raise OpscopeError(f"The case {row['case']!r} cannot be told from its row. {problem}")
    return found[0]
