"""Fixture files as cases: one module a format."""

from .call_spec import is_call_spec, names_a_call, read_call
from .discovery import load, scan
from .entry import Unreadable
from .saving import save

__all__ = ["Unreadable", "is_call_spec", "load", "names_a_call", "read_call", "save", "scan"]
