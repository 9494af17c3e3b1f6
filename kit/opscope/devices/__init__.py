"""Devices execute a Plan or a Python function, and know nothing about ops."""

from .device import Device, Tensor
from .host import NUMPY, PYTHON, HostDevice
from .lookup import all_devices, find_device

__all__ = ["NUMPY", "PYTHON", "Device", "HostDevice", "Tensor", "all_devices", "find_device"]
