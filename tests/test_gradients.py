"""The derivative rules against numeric differences and PyTorch, and gradcheck against planted mistakes."""

from dataclasses import replace
from itertools import starmap

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import opscope
from opscope import Case, OpscopeError, expr, fixture, gradcheck
from opscope.ops import OPS, registry
from opscope.ops.calls import make_call
from opscope.runner.request import make_case
from opscope.tensors import Fixture
from opscope.tools.gradients.check import ordinary
from support import error_of, peer

# Each composite op has a rule, but these give only integers.
INTEGER_COMPOSITES = {"argsort", "matmul_integer", "qlinear_matmul", "dynamic_quantize_linear"}
RULED = [name for name, op in OPS.items() if op.derivative and name not in INTEGER_COMPOSITES]
NO_RULE = {
    "it classifies": "is_nan is_inf is_finite signbit",
    "it compares": "equal not_equal less less_or_equal greater greater_or_equal",
    "it gives positions": "arg_max arg_min",
    "it takes no floats": "not and or xor bitwise_not bitwise_and bitwise_or bitwise_xor bit_shift",
    "it takes random bits": "threefry4x32 bits_to_uniform bits_to_normal",
    "it keeps the bits, and not the value": "bit_cast",
    "it gives codes, which mean nothing without their scale": "quantize_linear mx_quantize",
}
# The samples that are there for their poles, ties, overflows or NaN.
HARD = {
    "special values",
    "every magnitude",
    "large arguments",
    "negative bases",
    "a masked start",
    "to integers",
    "MXFP4",
}
RANDOM = np.random.default_rng(0)


def r(*shape):
    return RANDOM.normal(size=shape)


def case(op, *inputs, **attrs):
    return Case(op, inputs, attrs=attrs, name="other attributes")


WITH_ZEROS = np.array([[2.0, 0, 3, 0.5], [0, 2, 0, 3], [1.5, 2, 3, 0], [1, 2, 3, 4]])
MORE = [
    *(case(op, r(9), alpha=0.7) for op in ("elu", "celu", "swish", "leaky_relu", "thresholded_relu", "hard_sigmoid")),
    *(case(op, r(2, 3, 2), axis=1, flatten=1) for op in ("softmax", "log_softmax")),
    *(case(op, r(2, 3), noop_with_empty_axes=1) for op in ("reduce_max", "reduce_prod", "reduce_l2")),
    *(case("cumprod", WITH_ZEROS, axis=1, exclusive=e, reverse=v) for e in (0, 1) for v in (0, 1)),
    *(case("reduce_prod", WITH_ZEROS, axes=axes, keepdims=0) for axes in ([1], [0, 1])),
    case("scatter_elements", WITH_ZEROS[0], np.array([0, 0, 1, 2, 2]), np.array([0.0, 2, 3, 4, 5]), reduction="mul"),
    case("scatter", r(4), np.array([2**40, 1, -(2**40), 1]), r(4)),
    case("log_cumsum_exp", np.array([-900.0, -899, -500, -501, 1, 2])),
    case("cumsum", r(3, 4), axis=-1, reverse=1),
    case("rrelu", r(9), lower=0.1, upper=0.9, seed=5),
    case("pow", r(5), np.array(3)),
    case("transpose", r(2, 3, 4), perm=[1, -1, 0]),
    case("layer_normalization", r(2, 3, 4), r(3, 1), axis=1, epsilon=0.1),
    case("group_normalization", r(3, 6), num_groups=2),
    case("conv", r(2, 4, 5), r(6, 2, 2), r(6), group=2, strides=[3], pads=[2, 0]),
    case("max_pool", r(2, 2, 3, 4), kernel_shape=[2, 2], storage_order=1, pads=[1, 0, 1, 0]),
    *(case("average_pool", r(1, 2, 5), kernel_shape=[3], pads=[1, 1], count_include_pad=c) for c in (0, 1)),
    case("right_divide", r(2, 3), r(3, 3) + 4 * np.eye(3)),
    case("matrix_sqrt", np.array([[1.0, -2], [3, 1.5]])),
]


def shrunk(sample, longest=3):
    """With short axes, if the attributes allow that, and indices that fit them."""

    def small(seed, x):
        if not isinstance(x, Fixture) or x.kind in ("values", "bits"):
            return x
        params = {
            k: np.clip(v, -longest, longest) if x.format.kind == "int" and k != "seed" else v
            for k, v in x.params.items()
        }
        params |= {"seed": seed} if x.kind in ("normal", "uniform") else {}
        return replace(x, shape=tuple(min(n, longest) for n in x.shape), params=params)

    smaller = replace(sample, inputs=tuple(starmap(small, enumerate(sample.inputs))))
    try:
        make_call(*make_case(smaller))
    except OpscopeError:
        return sample if longest > 8 else shrunk(sample, 2 * longest)
    return smaller


def as_expression(case):
    sources = [expr.input(f"x{i}") for i in range(len(case.inputs))]
    return expr.apply(case.op, *sources, **case.attrs), sources


def cases_of(name):
    """Small cases, in float64 where the op takes that. Points outside the op's domain have no gradient."""
    op = OPS[name]
    samples = [shrunk(ordinary(s), 6 if op.elementwise else 3) for s in op.samples if s.name not in HARD]
    for each in (*samples, *(each for each in MORE if each.op == name)):
        _, typed = make_case(each, dtype=None if name == "dequantize_linear" else "float64")
        if np.isfinite(as_expression(typed)[0](*map(np.asarray, typed.inputs))).all():
            yield typed


def gradients(case, upstream):
    """By each float input, as the rule gives it in float64."""
    arrays = [np.asarray(x) for x in case.inputs]
    (y, sources), g = as_expression(case), expr.input("g")
    return {i: expr.grad(y, x, g)(*arrays, upstream) for i, x in enumerate(sources) if arrays[i].dtype.kind == "f"}


def status_of(check, case):
    """A softmax ignores the keys' bias. That gradient is zero, so all that a rule computes there is cancellation."""
    if case.op != "multi_head_attention":
        return check.status
    assert [name for name, result in check.results.items() if not result] == ["bias"]
    bias = check.results["bias"]
    assert bias.causes[0].cause == "cancellation" and np.abs(bias.output - bias.reference).max() < 1e-14
    return "pass"


def assert_passes(check, what=""):
    assert check.passed, f"{what}\n{check!r}"


@pytest.mark.long
@pytest.mark.parametrize("name", RULED)
def test_a_rule_agrees_with_differences(name):
    smallest = min((c for c in cases_of(name) if c.inputs[0].size > 1), key=lambda c: sum(x.size for x in c.inputs))
    check = gradcheck(smallest, device="numpy")
    assert status_of(check, smallest) == "pass", f"{smallest}\n{check!r}"


@pytest.mark.thorough
@pytest.mark.sampled
@pytest.mark.parametrize("name", RULED)
def test_a_rule_agrees_with_differences_on_every_sample(name):
    for each in cases_of(name):
        check = gradcheck(each, device="numpy")
        is_empty = not any(result.output.size and result.case.inputs[-1].size for result in check.results.values())
        has_no_derivative = each.name == "ties" and name in ("sort", "top_k", "hardmax")
        assert status_of(check, each) == ("unclear" if is_empty or has_no_derivative else "pass"), f"{each}\n{check!r}"


@pytest.mark.thorough
def test_the_rules_agree_with_pytorch():
    peer("torch")
    from opscope.tools.reports.torch_gradients import torch_gradients

    compared = set()
    for name, each in [(op, one) for op in RULED if not OPS[op].is_composite for one in cases_of(op)]:
        call = make_call(OPS[name], each)
        upstream = np.random.default_rng(1).normal(size=call.outputs[0].shape)
        is_tested = each.inputs[0].size and OPS[name].family != "convert"
        if is_tested and (theirs := torch_gradients(call.op, list(map(np.asarray, each.inputs)), call.attrs, upstream)):
            for i, ours in gradients(each, upstream).items():
                np.testing.assert_allclose(ours, theirs[i], rtol=1e-8, atol=1e-11, strict=True, err_msg=f"{each}, {i}")
            compared.add(name)
    assert len(compared) >= 122


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["reduce_max", "max", "relu", "abs", "reduce_l2"])
def test_at_a_kink_the_rules_choose_as_pytorch_does(name):
    peer("torch")
    from opscope.tools.reports.torch_gradients import torch_gradients

    call = make_call(OPS[name], case(name, *(inputs := [np.zeros(3)] * (2 if name == "max" else 1))))
    upstream = np.ones(call.outputs[0].shape)
    np.testing.assert_allclose(
        gradients(call.case, upstream)[0], torch_gradients(call.op, inputs, call.attrs, upstream)[0]
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", ["tanh", "asin", "softmax", "cumprod", "layer_norm", "conv", "max_pool", "gather", "scatter", "reduce_max"]
)
def test_a_backward_op_runs_on_an_adapter(name, best_adapter):
    check = gradcheck(next(cases_of(registry.find_op(name).name)), dtype="float32", device=best_adapter)
    assert_passes(check)
    assert {(result.device, result.output.dtype.name) for result in check.results.values()} == {
        (best_adapter.name, "float32")
    }


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["tanh", "softmax", "average_pool"])
def test_a_backward_op_runs_in_float64_where_its_op_does(name, best_adapter):
    each = next(cases_of(name))
    runs = opscope.list_routes(each, device=best_adapter).eligible.any()
    assert gradcheck(each, device=best_adapter).status == ("pass" if runs else "unclear")


def test_gradcheck_runs_on_each_device(device):
    check = gradcheck("exp", device=device)
    assert_passes(check)
    assert check.results["x"].device == device.name


@pytest.mark.parametrize(
    ("name", "x"),
    [
        *((name, np.linspace(-30, 30, 40)) for name in ("tanh", "sigmoid", "log_sigmoid", "softplus", "mish", "expm1")),
        ("gelu", np.linspace(-11, 11, 40)),
        ("asinh", np.array([1e30, -1e25])),
        ("asin", 1 - np.logspace(-6, -1, 6)),
        ("softmax", np.array([[20.0, 0, 1], [0.5, -2, 14]])),
        ("reduce_log_sum_exp", np.array([90.0, 80, 81])),
    ],
)
def test_a_backward_op_keeps_its_digits_where_the_textbook_form_cancels(name, x):
    node = expr.input("x")
    y = expr.apply(name, node)
    weights = np.random.default_rng(2).normal(size=y(x).shape)
    result = opscope.run(expr.grad(y, node, weights), x, dtype="float32", device="numpy")
    np.testing.assert_allclose(result.output, result.reference, rtol=2e-5)
    assert result.reference.all()


def test_every_op_has_a_rule_or_a_reason():
    explained = {name for names in NO_RULE.values() for name in names.split()}
    assert {name for name, op in OPS.items() if not op.derivative} == explained
    for name in explained:
        assert gradcheck(shrunk(OPS[name].samples[0]), device="numpy").status == "unclear"


@pytest.fixture
def plant(monkeypatch):
    def planted(name, change):
        rule = OPS[name].derivative
        wrong = replace(OPS[name], derivative=lambda b, *nodes, **attrs: change(b, rule(b, *nodes, **attrs), nodes[2]))
        monkeypatch.setitem(registry._BY_KEY, name.replace("_", ""), wrong)

    return planted


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize(("name", "shape"), [("tanh", (5,)), ("softmax", (2, 3)), ("reduce_max", (40, 50))])
def test_a_rule_that_is_off_by_a_thousandth_fails(plant, name, shape, dtype):
    x = np.linspace(-1, 1, np.prod(shape)).reshape(shape) ** 3
    assert_passes(gradcheck(name, x, dtype=dtype, device="numpy"))
    plant(name, lambda b, right, x: right * 1.001)
    check = gradcheck(name, x, dtype=dtype, device="numpy")
    assert (check.status, check.passed) == ("fail", False)
    assert check.table.rule_error[0] == pytest.approx(1e-3, rel=0.01)


def test_one_wrong_element_of_a_large_input_fails(plant):
    spoiled = np.ones((30, 40))
    spoiled[17, 23] = 0
    plant("cumsum", lambda b, right, x: right * spoiled)
    assert (
        "a random direction" in gradcheck("cumsum", fixture("uniform", (30, 40), low=1, high=2), device="numpy").reason
    )


@pytest.mark.parametrize("wrong", [0.0, np.nan])
def test_a_gradient_of_zero_or_nan_fails(plant, wrong):
    plant("exp", lambda b, right, x: right * wrong)
    assert gradcheck("exp", [0.0, 1e-30, 2.0], device="numpy").table.wrong[0] == 3


def test_a_right_rule_that_cancels_on_the_device_fails(plant):
    plant("tanh", lambda b, right, x: (right + 1) - 1)
    check = gradcheck("tanh", [0.5, 6.0], device="numpy")
    assert (check.status, check.table.wrong[0], check.results["x"].findings[0].cause) == ("fail", 0, "cancellation")


@pytest.mark.parametrize(
    ("name", "x", "kinks"),
    [
        ("relu", [-1.0, 0, 2], 1),
        ("abs", [0.0], 1),
        ("floor", [1.0, 1.5], 1),
        ("reduce_max", [3.0, 1, 3], 2),
        ("cbrt", [0.0, 1], 1),
    ],
)
def test_a_kink_is_unclear(name, x, kinks):
    check = gradcheck(name, x, device="numpy")
    assert (check.status, check.table.kinks[0]) == ("unclear", kinks)
    assert "kink" in check.reason


def test_a_point_beside_a_kink_passes():
    assert_passes(gradcheck("relu6", [1e-20, -1e-9, 6.000001, 5.999999], device="numpy"))


def test_a_kink_or_a_pole_hides_no_wrong_gradient_elsewhere(plant):
    assert "not finite" in gradcheck("sqrt", [-1.0, 0, 2], device="numpy").reason
    for name in ("relu", "sqrt"):
        plant(name, lambda b, right, x: right * 1.001)
        check = gradcheck(name, [-1.0, 0, 2], device="numpy")
        assert check.status == "fail"
        assert "the element [2]" in check.reason


def test_what_cannot_be_checked_is_unclear(best_adapter):
    for check, why in [
        (gradcheck("add", [1, 2], [3, 4], device="numpy"), "int32"),
        (gradcheck("less", device="numpy"), "bool"),
        (gradcheck("mx_quantize", device="numpy"), "no derivative rule"),
        (gradcheck("matrix_sqrt", device=best_adapter), "has no route for wgpu"),
        (gradcheck("sin", dtype="float64", device=best_adapter), "float64"),
        (gradcheck("exp", np.full(9, 11.2), dtype="float16", device="numpy"), "overflows float16"),
        (gradcheck("sigmoid", [35.0], device="numpy"), "too small"),
    ]:
        assert (check.status, check.passed) == ("unclear", False)
        assert why in check.reason


def test_bad_input_is_an_error():
    assert "softmax" in error_of(gradcheck, "sofmax")
    assert "out of range" in error_of(gradcheck, "softmax", r(2), axis=3)
    assert "numpy" in error_of(gradcheck, "exp", r(2), device="nunpy")


def test_a_check_has_a_row_for_each_input_and_shows_names_as_text():
    data, index = expr.input("<b>data"), expr.input("gradient")
    check = gradcheck(expr.gather(data, index), r(4), np.array([2, 0, 2]), device="numpy")
    assert_passes(check)
    assert check.table[["input", "status"]].values.tolist() == [["<b>data", "pass"], ["gradient", "unclear"]]
    assert list(check.results) == ["<b>data"]
    assert "<b>data" not in check._repr_html_()


def test_gradients_add_up_through_a_shared_subexpression():
    x, values = expr.input("x"), r(5)
    shared = expr.exp(x)
    np.testing.assert_allclose(expr.grad(shared * shared + shared, x)(values), 2 * np.exp(2 * values) + np.exp(values))
    assert_passes(gradcheck(expr.attention(3, 2), device="numpy"))


def test_each_part_of_a_split_passes_its_gradient_back():
    x = expr.input("x")
    first, second = (expr.split(x, num_outputs=2, output=i) for i in range(2))
    assert expr.grad(first * second, x)(np.arange(4.0)).tolist() == [2, 3, 0, 1]


@settings(max_examples=10)
@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3),
    st.sampled_from(["mul", "sub", "max"]),
)
def test_broadcasting_is_undone(shapes, name):
    inputs = [fixture("normal", shape, seed=seed) for seed, shape in enumerate(shapes.input_shapes)]
    check = gradcheck(name, *inputs, device="numpy")
    assert check.status == ("pass" if all(shapes.result_shape) else "unclear"), check
    assert [result.output.shape for result in check.results.values()] == list(shapes.input_shapes)


def test_a_second_derivative():
    x, values = expr.input("x"), r(2, 3)
    second = expr.grad(expr.grad(expr.tanh(x), x), x)(values)
    np.testing.assert_allclose(second, -2 * np.tanh(values) / np.cosh(values) ** 2)


@pytest.mark.thorough
def test_a_gradient_can_be_differentiated_again():
    x, values = expr.input("x"), np.sin(np.arange(1.0, 7)).reshape(2, 3)
    for name in ("softmax", "gelu", "layer_norm", "reduce_prod", "cumprod", "log_cumsum_exp", "reverse"):
        y = expr.apply(name, x)
        assert_passes(gradcheck(expr.grad(y * y, x, np.cos(y(values) * 9)), values, device="numpy"), name)
