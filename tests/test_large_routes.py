"""The routes that apply only to large cases, at odd sizes, against NumPy on whole numbers."""

import numpy as np
import pytest

import opscope
from opscope import fixture
from support import error_of


def whole(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def output(op, *inputs, **options):
    result = opscope.run(op, *inputs, **options)
    assert result.passed, result
    return result.output


@pytest.mark.parametrize("shape", [(1, 16_411), (3, 40_037), (530, 31), (1025, 16), (1822, 9), (6000, 3), (7, 5, 1031)])
def test_reductions_in_runs(adapter, shape):
    x = whole(*shape)
    rows = {"axes": [-1], "keepdims": 0, "route": "row_runs", "device": adapter}
    assert (output("reduce_sum", x, **rows) == x.sum(-1)).all()
    if shape[0] > 1:
        columns = {"axis": -2, "keepdims": 0, "route": "column_runs", "device": adapter}
        assert (output("reduce_sum", x, **columns) == x.sum(-2)).all()


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("arg_max", "float32"), ("reduce_mean", "float16"), ("reduce_min", "int8"), ("reduce_l2", "float32")],
)
def test_other_reductions_in_runs(adapter, op, dtype):
    x = fixture("special", (9, 2069), dtype=dtype, share=0.0005) if op != "reduce_mean" else whole(9, 2069, dtype=dtype)
    output(op, x, axis=1, route="row_runs", device=adapter)
    output(op, np.asarray(x).T.copy(), axis=0, route="column_runs", device=adapter)


def test_merges_with_branches_are_not_unrolled(adapter):
    for op in ("reduce_prod", "reduce_log_sum_exp"):
        routes = opscope.list_routes(op, whole(200, 200), axes=[1], device=adapter)
        assert "row_runs" not in list(routes.query("eligible").route)


@pytest.mark.parametrize(
    "shapes", [[(16_403,)] * 2, [(401, 41), (41,)], [(131, 131), (131,)], [(401, 41), (401, 1)], [(1025, 16), ()]]
)
def test_elementwise_runs(adapter, shapes):
    a, b = (whole(*shape, seed=seed) for seed, shape in enumerate(shapes))
    for options in ({}, {"inplace": True, "layout": "offset"}):
        assert (output("sub", a, b, route="runs", device=adapter, **options) == a - b).all()


def framed(seed, dtype):
    """Whole numbers in rows that start at, and end in, any part of a 64-bit word."""
    random = np.random.default_rng(seed)
    width, gap = (int(random.choice(sizes)) for sizes in ([18, 33, 64, 70, 136], [0, 1, 2, 4, 8]))
    pitch = width + (-width % gap if seed % 2 and gap else gap)
    return whole(1000, pitch, seed=seed, dtype=dtype)[:: random.choice([1, -1]), :width]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int8"])
@pytest.mark.parametrize("seed", range(6))
def test_runs_share_words_only_where_every_row_is_aligned(adapter, seed, dtype):
    x = framed(seed, dtype)
    exact, row = x.astype(int), whole(x.shape[1], seed=9, dtype=dtype)
    for inplace in (False, True):
        assert (output("sub", x, row, route="runs", device=adapter, inplace=inplace) == exact - row.astype(int)).all()
    for axis, route in enumerate(("column_runs", "row_runs")):
        assert (output("arg_max", x, axis=axis, keepdims=0, route=route, device=adapter) == exact.argmax(axis)).all()
    if dtype != "int8":
        output("layer_norm", x, row, row[::-1], route="row_runs", device=adapter, inplace=seed < 3)


@pytest.mark.parametrize("width", [32, 18])
def test_a_run_steps_over_the_gaps_in_a_row_of_several_axes(adapter, width):
    x, gain = whole(240, 5, 40, dtype="bfloat16")[..., :width], whole(width, seed=1, dtype="bfloat16")
    output("rms_norm", x, gain, axis=1, route="row_runs", device=adapter, inplace=True)


@pytest.mark.parametrize("op", ["exp", "tanh", "sigmoid"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_short_formulas_hold_for_every_16_bit_value(adapter, op, dtype):
    output(op, np.arange(1 << 16, dtype="u2").view(dtype), route="quick", device=adapter)


@pytest.mark.parametrize("op", ["exp", "tanh", "sigmoid"])
def test_runs_give_the_same_bits_as_a_thread_for_each_element(adapter, op):
    x = np.random.default_rng(0).integers(0, 2**32, 20_001, np.uint32).view(np.float32)
    x[::2] = np.linspace(-110, 110, 10_001)
    runs, scalar = (opscope.run(op, x, route=route, device=adapter).output for route in ("runs", "scalar"))
    np.testing.assert_array_equal(runs, scalar)


@pytest.mark.parametrize("op", ["exp", "tanh", "sigmoid", "gelu", "div"])
def test_the_short_formulas_give_way_to_the_careful_ones_for_any_unusual_value(adapter, op):
    random, attrs = np.random.default_rng(0), {"approximate": "tanh"} if op == "gelu" else {}
    inputs = [random.normal(0, 3, 20_001).astype("f4") for _ in range(1 + (op == "div"))]
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-38, 2**-60, -9.49, -9.6, 39.9, -79.9, -86.9, 86.9, -100, 3e38]
    for x in inputs:
        x[random.choice(x.size, 600, replace=False)] = np.r_[edges * 20, np.frombuffer(random.bytes(1120), "f4")]
    if op == "gelu" and not adapter.fuses_multiply_add:
        assert "fma rounds only once" in error_of(opscope.run, op, *inputs, route="quick", device=adapter, **attrs)
        return
    quick, careful = (opscope.run(op, *inputs, route=name, device=adapter, **attrs) for name in ("quick", "runs"))
    assert quick.passed and quick.max_ulp < 3
    np.testing.assert_array_equal(
        np.signbit(quick.output[careful.output == 0]), np.signbit(careful.output[careful.output == 0])
    )


def test_a_quick_quotient_is_right_for_every_pair_of_exponents(adapter):
    exponents = np.r_[0, 0, 1, 2, 3, 64:200:21, 127, 252:256].astype(np.uint32) << 23
    values = (exponents[:, None] | np.uint32([0, 1, 0x7FFFFF, 0x80400000])).reshape(-1).view("f4")
    # A whole run of each pair, so that no other value sends it to the careful formula.
    a, b = (x.reshape(-1).repeat(32) for x in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(opscope.run("div", a, b, route="quick", device=adapter).output, a / b)


@pytest.mark.parametrize("shapes", [[((1 << 20) + 19,)] * 2, [(1030, 1029), (1029,)]])
def test_the_longer_runs_reach_every_element(adapter, shapes):
    a, b = (whole(*shape, seed=seed) for seed, shape in enumerate(shapes))
    np.testing.assert_array_equal(output("sub", a, b, route="runs", device=adapter), a - b)


def test_exp_rounds_its_subnormal_results_on_every_driver(adapter):
    assert opscope.run("exp", np.linspace(-105, -85, 9999, dtype="f4"), device=adapter).max_ulp < 1


@pytest.mark.parametrize("op", ["softmax", "log_softmax", "layer_norm", "rms_norm"])
@pytest.mark.parametrize("shape", [(3, 5503), (450, 37)])
def test_rows_in_runs(adapter, op, shape):
    x = np.asarray(fixture("normal", shape, mean=300, std=20))
    x[0, :33], x[1, 20] = -np.inf, np.nan
    route = "row_runs"
    result = opscope.run(op, x, route=route, device=adapter)
    assert result.passed, result
    assert np.array_equal(
        opscope.run(op, x, route=route, device=adapter, inplace=True).output, result.output, equal_nan=True
    )


@pytest.mark.parametrize(
    ("left", "right"), [((67, 61), (61, 71)), ((3, 37, 53), (53, 47)), ((1, 521), (521, 509)), ((509, 521), (521,))]
)
def test_products_in_registers(adapter, left, right):
    a, b = whole(*left), whole(*right, seed=1)
    assert (output("matmul", a, b, route="registers", device=adapter) == a @ b).all()


def test_gemm_in_registers(adapter):
    a, b, c = whole(61, 67), whole(71, 61, seed=1), whole(71, seed=2)
    y = output("gemm", a, b, c, transA=1, transB=1, alpha=2, route="registers", device=adapter)
    assert (y == 2 * a.T @ b.T + c).all()


@pytest.mark.parametrize(
    ("op", "route"),
    [
        ("reduce_sum", "workgroup_tree:8"),
        ("reduce_sum", "subgroup_rows:128"),
        ("reduce_sum", "subgroup_rows:2"),
        ("reduce_sum", "row_runs:1"),
        ("softmax", "workgroup_row:256"),
        ("softmax", "thread_row:2"),
        ("neg", "vec4:16"),
    ],
)
def test_workgroup_sizes(adapter, op, route):
    axis = {"axis": 1} if op != "neg" else {}
    assert opscope.run(op, whole(37, 450), route=route, device=adapter, **axis).passed
    assert "a power of 2 up to 256" in error_of(
        opscope.run, op, whole(37, 450), route=f"{route}0", device=adapter, **axis
    )
