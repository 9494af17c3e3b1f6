"""The Explorer through its traits, and what it sends to the page."""

import gc
import json
import weakref

import numpy as np
import pytest
from ipywidgets.widgets.widget import _remove_buffers

import opscope
from opscope import Tolerance, fixture, views
from opscope.ops import OPS
from opscope.runner.result import judgement_of
from opscope_widgets import Explorer, ResultsTable
from support import REDUCE_MEAN

TABS = ("why", "cell", "errors", "tolerance", "routes", "code")


def explorer(*source, **controls):
    return Explorer(*source, background=False, **controls)


def show_everything(widget):
    for trait, values in (("view", views.VIEWS), ("tab", TABS)):
        for value in values:
            setattr(widget, trait, value)
            assert widget.error is None, (trait, value)
            json.dumps(_remove_buffers(widget.get_state())[0], allow_nan=False)


def levels(widget, which=-1):
    drawn = widget._picture["maps"][which]
    return np.frombuffer(drawn["levels"], np.uint8).reshape(drawn["size"])


def test_every_op_opens_shows_and_copies_as_python():
    widget = explorer(device="numpy")
    for name in OPS:
        widget.op = name
        assert (widget.error, widget.result.case.op) == (None, name)
        show_everything(widget)
        scope = {}
        exec(widget.to_python(), scope)
        assert scope["result"].output.tobytes() == widget.result.output.tobytes()


@pytest.mark.parametrize(
    "result",
    [
        lambda: opscope.run("reduce_sum", [1.0, 2, 3], keepdims=0, device="numpy"),
        lambda: opscope.run("exp", np.ones((0, 3), np.float32), device="numpy"),
        lambda: opscope.run("log", -np.ones((4, 5), np.float32), device="numpy"),
        lambda: opscope.run("exp", np.ones((4, 5), np.float32), route=lambda x: x * np.nan),
        lambda: opscope.run("mul", fixture("special", (9, 9), dtype="int64"), 3, device="numpy"),
        lambda: opscope.run("less", fixture("normal", (2, 3, 4, 5)), 0.0, device="numpy"),
        lambda: opscope.run("layer_norm", fixture("special", (6, 40), dtype="float64"), device="numpy"),
        lambda: opscope.run(np.exp, fixture("normal", (5000,)), route=lambda x: np.exp(x) * 2),
        lambda: opscope.compare(np.array([True, False]), np.array([True, True])),
    ],
    ids=["scalar", "empty", "right NaN", "wrong NaN", "int64", "bool", "several", "own", "compare"],
)
def test_odd_results_display(result):
    result = result()
    widget = explorer(result)
    assert widget.result.output is result.output and widget._verdict["verdict"] == result.verdict
    show_everything(widget)
    assert {"text/html", "image/png"} <= result._repr_mimebundle_().keys()
    assert len(result.to_frame()) == min(result.output.size, 20) or len(result.outputs) > 1


def test_several_outputs_can_be_picked():
    widget = explorer(op="layer_normalization")
    assert [name for _, name in widget._picture["tensors"]] == ["y", "mean", "inv_std_dev"]
    widget.output = 1
    assert widget._picture["maps"][0]["shape"] == (2, 24, 1)


@pytest.mark.parametrize(
    ("control", "value", "field"),
    [
        ("shape", "3xx", "shape"),
        ("shape", "99999x99999", "shape"),
        ("dtype", "flot16", "dtype"),
        ("op", "reduce_men", "op"),
        ("example", "nothing", "example"),
        ("device", "nunpy", "device"),
        ("route", "kahn", "route"),
        ("attrs", {"axes": [9]}, "attrs.axes"),
        ("tolerance", {"abs": "x"}, "tolerance"),
    ],
)
def test_a_bad_control_is_named_and_the_last_result_stays(control, value, field):
    widget = explorer()
    before, good = widget.result.output, getattr(widget, control)
    setattr(widget, control, value)
    assert widget._problem["field"] == field and widget.result.output is before
    setattr(widget, control, good)
    widget.seed = 1
    assert widget.error is None


def test_traits_take_what_run_takes():
    widget = explorer(op="exp", dtype=np.float16, layout="reversed", route=np.exp2)
    assert (widget.dtype, widget.route, widget.result.case.layout, widget.result.verdict) == (
        "float16",
        "exp2",
        "reversed",
        "wrong",
    )


def test_a_tolerance_repaints_without_running_again():
    widget = explorer()
    output = widget.result.output
    assert (levels(widget) > 126).any()
    widget.tolerance = "torch"
    assert widget.result.output is output and widget.result.passed and (levels(widget) <= 126).all()
    widget.tolerance, widget.tab = Tolerance(rel=0.01), "tolerance"
    assert widget._panel["power"] == "1%" and "opscope.Tolerance(rel=0.01)" in widget.to_python()


@pytest.mark.parametrize("shape", [(4096, 4096), (2**24,), (16, 1024, 1024)])
def test_one_bad_element_in_16_million_shows(shape):
    expected = np.ones(shape, np.float16)
    actual = expected.copy()
    actual.flat[12_345_678] = 2
    widget = explorer(opscope.compare(actual, expected))
    cells = np.frombuffer(widget._readouts["maps"][0]["cells"], np.int32)
    assert cells[levels(widget).ravel() > 126].tolist() == [12_345_678]


def test_pinned_results_share_one_scale():
    widget = explorer(example="A float16 accumulator stalls", view="ulp", pinned=True)
    alone = levels(widget, 0).copy()
    widget.route = "auto"
    assert ((levels(widget, 0) > 126) == (alone > 126)).all() and (levels(widget) <= 126).all()
    assert widget._picture["legend"]["ramps"][1]["ticks"]


def test_the_three_parts_of_the_error():
    x = [1 + 2.0**-12, 2048, 2]
    widget = explorer(
        opscope.run("reduce_sum", x, dtype="float16", device="numpy", route="sequential:float16"), tab="cell"
    )
    # The exact 2051 rounds to 2052, and float16 steps give 2050; one ULP is 2.
    assert [part["text"] for part in widget._panel["split"]] == ["−0.000122 ULP", "−1 ULP", "+0.5 ULP"]
    assert widget._panel["bits"]["output"] == [("sign", "0"), ("exponent", "11010"), ("mantissa", "0000000001")]


def test_a_fixture_keeps_its_tolerance_until_it_is_edited():
    widget = explorer(REDUCE_MEAN, device="numpy", example="axis0")
    assert "(abs 1e-06)" in widget._verdict["figures"] and "opscope.load(" in widget.to_python()
    widget.shape = (5, 6)
    assert "derived" in widget._verdict["figures"] and widget.result.output.shape == (6,)
    widget.example = "axis0"
    assert widget.shape == "3x4" and "(abs 1e-06)" in widget._verdict["figures"]


def test_the_output_carries_a_picture_for_viewers_without_widgets():
    assert {"application/vnd.jupyter.widget-view+json", "image/png"} <= explorer()._repr_mimebundle_()[0].keys()


def test_old_results_are_let_go():
    widget = Explorer()
    first = weakref.ref(judgement_of(widget.result).execution.trial)
    widget.seed = 1
    gc.collect()
    assert first() is None


def test_a_row_of_the_table_opens_its_case_device_and_route():
    cases = [opscope.Case("reduce_sum", [fixture("subnormal", (4, 5))], name=name) for name in "ab"]
    frame = opscope.check(cases, device="numpy:ftz", routes="all")
    table = ResultsTable(frame, cases=cases)
    for row in (1, len(frame) - 1):
        table.selected = row
        result = table.explorer.result
        assert (result.case.name, result.route, result.verdict) == tuple(frame.loc[row, ["case", "route", "verdict"]])
