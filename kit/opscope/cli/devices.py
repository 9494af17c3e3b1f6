"""`opscope devices`, `opscope drivers install` and `opscope probe`."""

import argparse
import sys

from ..devices import all_devices, drivers
from ..files import check_replaceable
from ..tools.portability.device_profile import PROFILE_JSON, DeviceProfile, probe
from .text import say


def _has_adapter() -> bool:
    """Mesa's OpenGL adapter does not count: it lacks subgroups and 64-bit types."""
    return any(
        device.backend == "wgpu" and "OpenGL" not in device.description for device in all_devices(with_torch=False)
    )


def run_devices(_: argparse.Namespace) -> int:
    for device in all_devices():
        features = f" [{', '.join(sorted(device.features))}]" if device.features else ""
        print(f"{device.name:<10} {device.description}{features}")
    if sys.platform == "linux" and not _has_adapter():
        print("There is no Vulkan adapter. `opscope drivers install` fetches a software one, without root.")
    return 0


def run_drivers(arguments: argparse.Namespace) -> int:
    if arguments.if_missing and _has_adapter():
        return 0
    if not drivers.installed_manifests():
        print("Fetching Mesa's software Vulkan driver (about 80 MB) ...", flush=True)
    print(f"The software driver is in {drivers.install()}.")
    return 0


def run_probe(arguments: argparse.Namespace) -> int:
    others = [DeviceProfile.load(source) for source in arguments.diff or ()]
    if arguments.out:
        check_replaceable(arguments.out, PROFILE_JSON.is_own, arguments.diff or ())
    profile = probe(arguments.device)
    if arguments.out:
        profile.save(arguments.out)
    if not others:
        _say_lines(repr(profile))
        return 0
    differences = profile.diff(*others)
    for number, description in enumerate(differences.columns, 1):
        say(f"{number}: {description}")
    if differences.empty:
        say("They do not differ.")
        return 0
    differences.columns = list(range(1, len(others) + 2))
    _say_lines(differences.droplevel("group").rename_axis(None).to_string())
    return 0


def _say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(line)
