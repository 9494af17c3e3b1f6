import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import ml_dtypes
import numpy as np
import pytest

import opscope
from opscope import Tolerance
from support import REDUCE_MEAN, error_of

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def run(*args, **options):
    return opscope.run(*args, **{"device": "numpy", **options})


def test_importing_loads_nothing_heavy():
    code = "import sys, opscope; print({'numpy', 'wgpu', 'pandas', 'matplotlib', 'rattler'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_names_and_attributes_may_be_given_either_way():
    results = [
        run("reduce_mean", X, axes=[1]),
        run("ReduceMean", X, axis=-1),
        run("ai.onnx.ReduceMean", X, np.array([1])),
        run("reduce_mean", X.tolist(), attrs={"axes": 1}),
        run(opscope.Case("reduce_mean", [X], attrs={"axes": [1]})),
    ]
    assert all(r.output.tolist() == [[1.5], [5.5], [9.5]] and r.output.dtype == np.float32 for r in results)
    assert run(results[0].case, dtype="float16").output.dtype == np.float16


def test_one_array_is_one_input_and_a_list_of_arrays_is_several():
    assert run(opscope.Case("neg", X)).output.shape == (3, 4)
    assert run("concat", [X, X], axis=0).output.shape == (6, 4)


class OnlyDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


@pytest.mark.parametrize(
    "x", [X.astype(">f4"), np.asfortranarray(X), X[::-1, ::-1], X.astype(ml_dtypes.bfloat16), OnlyDLPack()]
)
def test_any_array_will_do(device, x):
    assert opscope.run("reduce_sum", x, device=device).output.item() == 66


def test_inputs_are_never_changed_and_later_edits_change_no_result():
    def vandal(x):
        total = x.sum(keepdims=True)
        x[:] = 0
        return total

    x = X.copy()
    result = opscope.run("reduce_sum", x, route=vandal)
    assert (x == X).all()
    x[:] = np.nan
    assert result.output.item() == result.reference.item() == 66
    assert [finding.cause for finding in result.findings] == ["changed_input"]


def test_your_own_reference_and_kernel_get_the_attributes_that_they_name():
    def reference(x, power):
        assert x.dtype == np.float64
        return x**power

    assert opscope.run(reference, X, route=lambda x: x * x, power=2).passed
    assert opscope.run(
        "reduce_sum", X, axes=[0], route=lambda x, axis, keepdims: x.sum(axis, keepdims=bool(keepdims))
    ).passed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run("reduce_men", X), "Unknown op 'reduce_men'. Did you mean 'reduce_mean'?"),
        (lambda: run("reduce_mean", X, axes=[2]), "Axis 2 is out of range for rank 2: use -2 to 1"),
        (lambda: run("reduce_mean", X, axes=[1, -1]), "names an axis twice"),
        (lambda: run("reduce_mean", X, axes=[0.5]), "axes must be a list of whole numbers"),
        (lambda: run("reduce_mean", X, keepdms=0), "Did you mean 'keepdims'?"),
        (lambda: run("reduce_mean", X, dtype="flaot32"), "Did you mean 'float32'?"),
        (lambda: run("reduce_mean", X, device="wgup"), "Did you mean 'wgpu'?"),
        (lambda: run("reduce_mean", X, route="kahn"), "Did you mean 'kahan'?"),
        (lambda: run("reduce_mean", X, route="split_k"), "runs on wgpu devices"),
        (lambda: run("reduce_mean", X, route="wide"), "needs an integer dtype"),
        (lambda: run("reduce_mean", X, tolerance="troch"), "Did you mean 'torch'?"),
        (lambda: run("reduce_mean", X, tolerance=-1), "0 or more"),
        (lambda: run("reduce_mean", X, layout="transpose"), "Did you mean 'transposed'?"),
        (lambda: run("reduce_mean"), "needs the inputs (data)"),
        (lambda: run("reduce_mean", [[1, 2], [3]]), "'data' is not a tensor of real numbers"),
        (lambda: run("reduce_mean", np.ones(2, complex)), "its elements are complex128"),
        (lambda: run("reduce_log_sum", [1, 2]), "takes float dtypes"),
        (lambda: run("arg_max", np.ones((0, 2))), "Axis 0 is empty"),
        (lambda: run("reduce_sum", X, route=lambda x: x), "returned shape (3, 4); the op gives (1, 1)"),
        (lambda: run("div", [7], 2, route=lambda a, b: a / b), "returned 3.5, but the op's output is int32"),
        (lambda: run("clip", X, 0, 1, route=lambda x, low, high: x), "by name any of: min, max"),
        (lambda: run("exp", X, attrs=[1]), "attrs must map names to values"),
        (lambda: run("exp", X, tolerance={"abs": 1}), "a number, a preset's name or"),
        (lambda: opscope.fixture("nromal", 3), "Did you mean 'normal'?"),
        (lambda: opscope.fixture("normal", "3x-4"), "'-4' is not a size"),
        (lambda: opscope.fixture("normal", (10**6, 10**6)), "past the limit"),
        (lambda: opscope.fixture("normal", (1,) * 9), "the limit of 8 axes"),
        (lambda: opscope.compare(X, X.T), "actual is (3, 4) and expected is (4, 3)"),
        (lambda: opscope.check([opscope.Case("abs", [X])], device="nunpy"), "Did you mean 'numpy'?"),
    ],
)
def test_errors_name_the_place_and_the_way_out(call, message):
    assert message in error_of(call)


def test_an_adapter_by_number_or_name(best_adapter):
    assert opscope.run("reduce_sum", X).device == "wgpu:#0"
    assert opscope.run("reduce_sum", X, device=f"wgpu:{best_adapter.description[:9]}").device == "wgpu:#0"
    assert "wgpu:#0 is" in error_of(opscope.run, "reduce_sum", X, device="wgpu:abacus")


@pytest.mark.parametrize("shape", ["3x4", "3, 4", "(3, 4)", "[3 4]", "3×4", [3, 4], [3.0, 4.0]])
def test_shapes_as_people_type_them(shape):
    assert opscope.fixture("normal", shape).shape == (3, 4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_fixture_kinds_are_seeded_and_fit_their_dtype(dtype):
    def values(kind, seed=0):
        return np.asarray(opscope.fixture(kind, (8, 30), dtype=dtype, seed=seed)).astype(np.float64)

    info = ml_dtypes.finfo(np.asarray(opscope.fixture("normal", 1, dtype=dtype)).dtype)
    assert (values("normal") == values("normal")).all() and (values("normal") != values("normal", 1)).any()
    assert ((values("subnormal") > 0) & (values("subnormal") < float(info.tiny))).all()
    assert ((values("near_overflow") > float(info.max) / 3) & np.isfinite(values("near_overflow"))).all()
    assert np.isnan(values("special")).any() and np.isinf(values("special")).any()
    assert (np.abs(values("cancelling").sum(1)) < np.abs(values("cancelling")).sum(1) / 50).all()


def test_compare_measures_in_the_outputs_spacing_against_the_unrounded_reference():
    assert opscope.compare(np.float32([1]), [1 + 2.0**-24]).max_ulp == 0.5
    assert opscope.compare(np.float16([1 + 2**-8]), [1.0]).passed
    assert not opscope.compare(np.float16([1 + 5 * 2**-10]), [1.0]).passed


def test_special_values_match_only_themselves():
    special = np.float32([np.nan, np.inf, -np.inf, 0])
    assert opscope.compare(special, special).max_ulp == 0
    for shift in (1, 2, 3):
        frame = opscope.compare(special, np.roll(special, shift), tolerance=Tolerance(abs=1e30, rel=1)).to_frame()
        assert (frame.ratio == np.inf).all()
    assert opscope.compare(np.float16([np.inf]), [70000.0]).passed
    assert not opscope.compare(np.float16([65504]), [70000.0]).passed


def test_a_stated_tolerance_is_the_sum_of_its_parts_in_float64():
    def passes(**parts):
        return opscope.compare(np.float32([13]), [10.0], tolerance=Tolerance(**parts)).passed

    assert passes(abs=1, rel=0.1, ulp=2**20) and not passes(abs=1, rel=0.1, ulp=2**20 - 1)
    assert not opscope.compare(np.float32([0]), np.float32([3e-45]), tolerance=2e-45).passed
    assert opscope.compare(np.float32([0]), np.float32([1e-45]), tolerance=2e-45).passed


def test_a_norm_whose_squares_underflow_is_no_pass(device):
    vanished = opscope.run("reduce_l2", np.full(8, 1e-25, np.float32), device=device)
    assert (vanished.verdict, vanished.findings[0].cause) == ("wrong", "underflow")
    assert opscope.run(vanished.case, device=device, route="full_range").passed
    assert "no correct digit" in opscope.run(vanished.case, device=device, tolerance=1e-9).notes[0]


def test_integers_are_compared_as_integers():
    assert opscope.compare(np.int64([2**62]), np.int64([2**62 + 1])).max_ulp == 1
    assert opscope.compare(np.uint64([2**64 - 1]), np.int64([-1])).max_ulp == 2.0**64


def test_assert_close_raises_with_the_findings():
    opscope.assert_close(X, X)
    with pytest.raises(AssertionError, match=r"wrong_scale: Every output is 2 times"):
        opscope.assert_close(2 * X, X)


def test_the_lists(best_adapter):
    assert "reduce_mean" in set(opscope.list_ops().name)
    assert list(opscope.list_devices().name[:3]) == ["numpy", "numpy:ftz", "wgpu:#0"]
    routes = opscope.list_routes("reduce_mean", X[:, :3].copy(), axes=[1]).set_index("route")
    assert routes.reason["last_axis_vec4"] == "needs aligned rows of a multiple of 4 elements"
    assert list(routes.index[routes.chosen]) == [opscope.run("reduce_mean", X[:, :3].copy(), axes=[1]).route]
    assert routes.pitfall["float16_accumulator"]


def test_check_takes_routes_by_op_and_survives_a_kernel_that_raises():
    cases = [opscope.Case(op, [X]) for op in ("reduce_sum", "reduce_max", "reduce_mean", "frobnicate")]
    routes = {"ReduceSum": "kahan", "reduce_max": lambda x: 1 / 0}
    table = opscope.check(cases, device="numpy", routes=routes)
    assert list(table.status) == ["pass", "error", "pass", "error"]
    assert table.route[0] == "kahan" and "ZeroDivisionError" in table.reason[1]


def test_check_gives_the_same_table_from_other_processes():
    cases = opscope.load(REDUCE_MEAN)[4:14]
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        assert opscope.check(cases, device="numpy:ftz", executor=pool).equals(opscope.check(cases, device="numpy:ftz"))
