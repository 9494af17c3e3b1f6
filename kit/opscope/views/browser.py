"""What the widgets need to offer the browser's GPU."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from ..devices import all_devices, pytorch
from ..devices.browser_link import LINK, NAME
from ..errors import OpscopeError
from ..ops import Call
from ..runner.result import Result
from ..tools.profiling import Profile

T = TypeVar("T")

_DEPTH = 4


def is_browser(device: str) -> bool:
    return device.strip().lower() == NAME


def device_options() -> list[tuple[str, str]]:
    """The browser's GPU is on offer before it is connected, and says what it is afterwards."""
    browser = LINK.device
    # Importing PyTorch takes seconds, so until then only its best device is on offer.
    devices = all_devices(with_torch="torch" in sys.modules)
    found = {device.name: "" if device.backend == "numpy" else device.description for device in devices}
    if pytorch.is_installed() and "torch" not in sys.modules:
        found["torch"] = "PyTorch's best device"
    return list({**found, NAME: browser.description if browser else "this browser's GPU"}.items())


def with_findings(value: T) -> T:
    """A Result finds its causes only when asked, by more runs. Later, a cell could not wait for those."""
    for result in _results(value, _DEPTH):
        if result.run and result.run.device.name == NAME:
            with suppress(OpscopeError):  # Asking again will raise it where it belongs.
                _ = result.findings, result.notes, result.trace and result.trace.blame
    return value


def _results(value: Any, depth: int) -> Iterator[Result]:
    if isinstance(value, Result):
        yield value
    elif isinstance(value, Profile):
        yield value.result
    elif depth and not isinstance(value, Call):
        is_ours = type(value).__module__.startswith("opscope.")
        inside = getattr(value, "__dict__", ()) if is_ours else value
        parts = inside.values() if isinstance(inside, Mapping) else inside if isinstance(inside, list | tuple) else ()
        for part in list(parts):
            yield from _results(part, depth - 1)
