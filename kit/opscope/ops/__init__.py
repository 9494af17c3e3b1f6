"""The ops: their records, references, error bounds and routes."""

from .attributes import Attribute
from .faults import Explanation, Suspect
from .op import Call, Op, Spec
from .reference import Reference
from .registry import OPS, find_op, op_named
from .route import Route

__all__ = [
    "OPS",
    "Attribute",
    "Call",
    "Explanation",
    "Op",
    "Reference",
    "Route",
    "Spec",
    "Suspect",
    "find_op",
    "op_named",
]
