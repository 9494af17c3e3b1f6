"""Run a tensor op on a device, and see whether the result is right, where it is wrong, and why."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import OpscopeError

if TYPE_CHECKING:
    from . import expr
    from .cases import Case, Tolerance, fixture
    from .debugging import export_test, hunt, reveal_sum, shrink
    from .exhaustive import exhaust
    from .expressions.gradcheck import gradcheck
    from .portability import DeviceProfile, compare_devices, probe
    from .profiling import profile, sweep, tune
    from .readers import load, save
    from .reports import Report, report
    from .runner import Result, assert_close, check, compare, list_devices, list_ops, list_routes, run
    from .shaders import wgsl

__all__ = [
    "Case",
    "DeviceProfile",
    "OpscopeError",
    "Report",
    "Result",
    "Tolerance",
    "assert_close",
    "check",
    "compare",
    "compare_devices",
    "exhaust",
    "export_test",
    "expr",
    "fixture",
    "gradcheck",
    "hunt",
    "list_devices",
    "list_ops",
    "list_routes",
    "load",
    "probe",
    "profile",
    "report",
    "reveal_sum",
    "run",
    "save",
    "shrink",
    "sweep",
    "tune",
    "wgsl",
]

_HOMES = {
    **dict.fromkeys(("Case", "Tolerance", "fixture"), "cases"),
    **dict.fromkeys(("load", "save"), "readers"),
    **dict.fromkeys(("export_test", "hunt", "reveal_sum", "shrink"), "debugging"),
    **dict.fromkeys(("profile", "sweep", "tune"), "profiling"),
    **dict.fromkeys(("DeviceProfile", "compare_devices", "probe"), "portability"),
    "exhaust": "exhaustive",
    "gradcheck": "expressions",
    **dict.fromkeys(("Report", "report"), "reports"),
    "wgsl": "shaders",
}


def __getattr__(name: str) -> Any:
    """Loads NumPy, ml_dtypes and the rest on first use, so that the import itself is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'opscope' has no attribute {name!r}")
    if name == "expr":
        return import_module(".expr", __name__)
    globals()[name] = getattr(import_module(f".{_HOMES.get(name, 'runner')}", __name__), name)
    return globals()[name]


def load_ipython_extension(shell: Any) -> None:
    """Adds the cell magics. Importing opscope in IPython does this too."""
    import_module(".magics", __name__).register(shell)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)


def __dir__() -> list[str]:
    return __all__
