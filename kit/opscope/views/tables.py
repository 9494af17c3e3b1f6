"""The rows of `check` and the cells of a report as plain data, and the case behind each."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import OpscopeError
from ..ops import Route, find_op
from ..ops.user_functions.kernel import as_route
from ..readers import load
from ..runner.batch import COLUMNS
from ..runner.request import make_case
from ..runner.wording import amount
from ..tensors import Case
from ..tools.reports import CHECKS, GLYPHS
from ..tools.reports.checks import case_behind
from ..tools.reports.document import ABSENT, Report


def table_rows(frame: Any) -> list[dict[str, str]]:
    if missing := [name for name in COLUMNS if name not in getattr(frame, "columns", ())]:
        raise OpscopeError(f"Expected the table that opscope.check returns; this one has no {missing[0]!r} column.")
    rows = frame[list(COLUMNS)].to_dict("records")
    return [{name: _text(value) for name, value in row.items()} for row in rows]


def _text(value: Any) -> str:
    return ("" if math.isnan(value) else amount(value)) if isinstance(value, float) else str(value)


def _case_of_row(row: dict[str, str], cases: Sequence[Case]) -> Case:
    """The row's case: among those given, or else in its file."""
    if row["status"] == "error" and not row["op"]:
        raise OpscopeError(row["reason"])

    def matching(candidates: Sequence[Case]) -> list[Case]:
        return [case for case in candidates if (case.file, case.name) == (row["file"], row["case"])]

    found = matching(cases) or (matching(load(row["file"], op=row["op"])) if row["file"] else [])
    if len(found) > 1:
        found = [case for case in found if make_case(case)[0].name == row["op"]] or found
    if len(found) != 1:
        problem = (
            "Several cases share this name; give each its own, as in Case(..., name='first')."
            if found
            else "Pass the cases that were checked as cases=."
        )
        raise OpscopeError(f"The case {row['case']!r} cannot be told from its row. {problem}")
    return found[0]


def run_of_row(row: dict[str, str], cases: Sequence[Case], kernels: Any) -> tuple[Case, str, Any]:
    """The row's case, device and route. A table holds only the name of a user's kernel, so that must be given."""
    case, name, is_python = _case_of_row(row, cases), row["route"] or "auto", row["device"] == "python"
    if isinstance(kernels, Mapping):
        kernels = [kernel for op, kernel in kernels.items() if find_op(op).name == row["op"]]
    for kernel in kernels if isinstance(kernels, list | tuple) else [kernels]:
        if isinstance(route := as_route(kernel), Route) and route.name == name:
            return case, "numpy" if is_python else row["device"], kernel
    built_in = ["auto", "all", *(route.name for route in make_case(case)[0].routes)]
    if is_python or name.partition(":")[0] not in built_in:
        raise OpscopeError(
            f"This row ran by {name!r}, which is none of opscope's routes. If that is your own kernel, "
            "pass it to ResultsTable as routes=, as you did to check."
        )
    return case, row["device"], name


def matrix_contents(report: Report, older: Any) -> dict[str, Any]:
    """`cells` are in the order of the report's table, and a row lists its own by their positions."""
    table, changes = report.data, [] if older is None else list(report.diff(older).itertuples())
    was = {(one.call, one.device, one.dtype, one.check): one.old for one in changes}
    columns = [(*setting, check) for setting in table.settings for check in CHECKS]
    positions = {cell.place: i for i, cell in enumerate(table.cells)}
    lines = {row.call: i for i, row in enumerate(table.rows)}
    return {
        "checks": list(CHECKS.items()),
        "glyphs": GLYPHS,
        "settings": [{"device": name, "dtype": dtype, "about": table.devices[name]} for name, dtype in table.settings],
        "rows": [
            {"call": row.call, "op": row.op, "group": row.group}
            | {"cells": [positions.get((row.call, *column)) for column in columns]}
            for row in table.rows
        ],
        "cells": [
            {"row": lines[cell.call], "column": columns.index(cell.place[1:])}
            | {"status": cell.status, "reason": cell.reason, "was": was.get(cell.place)}
            for cell in table.cells
        ],
        "changes": None if older is None else {"gone": sum(one.new == ABSENT for one in changes)},
    }


def run_of_cell(report: Report, position: int) -> tuple[Case, str, Any]:
    """The cell's case, device and route."""
    if not 0 <= position < len(cells := report.data.cells):
        raise OpscopeError(f"selected is a position in the report's table, from 0 to {len(cells) - 1}.")
    return case_behind(cells[position], report.case_of(cells[position].call)), cells[position].device, "auto"
