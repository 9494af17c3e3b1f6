import re
from pathlib import Path

import pytest

import opscope
from opscope.ops import registry
from opscope.ops.elementwise.build import as_op

ROOT = Path(__file__).parents[1]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if examples(page)],
    ids=lambda page: page.name,
)
def test_the_examples_run(page):
    for code in examples(page):
        scope = {}
        exec(code, scope)
        assert len(scope) > 1


def test_one_record_makes_a_whole_op(device, monkeypatch):
    scope = {}
    exec(examples(ROOT / "docs/ops.md")[-1].replace("\nElementwise(", "\nrecord = Elementwise("), scope)
    monkeypatch.setitem(registry._BY_KEY, "squaredrelu", as_op(scope["record"]))
    result = opscope.run("squared_relu", [-2.0, 3.0], dtype="bfloat16", layout="reversed", device=device)
    assert result.passed and result.output.tolist() == [0, 9]
