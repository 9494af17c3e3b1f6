"""Fixture files as cases: one module a format."""

from .discovery import Unreadable, load, scan

__all__ = ["Unreadable", "load", "scan"]
