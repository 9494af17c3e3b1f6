"""Devices for the tests. A missing driver or browser is a skip, and in CI a failure."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from opscope.devices import all_devices, tuning_store
from selection import pytest_collection_modifyitems, pytest_terminal_summary  # noqa: F401  pytest finds hooks here.
from support import DRIVERS, SOFTWARE_COSTS, chromium, driver, missing, peer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--all-drivers", action="store_true", help="run on Mesa 22, Mesa 26 and SwiftShader, and run the thorough tests"
    )


def pytest_configure(config):
    # For the workers, which have a core each.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Chromium ships SwiftShader, as a driver that Vulkan does not find by itself.
    folders = [Path("/usr/lib/chromium"), *([Path(chromium()).resolve().parent] if chromium() else [])]
    manifests = [folder / "vk_swiftshader_icd.json" for folder in folders]
    if config.getoption("--all-drivers") and (found := [str(path) for path in manifests if path.exists()]):
        os.environ.setdefault("VK_ADD_DRIVER_FILES", found[0])


@pytest.fixture(scope="session", autouse=True)
def fixed_costs(tmp_path_factory):
    """A calibration beside other tests, or the user's tuning, would change which routes `auto` takes."""
    os.environ["OPSCOPE_TUNING_DIR"] = str(tmp_path_factory.mktemp("tuning"))
    for device in all_devices(with_torch=False):
        if device.backend == "wgpu":
            tuning_store.save(device.description, SOFTWARE_COSTS)


def pytest_generate_tests(metafunc):
    adapters = list(DRIVERS) if metafunc.config.getoption("--all-drivers") else ["wgpu"]
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", ["numpy", "numpy:ftz", *adapters], indirect=True)
    if "adapter" in metafunc.fixturenames:
        metafunc.parametrize("adapter", adapters, indirect=True)


def _found(name):
    return driver(name) or missing(f"the {name} driver (`opscope drivers install` fetches Mesa 26)")


@pytest.fixture(scope="session")
def device(request):
    return _found(request.param)


@pytest.fixture(scope="session")
def adapter(request):
    return _found(request.param)


@pytest.fixture(scope="session")
def best_adapter():
    return _found("wgpu")


@pytest.fixture
def torch():
    peer("torch").manual_seed(0)
    return peer("torch")


@pytest.fixture
def bfloat16_operands():
    """PyTorch's float32 products round their operands, where the CPU has AMX."""
    setting = peer("torch").backends.mkldnn.matmul
    before, setting.fp32_precision = setting.fp32_precision, "bf16"
    yield
    setting.fp32_precision = before


@pytest.fixture(scope="session")
def lab():
    from lab import running_lab  # Only the browser tests pay for importing Playwright.

    with running_lab(chromium() or missing("Chromium on the PATH, or in OPSCOPE_CHROMIUM")) as running:
        yield running
