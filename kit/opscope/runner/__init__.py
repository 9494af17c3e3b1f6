"""Runs cases and judges what comes out."""

from .batch import check
from .catalogue import list_devices, list_ops, list_routes
from .result import Result
from .single import assert_close, compare, run

__all__ = ["Result", "assert_close", "check", "compare", "list_devices", "list_ops", "list_routes", "run"]
