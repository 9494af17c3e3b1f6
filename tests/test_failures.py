"""A lost device, a failed allocation, a full disk, Ctrl-C and a closed pipe. Each one really happens."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from xml.dom import minidom

import numpy as np
import psutil
import pytest

import opscope
from opscope import Case, OpscopeError
from opscope.cli import main
from opscope.devices import Binding, Buffer, Pass, Plan, Tensor, isolation, tuning_store
from opscope.devices.resident import Resident
from opscope.devices.webgpu import WebGpuDevice
from support import driver, error_of, missing

OPSCOPE = [sys.executable, "-m", "opscope.cli"]
NEGATE = Case("neg", np.arange(6, dtype=np.float32), name="σ")
SQUARING = """@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(1) fn main() { var s = y[0]; for (var i = 0u; i < 60000u; i++) { s = s * s + i; } y[0] = s; }
"""
NEGATING = """@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) i: vec3u) { y[i.x] = -x[i.x]; }
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opscope.save(NEGATE, "case.json")


@pytest.fixture
def own_adapter(best_adapter):
    return WebGpuDevice(best_adapter._adapter, best_adapter.name)


@pytest.fixture
def ctrl_c():
    """A shell's background job ignores the signal, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda *_: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@contextmanager
def limited(name, size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(kind := getattr(resource, name))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)  # Python would keep a truncated .pyc.
        resource.setrlimit(kind, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(kind, before)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def squaring(y, workgroups=1):
    return Plan((Pass("squaring", SQUARING, (Binding(Buffer("output", 0, y.nbytes), True),), {}, (workgroups, 1, 1)),))


@pytest.mark.parametrize(
    ("step", "size"),
    [("_record", 4), ("upload", 1 << 21), ("compile", 1 << 21), ("submit", 1 << 21), ("download", 1 << 21)],
)
def test_a_lost_device_costs_one_run(own_adapter, monkeypatch, step, size):
    x, real = np.ones(size, np.float32), getattr(Resident, step)
    assert opscope.run("neg", x, device=own_adapter).passed
    with monkeypatch.context() as patch:
        patch.setattr(Resident, step, lambda self, *arguments: (self._gpu.destroy(), real(self, *arguments)))
        assert "was lost" in error_of(opscope.run, "neg", x, device=own_adapter)
    assert opscope.run("neg", x, device=own_adapter).passed


def test_waiting_on_a_lost_device_does_not_abort_the_process(own_adapter):
    with pytest.raises(OpscopeError, match="was lost"), own_adapter.resident(Plan(()), [], []) as resident:
        own_adapter._device.destroy()
        resident.wait()


def test_a_lost_device_is_one_error_row(own_adapter):
    assert opscope.run(NEGATE, device=own_adapter).passed
    own_adapter._device.destroy()
    assert opscope.check([NEGATE, NEGATE], device=own_adapter).status.tolist() == ["error", "pass"]


@pytest.mark.parametrize(("name", "asks_first"), [("mesa26", True), ("mesa22", False)])
def test_a_device_that_runs_out_of_memory_still_runs_smaller_work(name, asks_first, monkeypatch):
    """Software drivers share the process's address space. Mesa 22 refuses as a GPU does, and so stands in for one."""
    software = driver(name) or missing(f"the {name} driver")
    assert opscope.run(NEGATE, device=software).passed
    bindings = tuple(Binding(Buffer("scratch", i, 128 << 20), True) for i in range(8))
    greedy = Plan((Pass("greedy", SQUARING, bindings, {}, (1, 1, 1)),))
    with monkeypatch.context() as patch, pytest.raises(OpscopeError, match="ran out of memory") as caught:
        patch.setattr(software, "is_cpu", asks_first)
        with limited("RLIMIT_AS", psutil.Process().memory_info().vms + (400 << 20)):
            software.execute(greedy, [], [])
    assert isinstance(caught.value, MemoryError) and caught.value.field == "device"
    assert opscope.run(NEGATE, device=software).passed


def test_the_host_running_out_of_memory_is_explained(monkeypatch, capsys):
    def greedy(_):
        return np.empty(1 << 60, np.uint8)

    with pytest.raises(OpscopeError, match=r"out of memory \(Unable to allocate 1.00 EiB") as caught:
        opscope.run(NEGATE, route=greedy)
    assert isinstance(caught.value, MemoryError)
    assert opscope.check(NEGATE, routes=greedy).status.tolist() == ["error"]
    monkeypatch.setattr(np, "savez", lambda archive, **_: greedy(archive))
    assert main(["export", "case.json", "--to", "io"]) == 2
    assert "out of memory" in capsys.readouterr().err


def command(line):
    def run():
        if main(line.split()) == 2:
            raise OpscopeError(sys.stderr.getvalue())

    return run


WRITERS = {
    "save": lambda: opscope.save(NEGATE, "saved.json"),
    "export_test": lambda: opscope.export_test(opscope.run(NEGATE, device="numpy"), "test_neg.py", overwrite=True),
    "tuning": lambda: tuning_store.save("an adapter", {"cores": time.monotonic_ns() % 2**31}),
    "export": command("export case.json --to io"),
    "junit": command("check case.json --device numpy --junit junit.xml"),
    "report": lambda: opscope.Report.load(Path(__file__).parent.joinpath("released/report.json")).save("report.html"),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_file_and_nothing_else(write, ctrl_c, monkeypatch, capsys):
    monkeypatch.setenv("OPSCOPE_TUNING_DIR", ".")
    write()
    before = contents()
    assert len(before) > 1
    with limited("RLIMIT_FSIZE", 20):
        message = error_of(write)
    assert "Cannot write" in message and "File too large" in message and contents() == before
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", ctrl_c)
        try:
            write()
        except KeyboardInterrupt:
            pass
        else:
            assert capsys.readouterr().err.endswith("opscope: Interrupted.\n")
    assert contents() == before


@pytest.mark.thorough
def test_a_shader_runs_with_no_room_for_temporary_files(best_adapter, monkeypatch):
    isolation.stop_worker()
    monkeypatch.setattr("tempfile.tempdir", "no such folder")
    assert opscope.run(NEGATE, route=opscope.wgsl(NEGATING, workgroups=(6,)), device=best_adapter).passed
    isolation.stop_worker()


@pytest.mark.parametrize("size", [1, 1 << 21])
def test_ctrl_c_during_a_shader_leaves_the_device_usable(best_adapter, ctrl_c, size):
    assert opscope.run(NEGATE, device=best_adapter).passed
    y = np.zeros(size, np.uint32)
    timer = threading.Timer(0.05, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        while True:
            best_adapter.execute(squaring(y, 50), [], [Tensor.of(y)])
    gc.collect()
    assert opscope.run(NEGATE, device=best_adapter).passed


def test_ctrl_c_while_the_device_opens_is_only_an_interrupt(own_adapter, ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.005, ctrl_c).start()
        while True:
            WebGpuDevice(own_adapter._adapter, "another").execute(Plan(()), [], [])


def test_ctrl_c_ends_a_command_with_one_line_and_whole_files(ctrl_c):
    opscope.save([Case("neg", opscope.fixture("normal", (256, 256), seed=i)) for i in range(500)], "many.json")
    with subprocess.Popen([*OPSCOPE, "export", "many.json", "--to", "io"], stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and len(list(Path("io").glob("*.npz"))) < 2:
            time.sleep(0.01)
        child.send_signal(signal.SIGINT)
        assert (child.stderr.read(), child.wait()) == ("opscope: Interrupted.\n", 130)
    for path in Path("io").iterdir():
        with np.load(path) as archive:
            assert [array.shape for array in archive.values()] == [(256, 256)]


def test_a_closed_pipe_is_quiet_and_keeps_the_report():
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["check", "case.json", "--device", "numpy", "--junit", "junit.xml"]
    with os.fdopen(writer) as pipe:
        ended = subprocess.run([*OPSCOPE, *arguments], stdout=pipe, stderr=subprocess.PIPE)
    assert (ended.returncode, ended.stderr) == (141, b"")
    assert minidom.parse("junit.xml").documentElement.getAttribute("tests") == "1"


def test_output_to_a_full_disk_is_an_error(monkeypatch, capsys):
    with Path("output").open("w") as output, limited("RLIMIT_FSIZE", 20):
        monkeypatch.setattr(sys, "stdout", output)
        assert main(["check", "case.json", "--device", "numpy", "--json"]) == 2
    assert capsys.readouterr().err == "opscope: Input or output failed: File too large.\n"


def test_a_name_that_the_terminal_cannot_encode_is_spelt_out(monkeypatch):
    opscope.save(NEGATE, "σ.json")
    with Path("output").open("w", encoding="ascii") as output:
        monkeypatch.setattr(sys, "stdout", output)
        assert main(["export", "σ.json", "--to", "σ"]) == 0
    assert "\\u03c3" in Path("output").read_text()
