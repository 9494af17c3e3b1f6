import re
import runpy
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import opscope
from markdown_examples import PAGES, ROOT, blocks, furnish, run, run_page
from opscope.ops import registry
from opscope.ops.elementwise.build import as_op
from support import peer


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    furnish()


@pytest.fixture(autouse=True)
def forgetting_the_ops_that_examples_define():
    with patch.dict(registry.OPS), patch.dict(registry._BY_KEY):
        yield


def examples(page):
    return blocks(page.read_text(encoding="utf-8"))


def python_of(name):
    return [code for language, code in examples(ROOT / "docs" / name) if language == "python"]


@pytest.mark.long
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, request):
    if any("wgpu" in code for _, code in examples(page)):
        request.getfixturevalue("best_adapter")
    if any("import torch" in code for _, code in examples(page)):
        peer("torch")
    run_page(page)


@pytest.mark.parametrize(
    "text",
    [
        "```rust\nfn main() {}\n```",
        "```\nopscope devices\n```",
        "Text.\n\n    opscope devices",
        "- An item:\n\n  ~~~python\n  assert False\n  ~~~",
        "> ```sh\n> make install\n> ```",
        "```sh\nopscope check no_such_folder\n```",
    ],
)
def test_no_broken_block_escapes(text):
    (block,) = blocks(text)
    with pytest.raises(AssertionError):
        run(*block)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "data/README.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_op_table_is_current():
    peer("torch")
    script = runpy.run_path(ROOT / "docs/op_table.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["text"](), "Run python docs/op_table.py"


def test_the_pytest_recipe_gives_each_status_its_outcome():
    scope = {"__file__": str(Path("test_fixtures.py"))}
    exec(python_of("ci.md")[0].replace('"wgpu"', '"numpy:ftz"'), scope)
    test, (case,) = scope["test_fixture"], scope["CASES"]
    test(case)
    flushed = opscope.Case("add", [np.float32([1e-40]), np.float32([1e-40])])
    with pytest.raises(AssertionError, match="subnormal"):
        test(flushed)
    with pytest.raises(pytest.xfail.Exception, match="subnormal"):
        test(replace(flushed, extras={"skipGpu": True}))
    with pytest.raises(pytest.skip.Exception, match="LSTM"):
        test(replace(case, op="LSTM"))
    with pytest.raises(AssertionError, match="Unknown op"):
        test(replace(case, op="no_such_op"))


def test_one_record_makes_a_whole_op(device, monkeypatch):
    scope = {}
    (code,) = (code for code in python_of("extending.md") if "Elementwise(" in code)
    exec(code.replace("\nElementwise(", "\nrecord = Elementwise("), scope)
    monkeypatch.setitem(registry._BY_KEY, "squaredrelu", as_op(scope["record"]))
    result = opscope.run("squared_relu", [-2.0, 3.0], dtype="bfloat16", layout="reversed", device=device)
    assert result.passed and result.output.tolist() == [0, 9]
