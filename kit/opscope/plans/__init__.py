"""What a route hands to a device, and the strided views that it addresses memory through."""

from .plan import MAX_WORKGROUPS, Binding, Buffer, HostProgram, Ownership, Pass, Plan, Program, grid
from .view import View, fuse, halves, storage_of

__all__ = [
    "MAX_WORKGROUPS",
    "Binding",
    "Buffer",
    "HostProgram",
    "Ownership",
    "Pass",
    "Plan",
    "Program",
    "View",
    "fuse",
    "grid",
    "halves",
    "storage_of",
]
