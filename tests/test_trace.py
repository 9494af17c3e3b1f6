"""`opscope.trace`, on small models."""

import copy
import math
import runpy

import pytest

import opscope
from opscope import progress
from support import error_of, peer


@pytest.fixture(autouse=True)
def torch():
    peer("torch").manual_seed(0)
    return peer("torch")


@pytest.fixture
def nn(torch):
    return torch.nn


@pytest.fixture
def transformer():
    from small_models import transformer

    return transformer


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_right_model_passes_and_drifts_as_a_float64_copy_says(torch, nn, dtype):
    layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True)
    model = nn.Sequential(nn.Conv1d(6, 10, 3), nn.BatchNorm1d(10), nn.ReLU(inplace=True), layer).eval()
    model, x = model.to(getattr(torch, dtype)), torch.randn(3, 6, 34).to(getattr(torch, dtype))
    trace = opscope.trace(model, x)
    table, exact = trace.table, copy.deepcopy(model).double()(x.double())
    assert trace and trace.first is None and set(table.dtype) == {dtype}
    assert list(table.op[:3]) == ["conv1d", "batch_norm", "relu"] and list(table.module[:3]) == ["0", "1", "2"]
    assert "scaled_dot_product_attention" in set(table.op[table.module == "3.self_attn"])
    assert table.drift.iloc[-1] == pytest.approx(((model(x) - exact).norm() / exact.norm()).item(), rel=0.2)
    assert table.peak.iloc[-1] == pytest.approx(exact.abs().max().item() / torch.finfo(x.dtype).max, rel=0.05)
    for row in table.drop_duplicates("op").itertuples():
        assert trace.result(row).verdict == row.verdict, row


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("fault", "op"),
    [("", None), ("epsilon", "opscope_tests::norm"), ("mask", "Attend"), ("accumulator", "opscope_tests::product")],
)
def test_first_names_a_planted_fault_and_no_op_that_inherits_it(torch, transformer, fault, op, dtype):
    trace = opscope.trace(*transformer(fault, getattr(torch, dtype)))
    wrong = trace.table[trace.table.verdict == "wrong"]
    assert list(zip(wrong.module, wrong.op, strict=True)) == ([("1", op)] if fault else [])
    assert bool(trace) == (not fault)
    if fault:
        assert trace.first.op == op and trace.result(trace.first).verdict == "wrong"


@pytest.mark.thorough
def test_a_result_shrinks_exports_and_opens(transformer, tmp_path):
    from opscope_widgets import TraceView

    trace = opscope.trace(*transformer("epsilon"))
    view = TraceView(trace)
    assert view.explorer.result.findings[0].cause == trace.first.cause
    view.selected = 1
    assert view.explorer.result.output.shape == (2, 12, 192) and view.explorer.error is None
    small = opscope.shrink(trace.result(trace.first))
    assert small.output.size < 2 * 12 * 64 and not small
    (test,) = (
        f
        for name, f in runpy.run_path(opscope.export_test(small, tmp_path / "test_it.py")).items()
        if name.startswith("test_")
    )
    with pytest.raises(AssertionError, match="wrong"):
        test()


def test_an_overflow_is_first_although_it_is_clamped_away(torch, nn):
    layer, x = nn.Linear(16, 16).half(), 60 * torch.randn(4, 16).half()
    layer.weight.data *= 4000
    trace = opscope.trace(lambda x: layer(x.tanh() * 60).clamp(-6e4, 6e4) / 8, x)
    first = trace.first
    assert (first.module, first.op, first.cause, first.drift) == ("Linear", "linear", "overflow", math.inf)
    assert first.peak > 1 and not trace and "float16 ends at 65,504" in trace.result(first).notes[0]


@pytest.mark.parametrize(
    "masked",
    [
        lambda t, x, seen: x.masked_fill(~seen, -t.inf),
        lambda t, x, seen: x + seen.half().log(),
        lambda t, x, seen: x + (1 - seen.half()) * t.finfo(x.dtype).min,
        lambda t, x, seen: x + ((1 - seen.float()) * -1e9).half(),
        lambda t, x, seen: (x.float() + (1 - seen.float()) * -1e9).half(),
        lambda t, x, seen: x - (1 - seen.half()) * 1e9,
        lambda t, x, seen: x - 99 + t.full_like(x, t.finfo(x.dtype).min).triu(1) - 99,
        lambda t, x, seen: t.where(seen, x, -t.inf).neg().neg(),
    ],
)
def test_a_mask_is_no_overflow(torch, masked):
    x, seen = 30 * torch.randn(8, 8).half(), torch.ones(8, 8, dtype=torch.bool).tril()
    trace = opscope.trace(lambda x: masked(torch, x, seen).softmax(-1), x)
    assert trace.first is None and trace.table.drift.iloc[-1] < 0.1


@pytest.mark.parametrize(
    ("model", "op"),
    [
        (lambda x: x.masked_fill(x < 99, -math.inf).softmax(-1), "softmax"),
        (lambda x: (x.abs() * -6e4).tanh(), "mul"),
        (lambda x: (x.abs().float() * -1e5).half().tanh(), "half"),
        (lambda x: x.relu().log().exp(), "log"),
        (lambda x: x.sqrt().nan_to_num(), "sqrt"),
    ],
)
def test_what_only_looks_like_one_is_first(torch, model, op):
    assert opscope.trace(model, torch.randn(8, 8).half()).first.op == op


@pytest.mark.parametrize("raises", [False, True])
def test_the_model_its_arguments_and_the_random_state_stay(torch, nn, raises):
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.table, self.seen = nn.BatchNorm1d(8), nn.Embedding(4, 8, max_norm=0.1), []

        def forward(self, x, cache):
            self.seen.append(x)
            self.last = x = self.norm(x.mul_(2)) + self.table(torch.arange(4))
            self.norm.weight.data.add_(1)
            cache["x"] += 1
            assert not raises
            return nn.functional.dropout(x).exp()

    model, x, cache = Stateful(), torch.randn(4, 8), {"x": torch.zeros(3)}
    before = copy.deepcopy([model.state_dict(), x, cache, torch.get_rng_state()])
    if raises:
        with pytest.raises(AssertionError):
            opscope.trace(model, x, cache)
    else:
        trace = opscope.trace(model, x, cache=cache)
        assert trace and "Not judged: dropout, 1 time. It draws random numbers." in repr(trace)
        assert trace.result(-1) and trace.table.drift.iloc[-1] < 1e-5
    torch.testing.assert_close([model.state_dict(), x, cache, torch.get_rng_state()], before, rtol=0, atol=0)
    assert not model.seen and not hasattr(model, "last") and model.training
    assert not nn.modules.module._global_forward_hooks and "apply" not in vars(torch.autograd.Function.__mro__[1])


def test_an_op_that_refuses_float64_is_named_and_the_trace_is_not_green(torch):
    class Narrow(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            assert x.dtype == torch.float32, "float32 only"
            return 2 * x

    trace = opscope.trace(lambda x: Narrow.apply(x.exp()).sin(), torch.randn(50))
    assert list(trace.table.verdict) == ["accurate", "unjudged", "accurate"] and trace.first is None and not trace
    assert "float32 only" in repr(trace) and "float32 only" in error_of(trace.result, 1)
    assert trace.table.drift.max() < 1e-5


def test_autocast_and_inference_mode(torch, nn):
    model = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Conv1d(4, 4, 3))
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        trace = opscope.trace(model, torch.randn(2, 4, 64))
    assert trace and set(trace.table.dtype) == {"bfloat16"} and all(map(trace.result, range(3)))


def test_a_setting_of_the_process_shows(torch, nn, bfloat16_operands):
    first = opscope.trace(nn.Linear(256, 256), torch.randn(256, 256)).first
    assert first.cause == "low_precision" if torch.cpu.get_capabilities().get("amx_bf16") else first is None


def test_progress_and_clear_errors(torch, nn):
    model, stages = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), []
    with progress.watching(lambda stage, fraction: stages.append((stage, fraction))):
        trace = opscope.trace(model, torch.randn(3, 4))
    assert {stage for stage, _ in stages} == {"Judging each op", "Running in float64"} and len(set(stages)) == 4
    assert "`first` is None" in error_of(trace.result, trace.first) and "0 to 1" in error_of(trace.result, 2)
    model[0].weight.data += 1
    assert "has changed" in error_of(trace.result, 1)
    assert "lazy" in error_of(opscope.trace, nn.LazyLinear(3), torch.ones(2))
    assert "takes a torch.nn.Module" in error_of(opscope.trace, nn.Tanh, torch.ones(2))
    assert "no PyTorch op" in error_of(opscope.trace, lambda x: x.T, torch.ones(2, 2))
