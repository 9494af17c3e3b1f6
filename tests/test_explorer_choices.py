"""What the Explorer keeps when one control changes, and that all it shows is of one result."""

import numpy as np
import pytest

import opscope
from opscope.ops import OPS
from opscope_widgets import Explorer
from selection import SEED


def explorer(*source, **controls):
    return Explorer(*source, background=False, **controls)


def ask(widget, action, **details):
    widget._message(None, {"do": action, **details}, None)


@pytest.mark.parametrize("last_call", range(1, 6))
def test_a_run_that_is_cancelled_at_any_point_shows_all_of_itself_or_nothing(last_call):
    calls = []

    def kernel(x):
        if np.size(x) <= 12:
            return -x
        calls.append(x)
        if len(calls) == last_call:
            ask(widget, "cancel")
        return -x * 1.5

    widget = Explorer(op="neg", shape="3x4", device="numpy", route=kernel)
    widget.shape = "30x40"
    is_new = widget._picture["maps"][0]["shape"] == (30, 40)
    assert widget._verdict["verdict"] == widget.result.verdict == ("wrong" if is_new else "accurate")
    assert widget._verdict["title"] == widget._picture["maps"][0]["title"] and ("(30, 40)" in widget._code) == is_new
    assert is_new or "Cancelled" in widget.error


def test_after_a_misspelt_op_the_last_result_stays_usable_and_an_example_opens():
    widget = explorer(example=(name := "Softmax without the maximum"))
    widget.op = "sofmax"
    assert "Did you mean 'softmax'" in widget.error and widget.example == ""
    widget.view, widget.pinned = "ulp", True
    ask(widget, "worst")
    assert widget._panel["tab"] == "cell" and len(widget._picture["maps"]) == 2 and "sofmax" in widget.error
    widget.example = name
    assert (widget.op, widget.error, widget.route) == ("softmax", None, "naive")


@pytest.mark.parametrize(("control", "value"), [("dtype", "float16"), ("route", "tree"), ("tolerance", "numpy")])
def test_a_changed_example_can_be_chosen_again(control, value):
    widget = explorer()
    name, before = widget.example, getattr(widget, control)
    setattr(widget, control, value)
    assert widget.example == ""
    widget.example = name
    assert getattr(widget, control) == before and widget.error is None


def test_inputs_that_a_dtype_cannot_hold_are_explained():
    assert "rounds to 0 in float16" in (error := explorer(dtype="float16").error) and "6e-08 to 65504" in error


@pytest.mark.parametrize("name", ["A float16 matrix product", "An int32 mean wraps around"])
def test_go_to_worst_finds_the_verdicts_error_and_then_the_largest_miss(name):
    widget = explorer(example=name)
    cells = widget.result.comparisons[0].cells(np.arange(widget.result.output.size))
    ask(widget, "worst")
    assert cells.ulp[widget.cell] == widget.result.max_ulp
    ask(widget, "worst")
    assert widget.cell == widget.result.comparisons[0].ratios.argmax()


def test_a_cell_of_the_pinned_map_is_the_pinned_results_and_captions_differ():
    widget = explorer(op="exp", shape="4x6", device="numpy")
    pinned, widget.pinned = widget.result, True
    widget.seed = 1
    captions = [drawn["caption"] for drawn in widget._picture["maps"]]
    assert all("exp(float32[4x6])" in one and "tolerance" in one for one in captions)
    assert [one[:6] for one in captions] == ["seed 0", "seed 1"]
    widget.shape = "9x2"
    ask(widget, "set", changes={"cell": 20, "_in_pinned": True, "tab": "cell"})
    assert widget._panel["isPinned"] and widget._panel["position"] == "[3, 2]"
    assert np.float32(widget._panel["rows"][0][1]) == pinned.output[3, 2]
    assert [drawn["selected"] for drawn in widget._picture["maps"]] == [(3, 2), None]


@pytest.mark.parametrize(
    ("op", "shape", "dtype", "lost"),
    [
        ("log_softmax", "64x128", "float16", ""),
        ("add", "64x128", "float16", ""),
        ("reduce_sum", "64x128", "float16", ""),
        ("bitwise_and", "64x128", "int32", "dtype float16"),
        ("conv", None, "float16", "shape 64x128"),
    ],
)
def test_another_op_keeps_what_applies_and_says_what_does_not(op, shape, dtype, lost):
    widget = explorer(op="softmax", shape="64x128", dtype="float16", device="numpy")
    widget.op = op
    assert (widget.error, widget.dtype, widget._notice) == (None, dtype, lost and f"Not kept for {op}: {lost}.")
    assert shape in (None, widget.shape)


def test_the_code_tabs_call_shows_its_result():
    assert eval(explorer().to_python().splitlines()[-1], {"result": opscope}) is opscope


@pytest.mark.parametrize("op", ["equal", "less", "greater"])
def test_a_comparison_opens_in_integers(op):
    widget = explorer(op=op, dtype="int32", device="numpy")
    assert widget.error is None and widget.result and 0 < widget.result.output.mean() < 1


@pytest.mark.thorough
@pytest.mark.sampled
@pytest.mark.parametrize("op", OPS)
def test_an_op_opens_in_the_dtypes_that_are_offered(op):
    widget = explorer(op=op, device="numpy", tab="code")
    for dtype in widget._options["dtypes"][SEED % 4 :: 4]:
        widget.dtype = dtype
        assert widget.error is None, dtype
