"""The cost model that `auto` chooses by, its calibration, and the files that keep it."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope.devices import tuning_store
from opscope.devices.costs import Costs
from opscope.devices.webgpu import WebGpuDevice
from opscope.ops import calibration
from opscope.ops.calibration import call_of_shapes
from opscope.ops.choice import auto_route, eligible_routes
from opscope.tools.profiling import tuning
from opscope.tools.profiling.tuning import tune
from support import SOFTWARE_COSTS, error_of

VERSION_1 = (Path(__file__).parent / "released/tuning.json").read_text()
ROWS = "reduce.shared_rows"
# A made-up GPU: many wide cores, on which barriers are cheap and scattered loads are dear.
GPU_COSTS = dict.fromkeys(SOFTWARE_COSTS, 0) | {
    **{"cores": 32, "width": 512, "pass": 4_000_000, "workgroup": 2000, "turns": 8000, "loads": 60_000},
    **{"stores": 30_000, "words": 20_000, "scattered": 400_000, "barriers": 20_000, "arithmetic": 2000},
    **{"divisions": 30_000, "shuffles": 10_000, "broadcasts": 20_000},
}
LONG_SUM = opscope.Case("reduce_sum", (np.ones(1 << 18, np.float32),))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSCOPE_TUNING_DIR", str(tmp_path))
    monkeypatch.setattr(tuning_store.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "tuning.json"


@pytest.fixture
def reopen(best_adapter, store):
    """Makes the adapter's device as a new process would find it, so that the shared one is never tuned."""

    def device():
        fresh = WebGpuDevice(best_adapter._adapter, best_adapter.name)
        fresh._device = best_adapter._device
        return fresh

    return device


@pytest.fixture
def measured(monkeypatch):
    """The numbers that each further calibration will find."""
    queue = []
    for module in (calibration, tuning):
        monkeypatch.setattr(module, "measure_costs", lambda *_: Costs.of_numbers(queue.pop(0)))
    return queue


def chosen(case, device):
    return opscope.list_routes(case, device=device).query("chosen").iloc[0]


def random_calls(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        a, b, c = (4 * int(size) for size in 2 ** random.uniform(2, 7, 3))
        yield call_of_shapes("reduce_sum", (a, b * c // 8), axes=[int(random.integers(2))])
        yield call_of_shapes("softmax", (a, b * 4))
        yield call_of_shapes("matmul", (a, b), (b, c))


@pytest.mark.parametrize("numbers", [SOFTWARE_COSTS, GPU_COSTS], ids=["cpu", "gpu"])
def test_noisy_trials_of_a_known_device_lead_to_its_fastest_routes(reopen, monkeypatch, numbers):
    device, true, random = reopen(), Costs.of_numbers(numbers), np.random.default_rng(0)
    device.is_cpu, device.subgroup_size, device.step_seconds = true.width == 8, min(true.width, 32), (0, 0)
    monkeypatch.setattr(
        calibration, "_seconds", lambda plans, *_: [true.seconds(plan) * random.uniform(0.93, 1.07) for plan in plans]
    )
    fitted = calibration.measure_costs(device)
    for call in random_calls(12):
        plans = [route.program(call, device) for route in eligible_routes(call, device) if not route.is_fallback]
        assert true.seconds(auto_route(call, device, fitted)[1]) <= 1.25 * min(map(true.seconds, plans)), call.specs


def test_the_choice_follows_the_device(reopen):
    def route(numbers):
        return auto_route(call_of_shapes("softmax", (256, 4096)), reopen(), Costs.of_numbers(numbers))[0].name

    assert (route(SOFTWARE_COSTS), route(GPU_COSTS)) == ("row_runs", "online")


def test_a_time_is_that_of_the_busiest_core(best_adapter):
    """Five workgroups of 64 on two cores leave three to one, in 24 turns of 8 threads, each with one store."""
    costs = Costs.of_numbers(dict.fromkeys(SOFTWARE_COSTS, 0) | {"cores": 2, "width": 8, "pass": 1000, "stores": 1})
    call = call_of_shapes("neg", (300,))
    plan = next(route for route in call.op.routes if route.name == "scalar").program(call, best_adapter)
    assert costs.seconds(plan) == pytest.approx(1024e-12, rel=1e-6, abs=0)


def test_a_device_is_calibrated_once_and_not_for_a_tiny_case(reopen, measured, store):
    assert opscope.run("reduce_sum", np.ones((3, 5), np.float32), device=reopen()).passed
    measured += [SOFTWARE_COSTS, GPU_COSTS]
    assert [chosen(LONG_SUM, reopen()).route for _ in range(2)] == ["row_runs"] * 2
    assert measured == [GPU_COSTS] and not store.exists()
    (cached,) = store.parent.glob("cache/*/*.json")
    cached.write_text("{")
    assert chosen(LONG_SUM, reopen()).route == chosen(LONG_SUM, reopen()).route != "row_runs"


def test_a_cache_that_cannot_be_written_stops_nothing(reopen, measured, store):
    (store.parent / "cache").write_text("a file in the way")
    measured.append(SOFTWARE_COSTS)
    assert opscope.run(LONG_SUM, device=reopen()).route == "row_runs"


def test_tuning_is_stored_used_and_forgotten(store, reopen, measured):
    device = reopen()
    store.write_text(VERSION_1.replace("Mesa 26.2.0, llvmpipe (LLVM 21.1.0, 256 bits), Vulkan", device.description))
    before = tuning_store.load(device.description)
    measured += [SOFTWARE_COSTS, GPU_COSTS]
    assert chosen(LONG_SUM, device).route == "row_runs"
    assert tune(device).set_index("threshold").gain["reduce.all"] > 0
    assert before and tuning_store.load(device.description) == before | GPU_COSTS
    assert "tuned costs, in place of row_runs" in chosen(LONG_SUM, reopen()).reason
    result = opscope.run(LONG_SUM, device=device)
    assert result.passed and result.route != "row_runs"

    table = tune(device, forget=True)
    assert (table.default == table.tuned).all() and not table.gain.any()
    assert chosen(LONG_SUM, device).route == "row_runs"
    assert json.loads(store.read_text()) == {"version": 1, "adapters": {"Another adapter": {ROWS: 64}}}


def test_real_timings_give_costs_and_a_table(reopen):
    assert list(tune(device := reopen(), seconds=0)) == ["threshold", "meaning", "default", "tuned", "gain"]
    assert Costs.of_numbers(tuning_store.load(device.description)).each.any()
    assert (opscope.profile(LONG_SUM, device=device, seconds=0).table.predicted > 0).all()


def test_an_interrupt_leaves_no_trace(store, reopen, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(calibration, "_seconds", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tune(device := reopen())
    assert device.costs is None and not list(store.parent.iterdir())


def test_version_1_opens(store):
    store.write_text(VERSION_1)
    assert tuning_store.load("Another adapter") == {ROWS: 64}
    assert tuning_store.load("Another adapter, with a newer driver") == {}


def test_a_file_edited_by_hand_opens(store):
    edited = VERSION_1.replace(": 64", ': "64", /* faster here */').replace('"version": 1', '"version": 1.0')
    store.write_text(edited, encoding="utf-16")
    assert tuning_store.load("Another adapter") == {ROWS: 64}


@pytest.mark.parametrize(
    "text",
    [
        *("\xff{", "[]", "[" * 100_000, " " * 2_000_000, '{"version": "1"}', '{"version": 1, "adapters": []}'),
        *(VERSION_1.replace(": 64", f": {bad}") for bad in ("-1", "1.5", "NaN", "true", '"six"', "9" * 30, "9" * 5000)),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_a_damaged_file_warns_once_and_is_never_replaced(store, text):
    store.write_text(text, encoding="latin-1")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert tuning_store.load("Another adapter") == tuning_store.load("A third") == {}
    assert [str(store) in str(warning.message) for warning in caught] == [True]
    assert "Mend or delete it" in error_of(tuning_store.save, "A third", {ROWS: 9})
    assert store.read_text(encoding="latin-1") == text


@pytest.mark.parametrize("forget", [False, True])
def test_a_newer_file_is_ignored_and_never_overwritten(store, reopen, forget):
    store.write_text(newer := '{"version": 2, "adapters": "anything"}')
    with pytest.warns(UserWarning, match="tuning.json: it is from a newer"):
        assert tuning_store.load(reopen().description) == {}
    assert "newer opscope" in error_of(tune, reopen(), forget=forget)
    assert store.read_text() == newer


def test_bad_arguments_are_named(store):
    assert "device='wgpu'" in error_of(tune, "numpy")
    assert "seconds" in error_of(tune, seconds=-1)
    assert "forget" in error_of(tune, forget="no")
