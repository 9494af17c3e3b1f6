"""`opscope devices` and `opscope drivers install`."""

import sys

from ..devices import all_devices, drivers


def _has_adapter() -> bool:
    """Mesa's OpenGL adapter does not count: it lacks subgroups and 64-bit types."""
    return any(device.backend == "wgpu" and "OpenGL" not in device.description for device in all_devices())


def show_devices() -> int:
    for device in all_devices():
        features = f" [{', '.join(sorted(device.features))}]" if device.features else ""
        print(f"{device.name:<10} {device.description}{features}")
    if sys.platform == "linux" and not _has_adapter():
        print("There is no Vulkan adapter. `opscope drivers install` fetches a software one, without root.")
    return 0


def install_driver(only_if_missing: bool) -> int:
    if only_if_missing and _has_adapter():
        return 0
    if not drivers.installed_manifests():
        print("Fetching Mesa's software Vulkan driver (about 80 MB) ...", flush=True)
    print(f"The software driver is in {drivers.install()}.")
    return 0
