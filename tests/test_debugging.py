"""Hunting, shrinking and exported tests."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import opscope
from gallery import BUGS
from opscope import fixture
from opscope.runner.dimensions import dimensions_of
from opscope.runner.request import make_case
from opscope.tools.debugging.python_literals import input_source
from support import causes, error_of

BY_NAME = {bug.name: bug for bug in BUGS}
TAIL = BY_NAME["sum_vec4_without_remainder"]


def whole_blocks(width):
    return lambda x: x[:, : x.shape[1] // width * width].sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("op", "shapes", "ties"),
    [
        ("matmul", [(8, 8), (8, 8)], [((0, 0),), ((0, 1), (1, 0)), ((1, 1),)]),
        ("add", [(4, 4), (1, 4)], [((0, 0),), ((0, 1), (1, 1))]),
        ("layer_norm", [(3, 5), (5,), (5,)], [((0, 0),), ((0, 1), (1, 0), (2, 0))]),
    ],
)
def test_the_axes_that_change_together_are_found(op, shapes, ties):
    made = make_case(op, [fixture("normal", shape) for shape in shapes])
    assert [dimension.axes for dimension in dimensions_of(*made)] == ties


def test_a_hunt_maps_the_sizes_that_fail():
    found = opscope.hunt("reduce_sum", axes=[1], route=whole_blocks(4), sizes=[0, 3, 4, 9, 64])
    sized = found.table.tail(10)
    assert sized["status"].tolist() == [
        status for status in ("accurate", "wrong", "accurate", "wrong", "accurate") for _ in "ab"
    ]
    assert not found.passed and causes(found.failures[0]) == ["dropped_tail"]
    assert "dropped_tail" in found._repr_mimebundle_()["text/html"]


def test_a_hunt_honours_preconditions_and_so_does_shrinking():
    options = {"axes": [1], "sizes": [3, 8, 12, 100], "requires": lambda x: x.shape[1] % 4 == 0}
    assert opscope.hunt("reduce_sum", route=whole_blocks(4), **options).passed
    small = opscope.shrink(opscope.hunt("reduce_sum", route=whole_blocks(8), **options).failures[0])
    assert small.case.inputs[0].shape in ((1, 4), (1, 12))


def test_a_hunt_gives_a_function_only_the_inputs_that_it_asks_for():
    def rms(x, epsilon):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)

    assert opscope.hunt("rms_norm", route=rms, sizes=[7], requires=np.isfinite).passed
    assert "place of the attribute epsilon" in error_of(opscope.run, "rms_norm", [[1.0, 2]], [1.0, 1], route=rms)


def test_a_hunt_chases_permitted_misses_only_when_told():
    options = {"axes": [1], "device": "numpy:ftz", "sizes": []}
    assert opscope.hunt("reduce_mean", **options).passed
    miss = opscope.hunt("reduce_mean", chase="permitted", **options).failures[0]
    assert "chase='permitted'" in error_of(opscope.shrink, miss)
    assert opscope.shrink(miss, chase="permitted").case.inputs[0].size == 1


def test_a_hunt_records_errors_and_raises_if_nothing_ran():
    found = opscope.hunt("reduce_max", axes=[1], route=lambda x: x.max(1, keepdims=True), sizes=[0])
    assert not found.passed and not found.failures and "zero-size array" in repr(found)
    with pytest.raises(ZeroDivisionError):
        opscope.hunt("neg", route=lambda x: 1 / 0, sizes=[])


@pytest.mark.thorough
def test_a_hunt_reaches_past_65535_workgroups(best_adapter):
    source = """
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { y[id.x] = -x[id.x]; }"""
    clamped = opscope.wgsl(source, workgroups=lambda x: min(x.size, 65_535))
    assert {r.output.size for r in opscope.hunt("neg", [1.0, 2.0], route=clamped).failures} == {65_540}


@pytest.mark.thorough(always=True)
@pytest.mark.parametrize("kernel", [whole_blocks(4), whole_blocks(256), TAIL.buggy], ids=["4", "256", "shader"])
def test_a_dropped_tail_shrinks_to_a_few_whole_numbers(kernel, best_adapter):
    small = opscope.shrink(opscope.run("reduce_sum", fixture("normal", (512, 1027)), axes=[1], route=kernel))
    (x,) = small.case.inputs
    assert causes(small) == ["dropped_tail"] and x.size <= 16 and (x == np.round(x)).all()


def test_shrinking_finds_the_one_value_that_matters():
    x = np.asarray(fixture("normal", (40, 50)))
    x[31, 43] = 123.456
    small = opscope.shrink(opscope.run("softmax", x, route="naive", device="numpy"))
    assert causes(small) == ["overflow"] and small.case.inputs[0].tolist() == [[100]]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int64"])
def test_spelt_inputs_keep_every_bit(dtype):
    own = fixture("normal", 1, dtype=dtype).dtype
    for seed in range(30):
        x = np.frombuffer(np.random.default_rng(seed).bytes(own.itemsize * 11 * seed), own)
        assert np.asarray(eval(input_source(x))).tobytes() == x.tobytes()


@pytest.mark.thorough
def test_exported_tests_fail_on_the_bug_and_pass_on_its_twin(best_adapter, tmp_path):
    def export(name, op, *inputs, **options):
        return opscope.export_test(opscope.run(op, *inputs, **options), tmp_path / f"test_{name}.py")

    for name in ("two_pass_sum_of_the_first_64_blocks", "atomic_sum_into_uncleared_output", "rms_norm_without_epsilon"):
        bug = BY_NAME[name]
        for word, kernel in (("bad", bug.buggy), ("good", bug.twin)):
            export(f"{word}_{name}", bug.op, *bug.inputs, attrs=bug.attrs, route=kernel)
    transposed = np.asarray(fixture("normal", (30, 21))).T
    export("bad_strides", "neg", transposed, route=lambda x: -x.ravel("K").reshape(x.shape))
    export("good_closure", "reduce_sum", transposed, axes=[1], route=whole_blocks(5))
    export("good_partial", "reduce_sum", transposed, axes=[1], route=partial(np.sum, axis=1, keepdims=True))
    export("good_reference", lambda x: x * x, transposed, route=np.square)

    # A test of a shader in a file follows that file: each of these is exported buggy, and one is then mended.
    for word in ("bad", "good"):
        (shader := tmp_path / f"{word}.wgsl").write_text(TAIL.buggy.recipe.dispatches[0].source)
        kernel = opscope.wgsl(shader, bind=lambda x: {"p": x.shape})
        failure = opscope.shrink(opscope.run("reduce_sum", *TAIL.inputs, axes=[1], route=kernel))
        opscope.export_test(failure, tmp_path / f"test_{word}_file.py")
    shader.write_text(TAIL.twin.recipe.dispatches[0].source)
    assert "overwrite=True" in error_of(opscope.export_test, failure, tmp_path / "test_good_file.py")

    report = subprocess.run(
        [sys.executable, "-m", "pytest", "-rA", "--tb=no"], cwd=tmp_path, capture_output=True, text=True
    )
    for path in tmp_path.glob("test_*.py"):
        assert f"{'FAILED' if 'bad' in path.name else 'PASSED'} {path.name}::" in report.stdout, report.stdout
    assert "Error" not in report.stdout.replace("AssertionError", ""), report.stdout
