"""The reductions."""

from .table import OPS

__all__ = ["OPS"]
