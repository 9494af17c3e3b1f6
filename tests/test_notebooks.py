"""Runs each notebook as it is, and then, in the same kernel, its solutions, its likely mistakes and its claims."""

import ast
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from opscope import bundled
from opscope.cli.course import make_still
from opscope.course import check
from support import peer

FOLDER = bundled.folder("notebooks")
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
LESSONS = [path for path in NOTEBOOKS if path.name[0].isdigit()]
QUICK = ("start.ipynb", "01-floats.ipynb")
REFRESH = "Run `python notebooks/refresh.py`, with a WebGPU driver and PyTorch."
CHECK = r'^check\("(\d+\.\d+)", .*\)$'


def answers(path):
    """For each exercise, the code of its solution and of its likely mistakes."""
    text = (FOLDER / "solutions" / f"{path.stem}.md").read_text(encoding="utf-8")
    sections = re.findall(r"^## (\d+\.\d+)(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL)
    return {name: re.findall(r"```python\n(.*?)```", body, re.DOTALL) for name, body in sections}


def examinations(path, notebook):
    """The claims come first, while the names are as the lesson left them."""
    claims = Path(__file__).with_name("claims") / f"{path.stem}.txt"
    yield claims.read_text(encoding="utf-8")
    for name, start, call, (solution, *_) in exercises(path, notebook):
        yield f"{start}\n{solution}\n_ = {call}\nassert _.passed, ('{name}', _)"


def exercises(path, notebook):
    """For each, its name, its starting code, its call of `check`, and its solution followed by its likely mistakes."""
    checks = [(cell.source, found) for cell in notebook.cells if (found := re.search(CHECK, cell.source, re.MULTILINE))]
    given = answers(path) if checks else {}
    assert list(given) == [found[1] for _, found in checks]
    return [(found[1], source.replace(found[0], ""), found[0], given[found[1]]) for source, found in checks]


def slips(right):
    """Answers of the wrong form, made from the right one, each with words that its feedback must have."""
    if not callable(right):
        return [(None, "`None`"), (lambda: right, "a function"), (str(right), "the text"), (True, "`True`")]
    return [
        (3.0, "the function itself"),
        (lambda: 3.0, "Keep the parameters"),
        (lambda *given: 1 // 0, "stopped at `(lambda *given: 1 // 0"),
        (lambda *given: None, "`return` missing"),
        (lambda *given: ..., "three dots"),
        (lambda *given: right, "a function"),
        (lambda *given: f"{right(*given)} ", ""),
        (lambda *given: [right(*given)] * 2, ""),
    ]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_wrong_answer_fails_in_plain_words(path):
    notebook = nbformat.read(path, 4)
    imports = re.findall(r"(?m)^(?:import (?:math|numpy|ml_dtypes)\b|from opscope import).*", notebook.cells[1].source)
    for name, start, call, (solution, *mistakes) in exercises(path, notebook):

        def answer(code, start=start, call=call):
            names = {"check": lambda _, given: given}
            exec("\n".join([*imports, start, code, f"_ = {call}"]), names)
            return names["_"]

        assert mistakes and check(name, answer(solution)).passed, name
        for code in ("", *mistakes):
            feedback = check(name, answer(code))
            assert not feedback.passed and feedback.hint and "Error" not in feedback.message, (name, code, feedback)
        for slip, words in slips(answer(solution)):
            feedback = check(name, slip)
            if name == "10.2" and words in ("`return` missing", "a function", ""):  # It works in place.
                continue
            assert not feedback.passed and words in feedback.message, (name, feedback)
            assert "Trying your" not in feedback.message, (name, feedback)


def test_the_first_hint_goes_on_past_the_power_of_two():
    assert "skipped" in check("1.1", 2048).hint


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_each_experiment_question_has_an_answer(path):
    lesson = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    solutions = (FOLDER / "solutions" / f"{path.stem}.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^\d\. ", lesson) == re.findall(r"(?m)^\d\. ", solutions) != []


def cases():
    for path in NOTEBOOKS:
        for driver in ("no driver", "a driver"):
            is_quick = path.name in QUICK and driver == "no driver"
            marks = () if is_quick else (pytest.mark.thorough, pytest.mark.sampled)
            yield pytest.param(path, driver, id=f"{path.stem}, {driver}", marks=marks)


@pytest.mark.parametrize(("path", "driver"), list(cases()))
def test_a_notebook_runs_by_itself_and_says_what_is_true(path, driver, monkeypatch, tmp_path, request):
    if driver == "no driver":
        for name in ("VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"):
            monkeypatch.setenv(name, str(tmp_path / "none.json"))
    else:
        request.getfixturevalue("best_adapter")
    notebook = nbformat.read(shutil.copy(path, tmp_path), 4)
    if "import torch" in notebook.cells[1].source:
        peer("torch")
    saved = [bool(cell.get("outputs")) for cell in notebook.cells]
    premise = f"""import opscope.devices
HAS_DRIVER = opscope.devices.find_device().backend == "wgpu"
assert HAS_DRIVER == {driver != "no driver"}"""
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in (premise, *examinations(path, notebook))]
    NotebookClient(notebook, timeout=180, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells[: len(saved)] for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs[: 1 if path.stem == "start" else None])
    for cell, has_output in zip(make_still(notebook).cells, saved, strict=False):
        assert has_output or not cell.get("outputs") or cell.source.startswith("%%w"), f"{REFRESH}\n{cell.source}"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_valid_and_its_links_lead_somewhere(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert sum(len(cell.source) for cell in notebook.cells) < 20_000
    for target in re.findall(
        r"\]\((?!http)([^)#]+)", "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    ):
        assert (FOLDER / target).exists()


def test_the_notebooks_are_small():
    assert sum(path.stat().st_size for path in NOTEBOOKS) < 3_000_000


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_can_be_read_without_running_it(path):
    notebook = nbformat.read(path, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), REFRESH
    assert not any(cell.metadata for cell in cells) and "widgets" not in notebook.metadata, REFRESH
    for cell in cells:
        if not cell.source.startswith("%%wgsl"):
            last = ast.parse(cell.source.removeprefix("%%webgpu")).body[-1]
            shows = "print(" in cell.source or (isinstance(last, ast.Expr) and "import " not in cell.source)
            assert cell.outputs or not shows, f"{REFRESH}\n{cell.source}"
    outputs = [output for cell in cells for output in cell.outputs]
    assert {output.output_type for output in outputs} == {"display_data"}, REFRESH
    assert {kind for output in outputs for kind in output.data} <= {"image/png", "text/html", "text/plain"}, REFRESH
    assert any("image/png" in output.data for output in outputs)
    text = " ".join(value for output in outputs for value in output.data.values())
    text = re.sub(r"iVBOR[\w+/=]+", "", text)
    assert not re.findall(r"(?<![\w<.])/\w+/\w+|\d\d:\d\d:\d\d| at 0x|[\r\x1b]|%\||needs WebGPU", text)
    for question, cell, answer in zip(notebook.cells, notebook.cells[1:], notebook.cells[2:], strict=False):
        if "## Predict" in question.source:
            (output,) = cell.outputs
            assert output.data["text/html"].startswith("<details>") and answer.source.startswith("<details>")


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lessons_cells_are_short_and_name_their_device(path):
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert sum(bool(re.search(CHECK, source, re.MULTILINE)) for source in cells) >= 2
    for source in cells:
        assert source.count("\n") < 22, source
        runs = re.search(
            r"opscope\.(run|hunt|check|profile|sweep|list_routes|gradcheck)\(|(Explorer|Profiler)\(", source
        )
        assert not runs or "device=" in source, source
        assert '"wgpu' not in source or source.startswith("%%webgpu"), source
