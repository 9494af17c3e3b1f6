"""Running sums and products along an axis."""

from .table import OPS

__all__ = ["OPS"]
