"""Runs each notebook as it is, and then, in the same kernel, its solutions, its likely mistakes and its claims."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from opscope import bundled
from support import peer

FOLDER = bundled.folder("notebooks")
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
LESSONS = [path for path in NOTEBOOKS if path.name[0].isdigit()]
QUICK = ("start.ipynb", "01-floats.ipynb")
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
    checks = [(cell.source, found) for cell in notebook.cells if (found := re.search(CHECK, cell.source, re.MULTILINE))]
    given = answers(path) if checks else {}
    assert list(given) == [found[1] for _, found in checks]
    for source, found in checks:
        solution, *mistakes = given[found[1]]
        assert mistakes, found[1]
        start = source.replace(found[0], "")
        yield f"{start}\n_ = {found[0]}\nassert not _.passed and _.hint, 'the start of {found[1]} passes'"
        yield f"{start}\n{solution}\n_ = {found[0]}\nassert _.passed, _"
        for mistake in mistakes:
            yield f"{start}\n{mistake}\n_ = {found[0]}\nassert not _.passed and 'Trying your' not in _.message, _"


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
    own = list(notebook.cells)
    premise = f"""import opscope.devices
HAS_DRIVER = opscope.devices.find_device().backend == "wgpu"
assert HAS_DRIVER == {driver != "no driver"}"""
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in (premise, *examinations(path, notebook))]
    NotebookClient(notebook, timeout=180, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells[: len(own)] for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs[: 1 if path.stem == "start" else None])


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_small_and_diffs_cleanly(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 30_000
    assert not [cell for cell in notebook.cells if cell.get("outputs") or cell.get("execution_count")]
    for target in re.findall(
        r"\]\((?!http)([^)#]+)", "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    ):
        assert (FOLDER / target).exists()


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
