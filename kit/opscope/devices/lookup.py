"""From a device's name to the device."""

from collections.abc import Sequence
from typing import Any

from ..errors import OpscopeError, UnsupportedError, unknown_name
from . import browser_link, browser_page
from .device import Device
from .host import NUMPY, NUMPY_FTZ
from .pytorch import torch_device, torch_devices


def _adapters() -> Sequence[Device]:
    from .webgpu import adapters  # Importing wgpu takes half a second that NumPy users need not pay.

    return adapters()


def all_devices(*, with_torch: bool = True) -> list[Device]:
    """The NumPy devices, the WebGPU adapters and PyTorch's, best first. Inside `with_browser`, also the browser's."""
    browser = browser_link.LINK.device
    found = [NUMPY, NUMPY_FTZ, *_adapters(), *(torch_devices() if with_torch else ())]
    return [*found, browser] if browser and browser_page.may_wait() else found


def default_devices() -> list[Device]:
    """Those that a case may run on when none is named, best first."""
    return [*_adapters(), NUMPY]


def find_device(spec: Any = None) -> Device:
    """None gives the best adapter, or `numpy` where there is none."""
    if isinstance(spec, Device):
        return spec
    if spec is None:
        return default_devices()[0]
    name = str(spec).strip().lower()
    for device in (NUMPY, NUMPY_FTZ):
        if name == device.name:
            return device
    if name == browser_link.NAME:
        return browser_link.connected()
    backend, _, wanted = name.partition(":")
    if "," in backend:
        raise OpscopeError(f"{spec!r} is several devices. Give a list, or --device once for each.", field="device")
    if backend == "torch":
        return torch_device(wanted.strip())
    if backend != "wgpu":
        raise OpscopeError(
            unknown_name("device", spec, ["numpy", "numpy:ftz", "wgpu", "browser", "torch"]), field="device"
        )
    if not _adapters():
        raise UnsupportedError(
            "No WebGPU adapter was found. On Linux, `opscope drivers install` fetches a software "
            "driver; device='numpy' works everywhere.",
            field="device",
        )
    for adapter in _adapters():
        if name == adapter.name or wanted.strip() in adapter.description.lower():
            return adapter
    found = "; ".join(f"{adapter.name} is {adapter.description}" for adapter in _adapters())
    raise OpscopeError(f"No adapter matches the device {spec!r}. Here, {found}.", field="device")
