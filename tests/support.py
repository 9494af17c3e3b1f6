"""What several test files share."""

import importlib
import os
import shutil

import pytest

import opscope
from opscope import bundled
from opscope.devices import all_devices, find_device
from opscope.errors import UnsupportedError
from opscope.ops.calls import make_call
from opscope.ops.choice import eligible_routes
from opscope.ops.run import run_route
from opscope.runner.request import make_case
from opscope.runner.result import Result

DRIVERS = {"mesa26": "Mesa 26", "mesa22": "Mesa 22", "swiftshader": "SwiftShader"}
# Rounded from a calibration of Mesa 26 on two cores, in picoseconds.
SOFTWARE_COSTS = {
    **{"cores": 2, "width": 8, "pass": 76_000_000, "spread": 17_000_000, "workgroup": 30_000, "thread": 9000},
    **{"source": 12, "barriers": 60_000, "turns": 7000, "loads": 1300, "stores": 19_000, "words": 3400},
    **{"broadcasts": 0, "scattered": 0, "jumps": 4500, "addresses": 900, "arithmetic": 400, "divisions": 33_000},
    "shuffles": 0,
}
REDUCE_MEAN = bundled.folder("data") / "reduce_mean.test.json"


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("OPSCOPE_CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def peer(name):
    """A library of the extra `peers`, which is too large to install for the default tests."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"{name} (pip install '.[peers]')")


def driver(name):
    if name in DRIVERS:
        return next(
            (d for d in all_devices(with_torch=False) if DRIVERS[name] in d.description and "Vulkan" in d.description),
            None,
        )
    try:
        return find_device(name)
    except UnsupportedError:
        return None


def by_every_route(op, *inputs, device, dtype=None, layout=None, inplace=None, **attrs):
    """Each eligible sound route with its Result, all judged by one reference."""
    call = make_call(*make_case(op, inputs, dtype=dtype, layout=layout, inplace=inplace, **attrs))
    return [(route, Result.of_run(run_route(call, device, route), None)) for route in eligible_routes(call, device)]


def causes(result):
    return [finding.cause for finding in result.causes]


def assert_sound(route, result):
    """Passes, or misses only by the gaps that the route declares."""
    assert set(causes(result)) <= set(route.gaps), f"{result.case}\n{result!r}"


def error_of(function, *args, **kwargs):
    with pytest.raises(opscope.OpscopeError) as caught:
        function(*args, **kwargs)
    return str(caught.value)
