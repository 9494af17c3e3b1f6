"""Each pitfall gets the right first cause, on the samples and on generated cases."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import opscope
from opscope import fixture
from opscope.errors import UnsupportedError
from opscope.ops import OPS
from opscope.views.examples import PITFALLS
from support import causes

# What else a pitfall is guilty of, on inputs other than the ones that it is known for.
ALSO = {
    "naive": {"underflow", "special_values"},
    "builtin": {"special_values", "subnormal_flush", "cancellation", "overflow"},
    "textbook": {"cancellation", "overflow", "special_values"},
    "float16_accumulator": {"overflow", "low_precision_accumulator"},
    "sequential:float16": {"overflow"},
    "sequential:bfloat16": {"overflow"},
    "one_pass": {"overflow"},
}


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if any(route.pitfall for route in op.routes)])
def test_each_pitfall_route_gets_its_cause_on_the_samples(device, name):
    for route in OPS[name].routes:
        if not route.pitfall or route.backend != device.backend:
            continue
        firsts = set()
        for case in OPS[name].samples:
            try:
                firsts.update(causes(opscope.run(case, device=device, route=route.name))[:1])
            except UnsupportedError:
                continue
        assert firsts <= {route.pitfall, *ALSO.get(route.name, ()), *["subnormal_flush"] * device.flushes_subnormals}, (
            route.name
        )
        # A driver's own function may well be accurate.
        assert route.pitfall in firsts or route.name == "builtin", route.name


def masked(shape, seed):
    x = np.asarray(fixture("normal", shape, seed=seed))
    x[:, :3] = -np.inf
    return x


GENERATED = [
    (
        "reduce_sum",
        "float16",
        "low_precision_accumulator",
        lambda shape, seed: [fixture("uniform", shape, seed=seed)],
        {"axes": [1]},
    ),
    (
        "reduce_l2",
        "float16",
        "overflow",
        lambda shape, seed: [fixture("normal", shape, seed=seed, std=500)],
        {"axes": [1]},
    ),
    (
        "cumsum",
        "float16",
        "low_precision_accumulator",
        lambda shape, seed: [fixture("normal", shape, seed=seed)],
        {"axis": 1},
    ),
    (
        "matmul",
        "float16",
        "low_precision_accumulator",
        lambda shape, seed: [fixture("normal", s, seed=seed) for s in (shape, (shape[1], 5))],
        {},
    ),
    (
        "reduce_log_sum_exp",
        "naive",
        "overflow",
        lambda shape, seed: [fixture("normal", shape, seed=seed, mean=90)],
        {"axes": [1]},
    ),
    (
        "reduce_log_sum_exp",
        "naive",
        "underflow",
        lambda shape, seed: [fixture("normal", shape, seed=seed, mean=-200)],
        {"axes": [1]},
    ),
    ("softmax", "naive", "overflow", lambda shape, seed: [fixture("normal", shape, seed=seed, mean=90)], {}),
    ("softmax", "naive", "underflow", lambda shape, seed: [fixture("normal", shape, seed=seed, mean=-200)], {}),
    ("softmax", "unguarded_online", "special_values", lambda shape, seed: [masked(shape, seed)], {}),
    (
        "layer_norm",
        "one_pass",
        "cancellation",
        lambda shape, seed: [fixture("normal", shape, seed=seed, mean=3000)],
        {},
    ),
    (
        "layer_norm",
        "float16_accumulator",
        "overflow",
        lambda shape, seed: [fixture("normal", shape, seed=seed, std=600, dtype="float16")],
        {},
    ),
    (
        "reduce_mean",
        "auto",
        "integer_wrap",
        lambda shape, seed: [fixture("near_overflow", shape, seed=seed, dtype="int32")],
        {"axes": [1]},
    ),
    (
        "reduce_mean",
        "auto",
        "overflow",
        lambda shape, seed: [fixture("near_overflow", shape, seed=seed)],
        {"axes": [1]},
    ),
]


@pytest.mark.parametrize(
    ("op", "route", "cause", "inputs", "attrs"), GENERATED, ids=[f"{row[0]}-{row[2]}" for row in GENERATED]
)
@settings(max_examples=8)
@given(shape=st.tuples(st.integers(2, 20), st.integers(20, 300)), seed=st.integers(0, 99))
def test_generated_cases_get_the_same_cause(device, op, route, cause, inputs, attrs, shape, seed):
    if route == "float16":
        route = "float16_accumulator" if device.backend == "wgpu" else "sequential:float16"
    result = opscope.run(op, *inputs(shape, seed), device=device, route=route, **attrs)
    assert (result.verdict, causes(result)[0]) == ("wrong", cause), result


@pytest.mark.parametrize("example", PITFALLS, ids=lambda example: example.case.name)
def test_each_preset_fails_for_a_known_cause_and_names_a_route_that_passes(example):
    result = opscope.run(example.case, device=example.device, route=example.route)
    assert result.findings and "unexplained" not in causes(result), result
    finding = result.findings[0]
    assert finding.where.shape == result.output.shape and finding.where.any()
    route = finding.message.rpartition("route='")[2].rstrip("'.")
    assert opscope.run(example.case, device=example.device, route=route).passed


def test_a_builtin_is_permitted_only_within_what_wgsl_allows(adapter):
    x = fixture("log_uniform", (2000,), low=1e-4, high=1)
    result = opscope.run("tanh", x, device=adapter, route="builtin")
    assert result.passed or (result.verdict, causes(result)) == ("permitted", ["builtin_accuracy"]), result
    assert opscope.run("tanh", x, device=adapter, route="builtin", tolerance="wgsl").passed
    large = opscope.run("tanh", [120.0], device=adapter, route="builtin")
    assert large.verdict == ("accurate" if large.output[0] == 1 else "permitted")  # Its cosh overflows.


def test_flushing_is_permitted_and_never_blamed_where_it_did_not_happen():
    x = fixture("subnormal", (8, 9))
    assert opscope.run("reduce_mean", x, axes=[1], device="numpy:ftz").verdict == "permitted"
    halved = opscope.run("reduce_sum", x, axes=[1], keepdims=0, route=lambda x: x.sum(1) / 2)
    assert (halved.verdict, causes(halved)) == ("wrong", ["wrong_scale"])


def test_an_order_is_permitted_within_the_worst_case_and_a_small_logic_bug_is_not():
    x = np.full((3, 200_000), 0.1, np.float32)
    in_order = opscope.run("reduce_sum", x, axes=[1], keepdims=0, route=lambda x: x.cumsum(1)[:, -1])
    assert (in_order.verdict, causes(in_order)) == ("permitted", ["summation_order"])
    x = fixture("uniform", (30, 4099))
    dropped = opscope.run("reduce_sum", x, axes=[1], keepdims=0, route=lambda x: x[:, :4096].sum(1))
    assert dropped.verdict == "wrong" and "last 3 of each row's 4,099 elements" in dropped.findings[0].message


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "kernel", "cause"),
    [
        ("reduce_sum", [np.ones(10**6, np.float32)], {}, lambda x: x[50_000:].sum(keepdims=True), "dropped_tail"),
        (
            "reduce_sum",
            [fixture("normal", (8, 10_000))],
            {"axes": [1]},
            lambda x: x[:, 1:].sum(1, keepdims=True),
            "dropped_tail",
        ),
        ("reduce_sum", [fixture("normal", (8, 4096))], {"axes": [1]}, lambda x: np.zeros((8, 1)), "wrong_dependence"),
        (
            "matmul",
            [fixture("normal", (16, 2048)), fixture("normal", (2048, 16), seed=1)],
            {},
            lambda a, b: (a @ b).astype("f2").astype("f4"),
            "low_precision",
        ),
        (
            "rms_norm",
            [fixture("normal", (8, 64))],
            {},
            lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True)),
            "missing_epsilon",
        ),
        ("identity", [fixture("subnormal", (8,))], {}, lambda x: x * 0, "subnormal_flush"),
    ],
)
def test_bugs_are_not_excused_or_given_a_false_cause(op, inputs, attrs, kernel, cause):
    result = opscope.run(op, *inputs, route=kernel, **attrs)
    assert (result.verdict, causes(result)) == ("wrong", [cause])


def softmax(x):
    grown = np.exp(x - x.max(-1, keepdims=True))
    return grown / grown.cumsum(-1)[..., -1:]


CORRECT = {
    "softmax": softmax,
    "layer_norm": lambda x, epsilon: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon),
    "reduce_mean": lambda x: x.ravel().cumsum()[-1:, None] / x.size,
    "cumsum": lambda x, axis: x.cumsum(axis),
    "leaky_relu": lambda x: np.where(x < 0, x * 0.01, x),
}


@pytest.mark.parametrize("op", CORRECT)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(2, 300)),
    kind=st.sampled_from(["normal", "uniform"]),
    dtype=st.sampled_from(["float32", "float64"]),
)
@settings(max_examples=15)
def test_plain_correct_kernels_pass(op, shape, kind, dtype):
    result = opscope.run(op, fixture(kind, shape, dtype=dtype), route=CORRECT[op])
    assert result.passed, result


RIGHT = np.asarray(fixture("normal", (12, 12)))


@pytest.mark.parametrize(
    ("actual", "expected", "cause"),
    [
        (RIGHT.T, RIGHT, "wrong_layout"),
        (np.roll(RIGHT, 1), RIGHT, "wrong_layout"),
        (RIGHT * np.float32(1.001), RIGHT, "wrong_scale"),
        (RIGHT.astype(np.float16).astype(np.float32), RIGHT, "low_precision"),
        (np.where(RIGHT > 0, RIGHT, 0), np.where(RIGHT > 0, RIGHT, np.float32(1e-40)), "subnormal_flush"),
        (RIGHT, np.where(RIGHT > 1, np.nan, RIGHT), "special_values"),
        (np.where(RIGHT > 1, np.uint32(0xFFF5FFF5).view(np.float32), RIGHT), RIGHT, "unwritten_output"),
        (np.int64([2**31 + 5, 7]).astype(np.int32), np.int64([2**31 + 5, 7]), "integer_wrap"),
        (RIGHT + np.asarray(fixture("normal", (12, 12), seed=1, std=1e-3)), RIGHT, "unexplained"),
    ],
)
def test_two_bare_arrays(actual, expected, cause):
    assert causes(opscope.compare(actual, expected)) == [cause]


@pytest.mark.parametrize("op", ["sqrt", "cbrt"])
def test_flushed_inputs_are_not_taken_for_an_unwritten_output(op):
    result = opscope.run(op, np.full(20, 1e-40, np.float32), device="numpy:ftz")
    assert not result.output.any() and [finding.cause for finding in result.findings] == ["subnormal_flush"]


def test_a_reference_named_like_a_built_in_op_is_diagnosed():
    def softmax(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    x = np.random.default_rng(0).normal(size=(8, 50)).astype(np.float32)
    assert causes(opscope.run(softmax, x, route=lambda x: 1.1 * softmax(x))) == ["wrong_scale"]
