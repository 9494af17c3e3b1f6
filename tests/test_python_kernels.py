"""Python kernels on other libraries' arrays, and under traps."""

import sys
import types

import ml_dtypes
import numpy as np
import pytest

import opscope
from opscope import fixture
from support import causes, peer

X = np.asarray(fixture("normal", (6, 10)))


@pytest.fixture(scope="module")
def torch():
    return peer("torch")


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_torch_tensors_go_in_and_come_back_bit_for_bit(torch, name):
    x, seen = torch.from_numpy(X).to(getattr(torch, name)).T, []

    def kernel(x):
        seen.append(x)
        return (-x.float()).to(x.dtype)

    result = opscope.run("neg", x, route=kernel)
    assert (seen[0].dtype, seen[0].stride()) == (x.dtype, (1, 10))
    assert result.passed and result.output.dtype == getattr(ml_dtypes, name, name)
    assert result.output.astype("f4").tolist() == (-x.float()).tolist()
    assert opscope.run(result.case, route=kernel).passed


def test_a_kernel_gets_torch_tensors_by_its_annotation_or_its_origin(torch):
    def annotated(x: torch.Tensor, axis):
        return x.softmax(axis)

    for kernel in (annotated, torch.nn.Softmax(-1)):
        assert opscope.run("softmax", X, dtype=torch.bfloat16, route=kernel).passed
    assert opscope.run(torch.tanh, torch.tensor(X, requires_grad=True), route=torch.tanh).passed
    assert causes(opscope.run("exp", X, route=torch.exp_)) == ["changed_input"]
    assert opscope.run("exp", X, route=torch.exp_, inplace=True).passed


def test_pytorchs_own_activations_get_their_true_causes(torch):
    assert causes(opscope.run("gelu", torch.linspace(-4, 4, 64), route=torch.nn.functional.gelu)) == ["cancellation"]
    assert opscope.run("sigmoid", torch.tensor([-92.0, -88.0]), route=torch.sigmoid).verdict == "permitted"
    assert opscope.run("softmax", X, axis=0, route=torch.nn.functional.softmax).passed


def test_jax_arrays():
    jnp = peer("jax.numpy")
    for dtype in (jnp.float32, jnp.bfloat16, jnp.float8_e4m3fn):
        result = opscope.run("neg", jnp.asarray(X, dtype), route=lambda x: x.at[:].set(-x))
        assert result.passed and result.output.dtype == dtype


def test_arrays_that_live_on_a_device_as_cupys_do(monkeypatch):
    class ndarray:
        __module__ = "cupy"

        def __init__(self, values):
            self.values, self.dtype = values, values.dtype

        def get(self):
            return self.values

        def __array__(self, *_, **__):
            raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(asarray=ndarray))
    assert opscope.run("neg", ndarray(X), route=lambda x: ndarray(-x.values)).passed


def test_a_kernel_that_takes_out_gets_it_poisoned():
    def kernel(x, out):
        out[:, :8] = -x[:, :8]

    (finding,) = opscope.run("neg", X, route=kernel).findings
    assert finding.summary.startswith("Nothing writes the last 2 of the 10 columns")


def test_a_kernel_that_is_wrong_only_on_a_later_run_fails():
    calls = []

    def kernel(x):
        calls.append(x)
        return -x + (len(calls) == 3)

    assert causes(opscope.run("neg", X, route=kernel)) == ["nondeterministic"]


@pytest.mark.parametrize("unlucky", range(1, 5))
def test_one_lost_race_is_not_put_down_to_how_the_output_started(unlucky):
    calls = []

    def kernel(x, out):
        calls.append(x)
        out[...] = -x + (len(calls) == unlucky)

    assert causes(opscope.run("neg", X, route=kernel)) == ["nondeterministic"]


@pytest.mark.parametrize("first_won", range(1, 6))
def test_one_cell_that_varies_neither_hides_a_bug_nor_passes_for_a_read_of_the_output(first_won):
    calls, x = [], np.asarray(opscope.fixture("normal", (40, 40)))

    def kernel(x, out):
        calls.append(x)
        out[...] = -x.T
        out[-1, -1] += len(calls) < first_won

    found = causes(opscope.run("neg", x, route=kernel))
    assert found[0] == "wrong_layout" and "reads_output" not in found


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_python_kernel_that_adds_to_its_output_is_told_so(dtype):
    def kernel(x, out):
        out -= x

    assert causes(opscope.run("neg", (9 * X).astype(dtype), route=kernel)) == ["reads_output"]


def test_a_long_sum_that_drifts_by_one_term_has_lost_none():
    tenths = np.full((1, 10_000), 0.1, np.float32)
    result = opscope.run("reduce_sum", tenths, axes=[1], route=lambda x: x.cumsum(1)[:, -1:])
    assert (result.verdict, causes(result)) == ("permitted", ["summation_order"])


def test_whole_numbers_must_sum_exactly():
    ones = np.ones((2, 300_000), np.float32)
    assert opscope.run("reduce_sum", ones, axes=[1], route=lambda x: x.cumsum(1)[:, -1:]).passed
    assert causes(opscope.run("reduce_sum", ones, axes=[1], route=lambda x: x.cumsum(1)[:, -2:-1])) == ["dropped_tail"]
