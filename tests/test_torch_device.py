"""PyTorch as a device."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest

import opscope
from opscope import fixture
from opscope.errors import UnsupportedError
from opscope.ops import OPS
from opscope.tensors import widen
from support import causes, error_of, peer

A, B = fixture("normal", (96, 256), seed=1), fixture("normal", (256, 80), seed=2)
SPECIAL = "special values"
NORMS = [f"{kind}_normalization" for kind in ("layer", "rms", "group", "instance", "batch")]
# PyTorch's real misses, which docs/pytorch.md lists. Which of them show depends on the CPU's vector instructions.
MISSES = {
    *((name, SPECIAL) for name in ("sign", "erf", "mod", "sinc", "prelu", "matmul", *NORMS)),
    ("erf", "every magnitude"),
    *(("reduce_prod", name) for name in ("rows", "columns", "two axes")),
}


@pytest.fixture(autouse=True)
def torch():
    return peer("torch")


def torch_devices():
    return [name for name in opscope.list_devices().name if name.startswith("torch")]


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_the_samples_of_over_150_ops_run_and_are_not_wrong(dtype):
    ran, wrong = set(), set()
    for device, op, case in [(d, one, x) for d in torch_devices() for one in OPS.values() for x in one.samples]:
        try:
            result = opscope.run(case, dtype=dtype if "float" in op.kinds else None, device=device)
        except opscope.OpscopeError as refusal:
            assert isinstance(refusal, UnsupportedError) or refusal.field == "dtype", refusal
            continue
        ran.add(op.name)
        if result.verdict == "wrong":
            wrong.add((op.name, case.name))
    assert len(ran) >= 160 and wrong <= MISSES


@pytest.mark.parametrize(
    ("op", "dtype", "inputs", "exact"),
    [
        ("erf", "bfloat16", [2.0**-40], mpmath.erf),
        ("mod", "float32", [2.0**127, 0.375], mpmath.fmod),
        ("sinc", "float32", [2.0**127], mpmath.sincpi),
    ],
)
def test_mpmath_sides_with_the_reference_where_pytorch_misses(op, dtype, inputs, exact):
    result = opscope.run(op, *(np.full(64, x) for x in inputs), dtype=dtype, device="torch:cpu")
    with mpmath.workprec(300):
        right = float(exact(*inputs))
    assert result.reference[0] == pytest.approx(right, rel=1e-12, abs=0)
    assert result.passed == bool(np.isclose(widen(result.output), right, rtol=2.0**-7, atol=0).all())


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (opscope.Case("lisht", [A]), "has no kernel in PyTorch"),
        (opscope.Case("swish", [A], attrs={"alpha": 2}), "needs alpha=1"),
        (opscope.Case("exp", [fixture("normal", 4, dtype="float4_e2m1fn")]), "no float4_e2m1fn"),
        (opscope.Case("reduce_max", [np.ones((2, 0), np.float32)]), "is refused by PyTorch"),
    ],
)
def test_what_pytorch_lacks_is_unsupported(case, words):
    (row,) = opscope.check(case, device="torch:cpu").itertuples()
    assert row.status == "unsupported" and words in row.reason


def test_names(torch):
    assert opscope.run("exp", A, device="torch").device == torch_devices()[0]
    assert "cpu, cuda or mps" in error_of(opscope.run, "exp", A, device="torch:gpu")
    if not torch.cuda.is_available():
        assert opscope.check(opscope.Case("exp", [A]), device="torch:cuda").status[0] == "unsupported"


@pytest.mark.parametrize("layout", ["sliced", "transposed", "reversed", "broadcast", "offset"])
def test_layouts_and_inputs_that_stay_as_they_are(layout):
    assert opscope.run("softmax", A, layout=layout, device="torch:cpu")
    assert opscope.run("relu", A, layout=layout, inplace=layout != "broadcast", device="torch:cpu")


@pytest.mark.parametrize(("route", "words"), [("tf32", "TF32"), ("bfloat16_operands", "bfloat16")])
def test_a_setting_is_a_route_with_its_cause_and_is_put_back(torch, route, words):
    parts = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    before = [part.fp32_precision for part in parts]
    for device in torch_devices():
        if opscope.list_routes("matmul", A, B, device=device).set_index("route").eligible[route]:
            first = opscope.run("matmul", A, B, device=device, route=route).findings[0]
            assert first.cause == "low_precision" and words in first.message and "route='eager'" in first.message
        else:
            assert "needs a C" in error_of(opscope.run, "matmul", A, B, device=device, route=route)
    assert [part.fp32_precision for part in parts] == before


def test_eager_is_careful_whatever_the_process_has_set(torch, bfloat16_operands):
    assert opscope.run("matmul", A, B, device="torch:cpu")
    assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"


def test_the_tools_work_on_it():
    case = OPS["attention"].samples[1]
    table = opscope.profile(case, device="torch:cpu", seconds=0.01).table
    assert set(table.route) == {"eager", "math", "flash"} and set(table.verdict) == {"accurate"}
    assert set(opscope.check(case, device="torch:cpu", routes="all").kernel) == {"pytorch"}
    assert opscope.compare_devices("exp", A, devices=["numpy", "torch:cpu"])
    profile = opscope.probe("torch:cpu")
    assert not profile.flushes_subnormals() and profile.builtins.max_ulp.max() < 4


def test_a_probe_sees_pytorchs_own_flushing(torch):
    from opscope.judging.probes.behaviours import behaviours_of

    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush")
    try:
        seen = {one.name: one.seen for one in behaviours_of.__wrapped__(opscope.devices.find_device("torch:cpu"))}
    finally:
        torch.set_flush_denormal(False)
    assert seen["flush/float32/results"] == "0" and seen["loop/cap"] == "n/a"


def test_a_few_rounded_updates_are_permitted_and_a_long_run_of_them_is_not():
    def scattered(count):
        index, updates = np.arange(64 * count)[:, None] % 64, fixture("uniform", 64 * count, low=0.5, high=1)
        return opscope.run(
            "scatter_nd", np.zeros(64), index, updates, reduction="add", dtype="bfloat16", device="torch:cpu"
        )

    assert causes(scattered(6)) == ["rounding"] and scattered(6).verdict == "permitted"
    assert scattered(1000).verdict == "wrong"


@pytest.mark.thorough
@pytest.mark.sampled
def test_a_compiled_kernel():
    assert opscope.run("softmax", A, device="torch:cpu", route="compile")


@pytest.mark.thorough(always=True)
def test_pytorchs_compiler_loads_after_the_adapters_were_listed():
    peer("torch")
    code = "import opscope.devices; opscope.devices.find_device(); import torch._dynamo"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
