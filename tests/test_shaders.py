"""Users' shaders: what real ones need, the errors, the traps and the worker process."""

import os
import signal
import struct
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given, strategies as st

import opscope
from opscope import fixture, wgsl
from opscope.devices import isolation
from opscope.errors import UnsupportedError
from opscope.ops.user_shaders.preprocess import preprocess
from opscope.ops.user_shaders.reflect import Module
from opscope.ops.user_shaders.types import pack
from support import causes, error_of

X = np.asarray(fixture("normal", (5, 27)))
BUFFERS = """\
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
"""
MAIN = "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { let i = id.x; %s }\n"
NEGATE = BUFFERS + MAIN % "if (i < 135u) { y[i] = -x[i]; }"
ENDLESS = BUFFERS + MAIN % "loop { y[0] += 1.0; if (x[0] > 1e9) { break; } }"


@pytest.fixture
def run(best_adapter):
    return lambda route, op="neg", *inputs, **more: opscope.run(op, *(inputs or [X]), route=route, **more)


def test_a_row_sum_with_writable_inputs_a_struct_and_a_define(adapter, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/shape.wgsl").write_text("#pragma once\nstruct Shape { skip: u32, /* of x */ width: u32, };\n")
    source = """\
#include "lib/shape.wgsl"
#include "lib/shape.wgsl"
#if defined(HALF) && LANES > 1
enable f16;
#elif !defined(TYPE)
#define TYPE f32
#else
#error unreachable
#endif
@group(1) @binding(7)
var<uniform> shape: Shape;
@binding(0) @group(0) var<storage, read_write> rows: array<TYPE>;
@group(0) @binding(3) var<storage, read_write> sums: array<TYPE>;
var<workgroup> lanes: array<f32, LANES>;
@compute @workgroup_size(LANES)
fn total(@builtin(workgroup_id) w: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
  for (var k = lane; k < shape.width; k += LANES) { lanes[lane] += rows[shape.skip + w.x * shape.width + k]; }
  workgroupBarrier();
  if (lane == 0) { var s = 0.0; for (var k = 0; k < LANES; k++) { s += lanes[k]; } sums[w.x] = s; }
}"""
    (path := tmp_path / "rows.wgsl").write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    kernel = wgsl(
        path, defines={"LANES": 8}, workgroups=len, bind=lambda x: {"shape": {"skip": 0, "width": x.shape[1]}}
    )
    result = opscope.run("reduce_sum", X, axes=[1], route=kernel, device=adapter)
    assert (result.route, result.findings) == ("rows", [])
    np.testing.assert_allclose(result.output[:, 0], X.sum(1, dtype=float), atol=1e-5)


def test_shapes_in_storage_buffers_and_in_a_matrix_struct(run):
    source = """
struct Matrix { size: vec2<f32>, cells: array<f32> }
@group(0) @binding(0) var<storage, read_write> c: Matrix;
@group(0) @binding(1) var<storage> depth: array<u32>;
@group(0) @binding(2) var<storage> a: array<f32>;
@group(0) @binding(3) var<storage> b: Matrix;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
  let n = u32(b.size.y);
  var sum = 0.0;
  for (var k = 0u; k < depth[0]; k++) { sum += a[id.y * depth[0] + k] * b.cells[k * n + id.x]; }
  c.size = b.size;
  c.cells[id.y * n + id.x] = sum;
}"""

    def bind(a, b):
        return {"depth": [len(b)], "b": {"size": b.shape, "cells": "input1"}, "c": {"size": (0, 0), "cells": "output"}}

    result = run(wgsl(source, bind=bind, workgroups=lambda output_shape: output_shape[::-1]), "matmul", X, X.T[:, :3])
    assert result.passed
    np.testing.assert_allclose(result.output, X @ X.T[:, :3], atol=1e-4)


def test_two_passes_share_scratch_and_take_overrides(run):
    source = (
        BUFFERS
        + """
@id(4) override SIZE: u32;
override FACTOR = 1.0;
@group(0) @binding(2) var<storage, read_write> half: array<f32>;
@compute @workgroup_size(SIZE) fn first(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < 135u) { half[id.x] = x[id.x] * FACTOR; }
}
@compute @workgroup_size(SIZE) fn second(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < 135u) { y[id.x] = 2.0 * half[id.x]; }
}"""
    )
    first = wgsl(source, entry="first", constants={"SIZE": 16, "FACTOR": -0.5}, bind={"half": np.zeros(135)})
    assert run(first.then(entry="second")).passed
    assert "constants= for these overrides: SIZE" in error_of(run, wgsl(source, entry="first", bind={"half": X}))
    thrice = wgsl(NEGATE, bind={"y": np.zeros(135)}).then(bind={"x": "y", "y": X}).then(bind={"x": "y", "y": "output"})
    assert run(thrice).passed


def test_subgroups_as_a_browser_spells_them(adapter):
    source = "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n" + BUFFERS
    kernel = wgsl(source + MAIN % "let n = subgroupMax(1.0); if (i < 135u) { y[i] = -n * x[i]; }")
    assert opscope.run("neg", X, route=kernel, device=adapter).passed


@pytest.mark.parametrize(
    ("parameters", "lane"),
    [
        ("@builtin(local_invocation_id) l: vec3u,", "l.x"),
        ("@builtin(local_invocation_index) l: u32,", "l"),
        ("l: In,", "l.at"),
    ],
)
def test_workgroup_memory_starts_as_zeros(adapter, parameters, lane):
    source = f"""{BUFFERS}
struct In {{ @builtin(local_invocation_index) at: u32 }}
struct Shared {{ count: atomic<u32>, cells: array<array<vec2f, 2>, 4>, seen: bool }}
var<workgroup> s: Shared;
var<workgroup> total: f32;
@compute @workgroup_size(3) fn main({parameters} @builtin(global_invocation_id) id: vec3u) {{
  y[id.x] = s.cells[{lane} + 1][1].y + total + f32(atomicLoad(&s.count)) + f32(s.seen) - x[id.x];
  workgroupBarrier();
  s.cells[{lane} + 1][1].y = 1.0; total = 1.0; atomicAdd(&s.count, 1u); s.seen = true;
}}"""
    assert opscope.run("neg", X, route=wgsl(source), device=adapter).passed
    assert "line 8, column" in error_of(opscope.run, "neg", X, route=wgsl(source.replace("vec3u) {", "vec3u) { z();")))


def test_dtypes_must_fit_the_variables(run):
    with pytest.raises(UnsupportedError, match="needs input 0 to be float32, since x is array<f32>; it is float16"):
        run(wgsl(NEGATE), dtype="float16")
    packed = BUFFERS.replace("f32", "u32") + MAIN % "if (i < 68u) { y[i] = x[i] ^ 0x80008000u; }"
    assert run(wgsl(packed), dtype="bfloat16").passed
    index = (
        BUFFERS.replace("y: array<f32>", "y: array<i32>")
        + MAIN % "if (i < 2u) { y[i] = i32(x[2 * i + 1] > x[2 * i]); }"
    )
    assert run(wgsl(index), "arg_max", [[1.0, 2], [4, 3]], axis=1).output.tolist() == [[1], [0]]


def test_inputs_are_contiguous_unless_the_shader_takes_strides(run):
    assert run(wgsl(NEGATE), layout="reversed").passed
    assert causes(run(wgsl(NEGATE, strided=True), layout="transposed")) == ["wrong_layout"]
    source = "@group(0) @binding(2) var<uniform> p: vec3i;" + NEGATE.replace(
        "x[i]", "x[p.z + i32(i / 27) * p.x + i32(i % 27) * p.y]"
    )
    strided = wgsl(
        source, strided=True, bind=lambda input_strides, input_offsets: {"p": (*input_strides[0], *input_offsets)}
    )
    assert all(run(strided, layout=layout).passed for layout in ("reversed", "sliced", "offset"))


def test_structs_follow_the_specifications_layout():
    # The offsets of the WGSL specification's example, "Layout of structures using implicit member sizes".
    source = """
struct A { u: f32, v: f32, w: vec2<f32>, x: f32 }
struct B { a: vec2<f32>, b: vec3f, c: f32, d: f32, e: A, f: vec3<f32>, g: array<A, N>, h: i32 }
struct C { @size(16) a: u32, m: mat2x3f, @align(32) z: Flag }
const N = 1u << 1u + 1 - 1 | 1;
alias Flag = atomic<u32>;
@group(0) @binding(0) var<storage> b: B;
@group(0) @binding(1) var<storage> c: C;"""
    b, c = (variable.type for variable in Module(preprocess(source, "", {}), {}).variables)
    assert ([offset for _, offset, _ in b.fields], b.size) == ([0, 16, 28, 32, 40, 64, 80, 152], 160)
    expected = struct.pack("<I12x3f4x3f4x16xI", 7, *range(6), 9)
    assert pack(c, {"a": 7, "m": [[0, 1, 2], [3, 4, 5]], "z": 9}, "c") == expected


PARAMS = "struct P { rows: u32, cols: u32, gain: f32 }\n@group(0) @binding(2) var<uniform> p: P;\n"
USES_PARAMS = PARAMS + NEGATE.replace("135u", "p.rows * p.cols")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (USES_PARAMS, {}, "Nothing is bound to p (rows: u32, cols: u32, gain: f32)"),
        (USES_PARAMS, {"bind": {"p": {"rows": 5}}}, "p lacks these fields of P: cols: u32, gain: f32"),
        (USES_PARAMS, {"bind": {"p": np.array([5, 27], "u4")}}, "lacks these fields of P: gain"),
        (USES_PARAMS, {"bind": {"p": {"rows": 5, "colls": 1}}}, "Did you mean 'cols'?"),
        (USES_PARAMS, {"bind": {"p": (5, -1, 0)}}, "p.cols is u32, which cannot hold -1"),
        (USES_PARAMS, {"bind": {"p": (5, 2.5, 0)}}, "p.cols is u32, which cannot hold 2.5"),
        (USES_PARAMS, {"bind": {"q": 1}}, "Unknown variable 'q'"),
        (NEGATE, {"bind": {"x": "output"}}, "x would be the output, and it is read-only"),
        (NEGATE, {"bind": {"x": "input3"}}, "the op has 1 input(s)"),
        (NEGATE, {"workgroups": 70_000}, "WebGPU allows 65,535"),
        (NEGATE, {"workgroups": 2.5}, "one to three whole numbers"),
        (NEGATE, {"workgroups": lambda x, y: 1}, "cannot be called"),
        (NEGATE, {"entry": "mian"}, "Did you mean 'main'?"),
        (NEGATE, {"requires": lambda x: len(x) > 9}, "needs inputs that meet its requires="),
        ("#ifdef A\n" + NEGATE, {}, "line 1: this #if has no #endif"),
        ('\n#include "nowhere.wgsl"\n' + NEGATE, {}, "line 2: cannot include"),
        (
            "#define LONG 1234567.0\n" + BUFFERS + "fn f() {\n  let a = LONG + zz;\n}" + MAIN % "",
            {},
            "line 5, column 18",
        ),
        (NEGATE + "fn f(a: u32) -> f32 {\n  let b = 2.0;\n  return b + a;\n}", {}, "line 6, column 10"),
        (NEGATE.replace("f32>;", "f32>", 1), {}, "line 2, column 1: expected `;`"),
    ],
)
def test_mistakes_are_named(run, source, options, message):
    assert message in error_of(run, wgsl(source, **options))


def test_a_compile_error_in_an_included_file_names_that_file(run, tmp_path):
    (tmp_path / "a.wgsl").write_text('\n#include "b.wgsl"\n' + NEGATE)
    (tmp_path / "b.wgsl").write_text("// one\nconst c = nope;\n")
    assert error_of(run, wgsl(tmp_path / "a.wgsl")).startswith("b.wgsl, line 2, column 11")


@given(
    st.lists(st.sampled_from([*USES_PARAMS.split(" "), "#if", "#else", "#define A", "\n", "/*", "*/", "<", "}", "@"]))
)
def test_any_text_is_read_or_refused(words):
    try:
        expanded = preprocess(text := " ".join(words), "", {})
        variables = Module(expanded, {}).variables
    except opscope.OpscopeError:
        return
    assert expanded.code.count("\n") == text.count("\n") and all(v.name in text for v in variables)


def test_traps(run):
    assert causes(run(wgsl(BUFFERS + MAIN % "y[i] = -x[i];"))) == ["out_of_bounds_write"]
    vandal = NEGATE.replace("read>", "read_write>").replace("-x[i];", "-x[i]; x[i] = 0.0;")
    assert causes(run(wgsl(vandal))) == ["changed_input"]
    accumulates = NEGATE.replace("y[i] = -", "y[i] -= ")
    assert causes(run(wgsl(accumulates))) == ["reads_output"]
    assert run(wgsl(accumulates, initial=0)).passed
    in_place = BUFFERS.split("\n")[1] + MAIN % "y[i] = -y[i];"
    assert causes(run(wgsl(in_place, inplace=True))) == ["out_of_bounds_write"]
    assert "inplace=True" in error_of(run, wgsl(in_place))
    overreads = NEGATE.replace("-x[i]", "x[135u + i] - x[i] * f32(i % 7 + 2)")
    assert causes(run(wgsl(overreads))) == ["out_of_bounds_read"]
    assert causes(run(wgsl(NEGATE.replace("-x[i]", "x[135u] - x[i]")))) == ["out_of_bounds_read"]


def test_traps_spare_correct_kernels(run):
    assert run(wgsl(NEGATE.replace("135u", "arrayLength(&y)"))).passed
    quads = (BUFFERS + MAIN % "if (i < 34u) { y[i] = -x[i]; }").replace("<f32>", "<vec4f>")
    assert run(wgsl(quads)).passed


def is_running(pid):
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    # A child of a killed process may wait a moment for init to collect it.
    return (
        "Z"
        not in subprocess.run(["cat", f"/proc/{pid}/status"], capture_output=True, text=True).stdout.split("State:")[
            -1
        ][:3]
    )


@pytest.mark.thorough
def test_the_worker_is_replaced_after_an_endless_loop_a_kill_and_an_interrupt(run, best_adapter):
    if best_adapter.loop_cap:
        pytest.skip("this driver ends every loop")

    def worker():
        assert run(wgsl(NEGATE)).passed
        return isolation._workers[0].process

    process = worker()
    assert "did not finish within 0.3 s" in error_of(run, wgsl(ENDLESS, timeout=0.3))
    assert not is_running(process.pid)

    process = worker()
    threading.Timer(0.3, process.kill).start()
    assert "the driver crashed, or it was killed" in error_of(run, wgsl(ENDLESS))

    process = worker()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs with it ignored.
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        run(wgsl(ENDLESS))
    assert not is_running(process.pid) and worker() is not process


@pytest.mark.thorough
def test_a_hung_worker_ends_with_its_killed_parent(best_adapter):
    script = (
        "import opscope\nfrom opscope.devices import isolation\n"
        f"opscope.run('neg', [1.0] * 135, route=opscope.wgsl({NEGATE!r}))\n"
        "print(isolation._workers[0].process.pid, flush=True)\n"
        f"opscope.run('neg', [1.0], route=opscope.wgsl({ENDLESS!r}))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        time.sleep(0.3)
        parent.kill()
    deadline = time.monotonic() + 20
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)


def test_check_runs_fixtures_on_a_users_shader(best_adapter):
    cases = [opscope.Case(op, [X]) for op in ("neg", "abs", "exp")]
    table = opscope.check(cases, routes={"neg": wgsl(NEGATE), "abs": wgsl(NEGATE, name="mine")})
    assert table[["route", "status", "cause"]].values.tolist()[:2] == [
        ["shader", "pass", ""],
        ["mine", "fail", "wrong_formula"],
    ]
