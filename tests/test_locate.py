"""`opscope.locate`, and the grammar that it rests on."""

import pytest

import opscope
from gallery import BUGS
from gallery.races import RACES, TREE, marked_lines, per_row
from opscope import fixture
from opscope.ops.user_shaders.preprocess import preprocess
from opscope.ops.user_shaders.syntax import parse
from opscope.tools.locating.candidates import Sources
from opscope.tools.locating.trials import Trials
from support import error_of

ROWS = {"axes": [1], "keepdims": 0}
X = fixture("normal", (5, 200))


def located(source, seconds=60, **more):
    return opscope.locate(
        opscope.run("reduce_sum", X, route=per_row(source, widest=256, **more), **ROWS), seconds=seconds
    )


@pytest.mark.thorough(always=True)
def test_the_fix_is_the_authors_own_text_and_the_file_is_left_alone(best_adapter, tmp_path):
    right = ("#define WIDTH 64u\n" + TREE.replace("+= 64u", "+= WIDTH")).replace("\n", "\r\n")
    (tmp_path / "sum.wgsl").write_bytes(wrong := right.replace("c < p.cols", "c <= p.cols").encode())
    (found,) = located(tmp_path / "sum.wgsl")
    assert (found.file, found.lines, found.fix) == ("sum.wgsl", (10,), right)
    assert "-  for (var c = t; c <= p.cols; c += WIDTH)" in found.diff
    assert (tmp_path / "sum.wgsl").read_bytes() == wrong
    assert opscope.run("reduce_sum", X, route=found.shader, **ROWS)


@pytest.mark.thorough
def test_a_template_is_mended_for_every_shape(best_adapter):
    def render(x):
        return TREE.replace("c < p.cols", f"c <= {x.shape[1]}u")

    (found,) = located(render)
    assert found.lines == (9,) and opscope.hunt("reduce_sum", X, route=found.shader, sizes=[7, 65], **ROWS)


@pytest.mark.thorough
def test_a_mistyped_constant_is_fitted(best_adapter):
    (found,) = located(TREE.replace("y[g.x] = part[0]", "y[g.x] = part[0] * 0.731 / 0.75"))
    assert found.lines == (16,) and found.fix


def test_an_edit_that_makes_a_loop_endless_is_refused(best_adapter):
    source = TREE.replace("s > 0u", "s > 1u")
    result = opscope.run("reduce_sum", X, route=(shader := per_row(source)), **ROWS)
    at, sources = preprocess(source, "", {}).code.index("s > 1u"), Sources(shader, result.run.call)
    trials = Trials(result, result.run, shader)
    assert [trials.mends(sources.candidate(0, [(at, at + 6, new)])) for new in ("s > 0u", "s >= 0u")] == [True, False]


def test_an_edit_that_mends_only_this_case_is_no_fix(best_adapter):
    found = located(TREE.replace("c < p.cols", "c <= 200u"), seconds=2)
    assert found[0].lines == (9,) and "still fails" in found[-1].message
    assert not any(one.fix for one in found)


def test_without_an_edit_it_names_the_store_of_the_wrong_cells(best_adapter):
    stores = "if (t == 63u && g.x > 0u) { y[g.x] = part[0]; }\n  if (t == 63u && g.x == 0u) { y[0] = cos(3.0); }"
    (found,) = located(TREE.replace("if (t == 63u) { y[g.x] = part[0]; }", stores), seconds=0.01)
    assert (found.lines, found.fix) == ((17,), None)


def test_what_cannot_be_located_is_named(best_adapter):
    assert "opscope.wgsl" in error_of(opscope.locate, opscope.run("neg", X, route=lambda x: x))
    assert "passed" in error_of(located, TREE)


@pytest.mark.thorough
@pytest.mark.sampled
@pytest.mark.parametrize("bug", [RACES[i] for i in (0, 1, 5, 6, 11, 12)], ids=lambda bug: bug.name)
def test_a_missing_barrier_is_put_back(best_adapter, bug):
    (found,) = opscope.locate(opscope.run(bug.op, *bug.inputs, route=bug.buggy, attrs=bug.attrs))
    assert found.lines[0] in marked_lines(bug.buggy) and "workgroupBarrier();" in found.diff
    assert opscope.hunt(bug.op, *bug.inputs, route=found.shader, attrs=bug.attrs, sizes=[17, 65])


@pytest.mark.parametrize(
    ("expression", "templates"),
    [
        ("a < b || c > d", 0),
        ("f(a < b) > (c)", 0),
        ("a << b >> c", 0),
        ("array<vec2<u32>, (4 > 2)>()", 2),
        ("bitcast<f32>(a) >= 1e-3f", 1),
        ("select(a, b, a <= b && c >= 0x1p-3)", 0),
    ],
)
def test_a_template_list_is_told_from_comparisons(expression, templates):
    tree = parse(preprocess(f"var<private> v: vec2<f32>= vec2f(); fn f() {{ _ = {expression}; }}", "", {}))
    assert len(list(tree.walk("template"))) == 2 + templates
    assert next(tree.walk("assignment")).parts[2].text == expression


def test_every_shader_of_the_gallery_is_read_to_its_end():
    shaders = [bug.twin.recipe for bug in BUGS if hasattr(bug.twin, "recipe")]
    for step in (step for recipe in shaders for step in recipe.dispatches if not step.defines):
        source = preprocess(step.source, "", {})
        assert not source.code[parse(source).end :].strip()
