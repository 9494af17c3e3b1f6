"""Run a tensor op on a device, and see whether the result is right, where it is wrong, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import OpscopeError

if TYPE_CHECKING:
    from .accuracy import Tolerance
    from .cases import Case, fixture
    from .readers import load
    from .runner import Result, assert_close, check, compare, list_devices, list_ops, list_routes, run

__all__ = [
    "Case",
    "OpscopeError",
    "Result",
    "Tolerance",
    "assert_close",
    "check",
    "compare",
    "fixture",
    "list_devices",
    "list_ops",
    "list_routes",
    "load",
    "run",
]

_HOMES = {"Tolerance": "accuracy", "Case": "cases", "fixture": "cases", "load": "readers"}


def __getattr__(name: str) -> Any:
    """Loads NumPy, ml_dtypes and the rest on first use, so that the import itself is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'opscope' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES.get(name, 'runner')}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
