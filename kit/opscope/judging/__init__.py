"""All judging: the reference, its noise, the comparison, and the causes of a miss."""

from .comparison import Cells, Comparison, same_value
from .diagnose import diagnose
from .finding import Finding, number, trap_finding
from .noise import Noise
from .reference import Reference
from .suspect import ARRAYS_ULP, Explanation, Suspect, arrays_tolerance

__all__ = [
    "ARRAYS_ULP",
    "Cells",
    "Comparison",
    "Explanation",
    "Finding",
    "Noise",
    "Reference",
    "Suspect",
    "arrays_tolerance",
    "diagnose",
    "number",
    "same_value",
    "trap_finding",
]
