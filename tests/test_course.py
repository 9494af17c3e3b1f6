"""`opscope course`, and the copies that `opscope lab` makes, both from a package as a wheel lays it out."""

import base64
import errno
import io
import json
import os
import random
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from opscope import OpscopeError, bundled
from opscope.cli import main
from opscope.cli.course import make_still, markdown_notebook, site
from opscope.cli.lab import working_folder

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    monkeypatch.setattr(bundled, "__file__", str(tmp_path / "site" / "opscope" / "bundled.py"))
    folder = tmp_path / "site" / "opscope_files" / "notebooks"
    (folder / "solutions").mkdir(parents=True)
    (folder / "solutions" / "01-one.md").write_text("# Answers\n\n```python\nreturn_value = 'secret'\n```\n")
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    return folder


def write(path, text, *code):
    nbformat.write(new_notebook(cells=[new_markdown_cell(text), *map(new_code_cell, code)]), path)


def bare(word):
    """A notebook with no cells, as `opscope lab` writes it."""
    return json.dumps({"cells": [], "metadata": {"title": word}}, indent=1).encode()


def parsed(text):
    return BeautifulSoup(text, "html.parser")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_course_becomes_pages_that_stand_alone(shipped):
    stream = io.BytesIO()
    Image.new("RGB", (3, 2), "red").save(stream, "png")
    picture = base64.b64encode(stream.getvalue()).decode()
    widget = {WIDGET: {"model_id": "a"}, "image/png": picture, "text/plain": "Explorer()"}
    write(
        shipped / "01-one.ipynb",
        "# 1. One\n\nIt adds. It takes no time.",
        "print('\\r50%', end='', flush=True)\nprint('\\r<b>', 6 * 7)\nopen('litter', 'w').close()",
        f"display({widget}, raw=True)",
        "display({'text/html': '<script>1</script>', 'application/javascript': '1'}, raw=True)",
    )
    assert main(["course", "out", "--solutions"]) == 0

    pages = {path.as_posix(): parsed(path.read_text("utf-8")) for path in Path().rglob("*") if path.is_file()}
    assert set(pages) == {f"out/{folder}{stem}.html" for folder in ("", "solutions/") for stem in ("index", "01-one")}
    lesson = pages["out/01-one.html"]
    assert lesson.select_one(".output_area pre").text.strip() == "<b> 42"
    assert lesson.select_one(".output_area img")["src"] == f"data:image/png;base64,{picture}"
    assert lesson.select_one(".highlight .nb").text == "print"
    assert pages["out/index.html"].li.get_text("|") == "1. One|It adds."
    for name, page in pages.items():
        assert not page.select("script, link, [src]:not([src^='data:'])")
        assert all((Path(name).parent / link["href"]).is_file() for link in page.select("a"))
        assert ("secret" in page.text) == (name == "out/solutions/01-one.html")
        assert not page.select("a[href*=solutions]")


def test_a_still_has_no_widget_or_stderr_and_folds_the_output_that_answers_a_prediction():
    def cell():
        outputs = [
            new_output("stream", name="stdout", text="\r1%\n\r5%\x1b[A\n\r  \x1b[A\r  \r<257>\n"),
            new_output("stream", name="stderr", text="a warning"),
            new_output("display_data", {WIDGET: {"model_id": "a"}, "text/plain": "Table()"}),
            new_output("display_data", {WIDGET: {"model_id": "b"}, "image/png": "AAAA"}),
            new_output("display_data", {"text/html": '<div>wrong<img alt="a" src="data:image/png;base64,BBBB"></div>'}),
        ]
        return new_code_cell(outputs=outputs)

    notebook = make_still(new_notebook(cells=[new_markdown_cell("Text.\n\n## Predict\n\nWhich?"), cell(), cell()]))
    assert not any(word in nbformat.writes(notebook) for word in (WIDGET, "a warning", "Table", "%"))
    pictures = [output.data["image/png"] for output in notebook.cells[2].outputs if "image/png" in output.data]
    assert pictures == ["AAAA", "BBBB"]
    page = parsed(site("All", {"a": notebook})["a.html"])
    folded = page.details.extract()
    for part in (folded, page):
        assert part.text.count("<257>") == 1 and len(part.select("img")) == 2
    assert not folded.has_attr("open") and not page.details


def test_pages_are_not_written_beside_earlier_solutions(shipped, capsys):
    (shipped / "start.ipynb").write_text("{")
    Path("out/solutions").mkdir(parents=True)
    Path("out/solutions/index.html").write_text(site("Solutions", {})["index.html"], "utf-8")
    assert main(["course", "out"]) == 2
    assert "solutions from an earlier export" in capsys.readouterr().err


def test_pages_link_to_each_other_and_titles_stay_text():
    links = "[on](b.ipynb#Why) [gone](solutions/a.md) [out](https://example.org/b.ipynb) [here](#top)"
    files = site("All", {"a": markdown_notebook(f"# A\n\n{links}"), "b": markdown_notebook("# `<i>` & co")})
    first, second = parsed(files["a.html"]), parsed(files["b.html"])
    assert [link["href"] for link in first.select("main a")] == ["b.html#Why", "https://example.org/b.ipynb", "#top"]
    assert "gone" in first.main.text
    assert [link["href"] for link in first.nav.select("a")] == ["index.html", "b.html"]
    assert [link["href"] for link in second.nav.select("a")] == ["a.html", "index.html"]
    assert first.select_one("[rel=next]").text == "<i> & co →"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "cell 2 raised ZeroDivisionError"),
        ("get_ipython().run_cell('1 / 0');", "cell 2 raised ZeroDivisionError"),
        ("import os; os._exit(1)", "Kernel died"),
    ],
)
def test_a_notebook_that_fails_is_named_and_changes_no_page(shipped, capsys, code, cause):
    write(shipped / "01-one.ipynb", "# One", code)
    Path("out").mkdir()
    for name, text in site("Earlier", {"01-one": markdown_notebook("# Earlier")}).items():
        Path("out", name).write_text(text, "utf-8")
    before = contents(Path("out"))
    assert main(["course", "out"]) == 2
    assert f"01-one.ipynb did not run to its end: {cause}" in capsys.readouterr().err
    assert contents(Path("out")) == before


@pytest.mark.parametrize(
    ("folder", "message"),
    [(".", "opscope did not write"), ("index.html", "Cannot write"), ("new", "Cannot read")],
)
def test_a_bad_folder_or_file_is_refused(shipped, capsys, folder, message):
    (shipped / "start.ipynb").write_text("{")
    Path("index.html").write_text("my own site")
    assert main(["course", folder]) == 2
    assert message in capsys.readouterr().err
    assert Path("index.html").read_text() == "my own site"


def test_lab_brings_new_lessons_and_keeps_every_edit(shipped, monkeypatch):
    rng, folder, expected = random.Random(0), Path.cwd() / "opscope-notebooks", {}
    for release in range(20):
        name = f"{rng.randrange(8):02}.ipynb"
        (shipped / name).write_bytes(bare(f"release {release}"))
        expected.setdefault(name, bare(f"release {release}"))
        assert working_folder() == folder
        assert contents(folder) == expected  # So no solutions, and no nested folder.
        edited = rng.choice(sorted(expected))
        expected[edited] = rng.randbytes(rng.randrange(3))
        (folder / edited).write_bytes(expected[edited])
        monkeypatch.chdir(rng.choice([folder, folder.parent]))


def test_a_students_copy_has_no_outputs(shipped):
    cell = new_code_cell("print('2⁸')", execution_count=1, outputs=[new_output("stream", text="2⁸")])
    nbformat.write(new_notebook(cells=[new_markdown_cell("# One"), cell]), shipped / "01-one.ipynb")
    copy = nbformat.read(working_folder() / "01-one.ipynb", 4)
    nbformat.validate(copy)
    assert copy.cells[1] == {**cell, "outputs": [], "execution_count": None}


def test_lab_finds_its_folder_from_one_below(shipped, monkeypatch):
    folder = working_folder()
    (folder / "mine").mkdir()
    monkeypatch.chdir(folder / "mine")
    assert working_folder() == folder
    assert not contents(folder / "mine")


@pytest.mark.parametrize(
    ("fault", "raised", "message"),
    [(KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"), (OSError(errno.ENOSPC, "Full"), OpscopeError, ": Full. ")],
)
def test_an_interrupted_copy_leaves_no_file_and_the_next_start_mends_it(shipped, monkeypatch, fault, raised, message):
    (shipped / "start.ipynb").write_bytes(bare("whole"))

    def fail(_):
        raise fault

    with monkeypatch.context() as patch, pytest.raises(raised, match=message):
        patch.setattr(os, "fsync", fail)
        working_folder()
    assert not contents(Path("opscope-notebooks"))
    assert contents(working_folder()) == {"start.ipynb": bare("whole")}


@pytest.mark.parametrize("obstacle", ["a file", "no permission"])
def test_lab_says_when_it_cannot_write(shipped, capsys, obstacle):
    (shipped / "start.ipynb").write_bytes(bare("whole"))
    folder = Path("opscope-notebooks")
    if obstacle == "a file":
        folder.write_text("mine")
    else:
        folder.mkdir(mode=0o555)
        if os.access(folder, os.W_OK):
            pytest.skip("this user can write anywhere")
    assert main(["lab"]) == 2
    assert "in a folder that you can write to" in capsys.readouterr().err
