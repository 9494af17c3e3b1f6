"""What a real GPU brings: a device that gets lost, a watchdog, and no float64."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope import fixture
from opscope.devices import drivers, lookup, watchdog
from opscope.tensors.arrays import moved
from support import error_of, missing, peer

LOSING = """
import os, pathlib, pytest, opscope
from opscope_widgets import Explorer

lose, x = pathlib.Path(os.environ["LOSE_DEVICE"]).touch, opscope.fixture("normal", (16, 16))
assert not opscope.devices.find_device().is_cpu
for work in (lambda: opscope.run("neg", x), lambda: opscope.profile("neg", x, seconds=0.01).result):
    assert opscope.run("neg", x)
    lose()
    with pytest.raises(opscope.OpscopeError, match="was lost"):
        work()
assert work()
explorer = Explorer(opscope.Case("neg", [x]))
lose()
explorer.seed = 1
assert "was lost" in explorer.error
explorer.seed = 2
assert explorer.error is None and explorer.result
"""


@pytest.fixture
def with_shim(tmp_path):
    """The environment of a process whose only adapter is Mesa 26, behind lost_device.c."""
    manifests, compiler = drivers.installed_manifests(), shutil.which("cc")
    if not (manifests and compiler):
        missing("a C compiler and the driver of `opscope drivers install`")
    shim, manifest = tmp_path / "shim.so", json.loads(manifests[0].read_text())
    subprocess.run(
        [compiler, "-shared", "-fPIC", Path(__file__).with_name("lost_device.c"), "-o", shim, "-ldl"], check=True
    )
    real = next(drivers.driver_folder().glob("lib/libvulkan_lvp.so"))
    manifest["ICD"]["library_path"] = str(shim)
    (tmp_path / "shim.json").write_text(json.dumps(manifest))
    paths = {"VK_DRIVER_FILES": tmp_path / "shim.json", "REAL_DRIVER": real, "LOSE_DEVICE": tmp_path / "lose"}
    return os.environ | {name: str(path) for name, path in paths.items()}


@pytest.mark.thorough
def test_a_lost_gpu_costs_one_run(with_shim):
    ended = subprocess.run([sys.executable, "-c", LOSING], env=with_shim, capture_output=True, text=True)
    assert not ended.returncode, ended.stderr


@pytest.fixture
def slow(best_adapter, monkeypatch):
    """An adapter whose trial has shown it to be very slow."""
    monkeypatch.setitem(vars(best_adapter), "step_seconds", (2e-5, 1e-7))
    return best_adapter


@pytest.mark.parametrize(
    ("op", "shapes", "route"),
    [("matmul", [(256, 1024), (1024, 520)], "naive"), ("reduce_sum", [(1 << 18,)], "serial")],
)
def test_long_work_is_cut_into_short_dispatches(slow, op, shapes, route):
    result = opscope.run(op, *(fixture("normal", s, seed=i) for i, s in enumerate(shapes)), device=slow, route=route)
    plan = result.run.plan
    assert result and plan.is_long and len(plan.passes) > 8
    assert max(watchdog.predicted_seconds(step, slow) for step in plan.passes) <= 1


def test_a_thread_that_would_take_too_long_is_skipped_with_the_reason(slow):
    colliding = np.zeros(4, np.float32), np.zeros((70_000, 1), np.int32), np.ones(70_000, np.float32)
    assert "may reset a GPU" in error_of(opscope.run, "scatter_nd", *colliding, reduction="add", device=slow)
    profile = opscope.profile("cumsum", fixture("normal", 70_000), device=slow, seconds=0.01)
    (note,) = (note for note in profile.notes if "may reset a GPU" in note)
    assert len(profile.table) and not any(route in note for route in profile.table.route)


def test_a_hunt_keeps_a_users_one_thread_shader_from_long_rows(slow, monkeypatch):
    one_thread = opscope.wgsl(
        """@group(0) @binding(0) var<storage, read> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main() { for (var i = 0u; i < arrayLength(&y); i++) { y[i] = -x[i]; } }""",
        workgroups=1,
        requires=lambda x: x.size > 66_000,
    )
    monkeypatch.setattr(slow, "is_cpu", False)
    assert "may reset a GPU" in error_of(
        opscope.hunt, "neg", fixture("normal", 67_000), route=one_thread, device=slow, sizes=[70_000]
    )
    assert "may reset a GPU" in error_of(
        opscope.profile, "neg", fixture("normal", 67_000), route=one_thread, device=slow
    )


def test_the_trial_gives_times_that_a_device_could_have(adapter):
    in_a_row, side_by_side = adapter.step_seconds
    assert 0 < side_by_side < in_a_row < 1e-3


@pytest.mark.thorough(always=True)
def test_with_no_device_named_float64_runs_where_it_can_and_says_so(best_adapter, monkeypatch):
    monkeypatch.setattr(best_adapter, "features", frozenset())
    monkeypatch.setattr(lookup, "_adapters", lambda: [best_adapter])
    x = np.ones((4, 4))
    result = opscope.run("exp", x)
    assert result and result.device == "numpy" and "wgpu:#0 cannot run this case" in result.notes[0]
    assert opscope.run("exp", x, dtype="float32").device == "wgpu:#0"
    assert "shader-f64" in error_of(opscope.run, "exp", x, device="wgpu")
    assert opscope.profile("exp", x, seconds=0.01).device.name == "numpy" and opscope.list_routes("exp", x).chosen.any()
    assert opscope.hunt("exp", x, sizes=[3])

    from opscope_widgets import Explorer

    assert Explorer(opscope.Case("exp", [x])).result.device == "numpy"


def test_a_tensor_keeps_its_strides_on_another_device():
    whole = peer("torch").zeros(6, 10)
    for x in (whole[::2, 1:7], whole.T, whole[:1].expand(4, 10)):
        assert moved(x, "meta").stride() == x.stride()
