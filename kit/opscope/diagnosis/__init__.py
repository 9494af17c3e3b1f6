"""Why an output missed its tolerance. A cause is named only if it reproduces the output."""

from .diagnose import Finding, diagnose, number, stray_write
from .unwritten import POISON, poisoned, unwritten_cells

__all__ = ["POISON", "Finding", "diagnose", "number", "poisoned", "stray_write", "unwritten_cells"]
