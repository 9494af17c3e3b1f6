"""`gradcheck` of a user's PyTorch backward."""

import copy

import pytest

import opscope
from support import error_of


@pytest.fixture
def norm(torch):
    module = torch.nn.LayerNorm(96)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
    return module


def layer_norm(torch, fault=""):
    class LayerNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gain, bias, eps):
            wide = x.float()
            inverse = (wide.var(-1, correction=0, keepdim=True) + eps).rsqrt()
            ctx.save_for_backward(normed := (wide - wide.mean(-1, keepdim=True)) * inverse, inverse, gain)
            return (normed * gain + (bias if fault != "the output" else 0)).to(x.dtype)

        @staticmethod
        def backward(ctx, g):
            (normed, inverse, gain), g = ctx.saved_tensors, g.float()
            scaled = g * gain
            by_x = scaled - normed * (scaled * normed).mean(-1, keepdim=True)
            by_x = by_x if fault == "input" else by_x - scaled.mean(-1, keepdim=True)
            by_gain = (g * normed)[: -1 if fault == "weight" else None].sum(0)
            return by_x * inverse, by_gain, None if fault == "bias" else g.sum(0), None

    return LayerNorm


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("fault", ["", "input", "weight", "bias", "the output"])
def test_the_gradient_at_fault_is_named(torch, norm, fault, dtype):
    before = copy.deepcopy(norm.state_dict())
    check = opscope.gradcheck(norm, torch.randn(24, 96), route=layer_norm(torch, fault).apply, dtype=dtype)
    assert list(check.table.input[check.table.status != "pass"]) == ([fault] if fault else [])
    assert bool(check) == (not fault) and list(check.results) == ["input", "weight", "bias"]
    torch.testing.assert_close(norm.state_dict(), before, rtol=0, atol=0)
    assert norm.weight.grad is None


def test_the_mean_term_is_missed_through_a_closure_and_through_a_function(torch, norm):
    x, faulty = torch.randn(24, 96), layer_norm(torch, "input")
    assert (
        "by 'input' is wrong"
        in opscope.gradcheck(norm, x, route=lambda x: faulty.apply(x, norm.weight, norm.bias, 1e-5)).reason
    )

    def reference(x, weight, bias, eps):
        return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, eps)

    assert "by 'x' is wrong" in opscope.gradcheck(reference, x, norm.weight, norm.bias, eps=1e-5, route=faulty).reason


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", ["norm", "a bias before a norm"])
def test_pytorchs_own_backward_passes(torch, norm, name, dtype):
    module = norm if name == "norm" else torch.nn.Sequential(torch.nn.Linear(96, 16), torch.nn.BatchNorm1d(16))
    module = module.to(getattr(torch, dtype))
    check = opscope.gradcheck(module, torch.randn(24, 96).to(getattr(torch, dtype)), route=copy.deepcopy(module))
    assert check, check.table.reason


def test_clear_errors(torch, norm):
    x = torch.randn(4, 96)
    assert "are not the reference's" in error_of(opscope.gradcheck, norm, x, route=torch.nn.Linear(96, 96))
    assert "PyTorch functions or modules" in error_of(opscope.gradcheck, "tanh", x, route=torch.tanh)
    assert "does not reach" in opscope.gradcheck(torch.tanh, x, route=lambda x: x.detach().tanh()).reason
