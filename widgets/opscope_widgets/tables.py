"""The table of `opscope.check`, a report's matrix and a model's trace. An entry of each opens in an Explorer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ipywidgets
import traitlets as t

from opscope import Case, OpscopeError, Report, Result
from opscope.views.tables import matrix_contents, run_of_cell, run_of_row, table_rows
from opscope.views.trace import trace_contents

from .assets import script
from .explorer import Explorer
from .ordered import OrderedWidget


class _Entries(OrderedWidget):
    contents: Any = t.Any().tag(sync=True)
    selected: Any = t.Int(None, allow_none=True).tag(sync=True)
    problem = t.Unicode().tag(sync=True)


class _Table(_Entries):
    _esm = script("table.js")


class _Matrix(_Entries):
    _esm = script("matrix.js")


class _Trace(_Entries):
    _esm = script("trace.js")


class _AboveExplorer(ipywidgets.VBox):  # type: ignore[misc]
    """`run_of` gives the Result of the entry at a position, or its case, device and route."""

    selected: Any = t.Int(None, allow_none=True, help="The position in the table of the row or cell that is open.")

    def __init__(self, entries: _Entries, run_of: Callable[[int], Result | tuple[Case, str, Any]]) -> None:
        self.explorer: Explorer | None = None
        self._entries, self._run_of = entries, run_of
        super().__init__([entries])
        t.link((entries, "selected"), (self, "selected"))
        self.observe(self._open, "selected")

    def _open(self, _: Any) -> None:
        if self.selected is None:
            return
        try:
            entry = self._run_of(self.selected)
            if self.explorer is not None:
                self.explorer.open_result(entry) if isinstance(entry, Result) else self.explorer.open_case(*entry)
            elif isinstance(entry, Result):
                self.explorer = Explorer(entry)
            else:
                self.explorer = Explorer(entry[0], device=entry[1], route=entry[2])
            self.children, self._entries.problem = [self._entries, self.explorer], ""
        except OpscopeError as problem:
            # The case of another entry must not stay on screen as if it were this one's.
            self.children, self._entries.problem = [self._entries], str(problem)


class ResultsTable(_AboveExplorer):
    """Shows what `opscope.check` returned.

    `cases` is needed only for cases that came from no file, and `routes` only for your own kernels.
    """

    def __init__(self, table: Any, *, cases: Sequence[Case] = (), routes: Any = ()) -> None:
        rows, cases = table_rows(table), list(cases)
        super().__init__(_Table(contents=rows), lambda position: run_of_row(rows[position], cases, routes))
        self._table = table

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Carries the plain table too, for viewers that have no widgets."""
        html = self._table.filter(["status", "case", "device", "route", "max_ulp", "cause"]).to_html(max_rows=12)
        return {**super()._repr_mimebundle_(**options), "text/html": html}


class StatusMatrix(_AboveExplorer):
    """Shows what `opscope.report` returned, or a report saved as JSON. With `older`, it marks what has changed."""

    def __init__(self, report: Any, *, older: Any = None) -> None:
        self._report = report = report if isinstance(report, Report) else Report.load(report)
        super().__init__(_Matrix(contents=matrix_contents(report, older)), partial(run_of_cell, report))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Carries the plain table too, for viewers that have no widgets."""
        report = self._report
        return {**super()._repr_mimebundle_(**options), "text/plain": repr(report), "text/html": report._repr_html_()}


class TraceView(_AboveExplorer):
    """Shows what `opscope.trace` returned. The first op at fault is open, and a click opens any other."""

    def __init__(self, trace: Any) -> None:
        super().__init__(_Trace(contents=trace_contents(trace)), trace.result)
        self._trace, self.selected = trace, next(iter(trace.faults), None)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Carries the static picture too, for viewers that have no widgets."""
        return {**super()._repr_mimebundle_(**options), **self._trace._repr_mimebundle_()}
