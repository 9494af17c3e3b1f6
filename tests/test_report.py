"""The report: its cells against planted bugs, its files, its command and its widget."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import opscope
from opscope.cli import main
from opscope.devices import HostProgram, pytorch
from opscope.ops import OPS, registry
from opscope.tools.reports import CHECKS, Cell, Report
from opscope.tools.reports.calls import gather_calls
from opscope.tools.reports.cells import CallRow, StatusTable
from opscope_widgets import StatusMatrix
from support import error_of, peer

SAMPLE = Path(__file__).parent.joinpath("released/report.json")
HOSTILE = '=HYPERLINK("x")|<img src=x onerror=1>\n[a](b)'


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr(pytorch, "is_installed", lambda: False)


def plant(monkeypatch, name, **changes):
    wrong = replace(OPS[name], **changes)
    monkeypatch.setitem(OPS, name, wrong)
    monkeypatch.setitem(registry._BY_KEY, name, wrong)


def plant_kernel(monkeypatch, name, kernel):
    plant(monkeypatch, name, routes=(replace(OPS[name].routes[0], build=lambda call, _: HostProgram(kernel(call))),))


def quick(calls, **options):
    return opscope.report(calls, **{"device": "numpy", "dtype": "float32", **options})


def having(report, status):
    return set(report.table.query("status == @status").check)


@pytest.mark.thorough
def test_all_56_calls_run_and_no_cell_fails(best_adapter):
    peer("torch")
    table = opscope.report(device=["numpy", best_adapter], dtype=["float32", "float64"]).table
    assert len(table) == 56 * 4 * len(CHECKS) and table.reason.all()
    assert table.query("status == 'fail'").to_dict("records") == []
    assert set(table.query("device == 'numpy' and check != 'in_place'").status) == {"pass"}
    assert set(table.query("status == 'not_applicable'").check) == {"in_place"}
    unclear = table.query("status == 'unclear'")
    assert unclear.reason.str.contains("cannot run this case").all()
    assert set(unclear.query("dtype == 'float32'").op) == {"right_divide", "matrix_sqrt"}


@pytest.mark.thorough
def test_pytorch_sees_a_wrong_rule_and_follows_the_attributes(monkeypatch):
    peer("torch")
    calls = ["meanpool(r(4, 3, 1, 1), (3, 2), pad=1)", "conv(r(4, 2, 1), r(2, 1, 2), pad=(1, 0), stride=2, groups=2)"]
    assert set(quick(calls).table.query("check == 'torch'").status) == {"pass"}
    plant(monkeypatch, "sin", derivative=lambda b, g, y, x: g * b.cos(x) * 1.001)
    assert having(quick("sin.(X)"), "fail") == {"rule", "reverse", "torch"}


def test_a_wrong_rule_turns_its_cells_red(monkeypatch, no_torch, tmp_path, capsys):
    before = quick("sin.(X)")
    assert before.passed and having(before, "pass") == set(CHECKS) - {"torch"}
    assert before.table.set_index("check").reason["torch"] == "PyTorch is not installed."
    old, new = str(before.save(tmp_path / "old.json")), str(tmp_path / "new.json")

    plant(monkeypatch, "sin", derivative=lambda b, g, y, x: g * b.cos(x) * 1.001)
    assert main(["report", "sin.(X)", "--device", "numpy", "--dtype", "float32", "--out", new]) == 1
    assert "✓✓✓✓✗✗·✓✓✓" in capsys.readouterr().out
    changes = Report.load(new).diff(before)
    assert changes[["check", "old", "new"]].values.tolist() == [["rule", "pass", "fail"], ["reverse", "pass", "fail"]]
    assert main(["report", "--diff", old, new]) == 1 and "central differences" in capsys.readouterr().out
    assert main(["report", "--diff", new, old]) == 0 and "fail -> pass" in capsys.readouterr().out


def test_each_other_bug_turns_its_own_cell_red(monkeypatch, no_torch):
    def in_storage_order(_):
        return lambda x: np.abs(x.ravel("K")).reshape(x.shape)

    plant_kernel(monkeypatch, "abs", in_storage_order)
    assert having(quick("abs.(X)"), "fail") == {"strided"}
    plant_kernel(monkeypatch, "abs", lambda call: lambda x: np.abs(x) + call.inplace)
    assert having(quick("abs.(X)"), "fail") == {"in_place"}
    plant_kernel(monkeypatch, "abs", lambda _: lambda x: np.abs(x) * 1.001)
    assert "forward" in having(quick("abs.(X)"), "fail")
    plant(monkeypatch, "neg", formula="", derivative=None)
    assert having(quick("-(X)"), "fail") == {"docs", "rule", "reverse", "grad_type"}
    mismatched = quick(["*(X, X)", "relu.(X)"]).table
    assert set(mismatched.query("check == 'runs'")[["op", "status"]].itertuples(index=False)) == {
        ("matmul", "fail"),
        ("relu", "pass"),
    }


def test_what_is_unclear_and_what_does_not_apply(no_torch):
    assert having(quick("relu.([-1, 0, 2])"), "unclear") == {"rule", "reverse"}
    assert having(quick("abs.([-1, 2])", dtype="int32"), "unclear") == {"rule", "reverse", "grad_type"}
    assert having(quick("reduce(+, X)"), "not_applicable") == {"in_place", "torch"}
    assert having(quick("<.(X, X)"), "not_applicable") == {"in_place", "rule", "reverse", "torch", "grad_type"}


def test_a_device_that_lacks_the_op_is_unclear(best_adapter, no_torch):
    report = quick("sqrt(r(3, 3))", device=best_adapter)
    assert not report.passed and having(report, "unclear") == set(CHECKS) - {"in_place", "torch", "docs"}


def test_the_calls_that_it_takes(tmp_path, capsys):
    assert [row.group for row in gather_calls(None)] == ["basic"] * 33 + ["activation"] * 23
    case = opscope.Case("exp", [np.ones(2, np.float32)])
    names = [row.call for row in gather_calls(["Relu", "σ.(X)", case, case])]
    assert names == ["relu", "σ.(X)", "exp(float32[2])", "exp(float32[2]) #2"]
    assert "no calls" in error_of(quick, []) and "got int" in error_of(quick, 3)
    assert "Did you mean 'relu'" in error_of(quick, "rellu") and "empty" in error_of(quick, "relu", dtype=[])
    assert main(["report", "--out", str(tmp_path / "a.pdf")]) == 2 and ".html" in capsys.readouterr().err
    assert main(["report", "--diff", str(SAMPLE), str(tmp_path / "none.json")]) == 2


def test_the_first_version_of_the_format_still_loads(tmp_path):
    report = Report.load(SAMPLE)
    assert list(report.table.status) == ["pass", "fail", "not_applicable", "unclear"] and not report.passed
    again = json.loads(report.save(tmp_path / "again.json").read_text())
    assert again.pop("_digest") and again == json.loads(SAMPLE.read_text())


@pytest.mark.parametrize("suffix", ["md", "html", "json"])
def test_a_report_is_replaced_until_it_is_edited(tmp_path, capsys, no_torch, suffix):
    path = Report.load(SAMPLE).save(tmp_path / f"report.{suffix}")
    command = ["report", "relu", "--device", "numpy", "--dtype", "float32", "--out", str(path)]
    assert main(command) == 0 and main(command) == 0
    edited = path.read_bytes().replace(b"relu", b"relu, as reviewed")
    path.write_bytes(edited)
    assert main(command) == 2 and "edited" in capsys.readouterr().err
    assert path.read_bytes() == edited
    if suffix == "json":
        assert set(Report.load(path).table.call) == {"relu, as reviewed"}


def test_a_report_from_before_digests_is_still_replaced(tmp_path):
    (path := tmp_path / "old.json").write_bytes(SAMPLE.read_bytes())
    assert "_digest" in Report.load(path).save(path).read_text("utf-8")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"opscopeReport": 1', '"opscopeReport": 2', "Upgrade"),
        ('"opscopeReport"', '"other"', "no saved report"),
        ('"pass"', '"pas"', "cells[0]: Unknown status"),
        ('"reason": "It runs."', '"reason": []', "cells[0].reason: expected text"),
        ('"strided"', '"runs"', "twice"),
        ('"cells": [', '"cells": [1, ', "cells[0]: expected an object"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(tmp_path, old, new, words):
    (path := tmp_path / "bad.json").write_text(SAMPLE.read_text().replace(old, new))
    message = error_of(Report.load, path)
    assert words in message and "bad.json" in message


def named(text):
    return Report(
        StatusTable([CallRow(text, "abs", text)], [Cell(text, text, text, "runs", "fail", text)], {text: text})
    )


def test_names_stay_text_in_every_format(tmp_path):
    saved = {suffix: named(HOSTILE).save(tmp_path / f"r.{suffix}").read_text() for suffix in ("md", "html")}
    assert "<img" not in saved["html"] and "&lt;img" in saved["html"] and "//" not in saved["html"]
    assert " <img" not in saved["md"] and "|<img" not in saved["md"] and "[a](b)" not in saved["md"]
    assert {line.replace("\\|", "").count("|") for line in saved["md"].splitlines() if line.startswith("|")} == {12}


@given(st.text("=+-@\t\r\n \"',;σ\\a", max_size=6))
def test_any_name_comes_back_from_json_and_is_no_formula_in_csv(tmp_path_factory, text):
    folder, report = tmp_path_factory.getbasetemp(), named(text)
    assert Report.load(report.save(folder / "any.json")).data.cells == report.data.cells
    with report.save(folder / "any.csv").open(newline="", encoding="utf-8") as stream:
        (row,) = csv.DictReader(stream)
    assert row["call"] in (text, f"'{text}") and not row["call"].lstrip().startswith(tuple("=+-@"))


def test_a_cell_of_the_widget_opens_what_ran_for_it(no_torch):
    matrix = StatusMatrix(quick("relu.(X)"), older=SAMPLE)
    was = {check: cell["was"] for check, cell in zip(CHECKS, matrix._entries.contents["cells"], strict=True)}
    assert (was["runs"], was["strided"], was["forward"]) == (None, "fail", "absent")
    matrix.selected = list(CHECKS).index("in_place")
    assert matrix.explorer.inplace and matrix.explorer.device == "numpy"
    matrix.selected = list(CHECKS).index("rule")
    x, upstream = map(np.asarray, matrix.explorer.result.case.inputs)
    np.testing.assert_array_equal(matrix.explorer.result.output, upstream * (x > 0))

    saved = StatusMatrix(SAMPLE)
    saved.selected = 1
    assert (saved.explorer.op, saved.explorer.input_layout) == ("relu", "reversed")
    saved.selected = 3
    assert "does not hold" in saved._entries.problem and len(saved.children) == 1
