"""Tolerances, the model that error bounds are derived in, and the plain comparison."""

from .comparison import Cells, Comparison, same_value
from .model import UNBOUNDED, ErrorModel
from .tolerance import PRESETS, Tolerance, ToleranceSpec, Workload, resolve_tolerance

__all__ = [
    "PRESETS",
    "UNBOUNDED",
    "Cells",
    "Comparison",
    "ErrorModel",
    "Tolerance",
    "ToleranceSpec",
    "Workload",
    "resolve_tolerance",
    "same_value",
]
