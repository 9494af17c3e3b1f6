"""Jupyter widgets for opscope."""

from .explorer import Explorer
from .results_table import ResultsTable

__all__ = ["Explorer", "ResultsTable"]
