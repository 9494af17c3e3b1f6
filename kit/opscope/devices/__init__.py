"""Devices execute a Plan or a Python function, and know nothing about ops."""

from .device import Device, Tensor
from .host import NUMPY, PYTHON, HostDevice
from .lookup import all_devices, find_device
from .plan import (
    MAX_WORKGROUPS,
    Binding,
    Buffer,
    Effort,
    Harness,
    HostProgram,
    Origin,
    Ownership,
    Pass,
    Plan,
    Program,
    Staging,
    grid,
)
