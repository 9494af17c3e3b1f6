"""Jupyter widgets for opscope."""

from .browser import with_browser
from .explorer import Explorer, RouteProfiler
from .float_inspector import FloatInspector
from .tables import ResultsTable, StatusMatrix, TraceView

__all__ = ["Explorer", "FloatInspector", "ResultsTable", "RouteProfiler", "StatusMatrix", "TraceView", "with_browser"]
