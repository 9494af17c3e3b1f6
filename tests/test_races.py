"""The race check: what it finds, what it must not accuse, and what it says that it cannot see."""

import numpy as np
import pytest

import opscope
from gallery.races import HEAD, MAIN, OWN_SUM, RACES, TREE, marked_lines, per_row
from opscope import fixture
from opscope.ops import OPS
from opscope.ops.user_shaders.edited import edited
from support import by_every_route, causes

X = fixture("normal", (5, 200))


def row_sums(source, x=X, device="wgpu", **more):
    return opscope.run("reduce_sum", x, axes=[1], keepdims=0, route=per_row(source, **more), device=device)


def after_the_tree(statements, declarations=""):
    return declarations + TREE.replace("  if (t == 63u)", f"  {statements}\n  if (t == 63u)")


@pytest.mark.parametrize("bug", RACES, ids=lambda bug: bug.name)
def test_a_race_is_named_with_its_lines_and_its_twin_is_clean(adapter, bug):
    racy, twin = (
        opscope.run(bug.op, *bug.inputs, route=k, attrs=bug.attrs, device=adapter) for k in (bug.buggy, bug.twin)
    )
    first = racy.findings[0]
    assert (racy.verdict, first.cause) == ("wrong", "data_race")
    assert first.lines and set(first.lines) <= marked_lines(bug.buggy)
    assert all(f"line {line}" in first.message for line in first.lines)
    assert twin and not twin.notes


SHARED = "var<workgroup> flag: u32; var<workgroup> count: atomic<u32>; var<workgroup> counts: array<atomic<u32>, 4>; "


@pytest.mark.parametrize(
    "statements",
    [
        "flag = 7u; workgroupBarrier(); _ = flag;",
        "flag = 7u; if (flag != 7u) { return; }",
        "y[g.x] = part[0]; if (y[g.x] > 1e30) { return; }",
        "atomicAdd(&count, t); atomicMax(&counts[t % 4u], atomicLoad(&count));",
        "let cell = &counts[t % 4u]; atomicAdd(cell, 1u);",
        "_ = select(0.0, part[t + 32u], t < 32u);",
        "{ var part = array<f32, 2>(); part[t % 2u] = 1.0; }",
        "{ const n = 128u; var own: array<f32, n>; own[t + 64u] = 1.0; }",
    ],
)
def test_what_is_no_race_is_not_accused(adapter, statements):
    result = row_sums(after_the_tree(statements, f"{SHARED}const n = 2u; "), device=adapter)
    assert result and not result.notes


def test_workgroups_may_store_the_same_value(adapter):
    assert row_sums(after_the_tree("y[g.x] = part[0]; _ = y[g.x];"), device=adapter, workgroups=lambda x: (len(x), 300))


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("_ = part[t + 1u];", "`part` at 64, where it has 64 elements"),
        ("_ = part[i32(t) - 1];", "`part` at -1"),
        ("var own: array<array<f32, 2>, 70>; own[t][min(t, 2u)] = 1.0;", "`own` at 2, where it has 2 elements"),
        ("atomicAdd(&counts[t % 5u], 1u);", "`counts` at 4"),
        ("kept[t % 4u] = 1.0;", "`kept` at 3"),
    ],
)
def test_an_index_past_the_end_of_an_array(best_adapter, statements, words):
    source = after_the_tree(statements, f"{SHARED}var<private> kept: array<f32, 3>; ")
    (found,) = row_sums(source).findings
    assert found.cause == "index_out_of_bounds" and words in found.message
    assert [statements in source.split("\n")[line - 1] for line in found.lines] == [True]


def test_an_atomic_that_is_loaded_and_then_stored_is_a_plain_update(best_adapter):
    update = "if (t < %du) { atomicStore(&count, atomicLoad(&count) + 1u); }"
    assert [causes(row_sums(after_the_tree(update % threads, SHARED))) for threads in (1, 2)] == [[], ["data_race"]]


def test_a_race_in_the_last_of_many_workgroups(best_adapter):
    source = TREE.replace("workgroupBarrier(); // added", "if (g.x + 1u < p.rows || s > 8u) { workgroupBarrier(); }")
    assert causes(row_sums(source, fixture("normal", (1000, 70))))[0] == "data_race"


def test_a_race_in_an_included_file_names_it(best_adapter, tmp_path):
    (tmp_path / "tree.wgsl").write_text(TREE.replace("workgroupBarrier(); // stored", ""))
    (tmp_path / "main.wgsl").write_text('\n\n#include "tree.wgsl"')
    found = row_sums(tmp_path / "main.wgsl").findings[0]
    assert (found.file, set(found.lines)) == ("tree.wgsl", {10, 13}) and "of tree.wgsl" in found.message


@pytest.fixture
def with_subgroups(best_adapter):
    if "subgroup" not in best_adapter.features:
        pytest.skip("the adapter has no subgroups")
    rest = "  let own = subgroupAdd(sum); part[t] = select(0.0, own, subgroupBroadcastFirst(t) == t); %s\n"
    last = "  if (t == 0u) { var all = 0.0; for (var i = 0; i < 64; i++) { all += part[i]; } y[g.x] = all; }\n}"
    return HEAD + MAIN + OWN_SUM + rest + last


def test_subgroup_operations_are_not_accused_and_a_finding_gives_their_size(best_adapter, with_subgroups):
    assert row_sums(with_subgroups % "workgroupBarrier();")
    assert f"Subgroups have {best_adapter.subgroup_size} threads" in row_sums(with_subgroups % "").findings[0].message


def test_a_note_names_an_access_that_is_not_followed(best_adapter):
    result = row_sums(after_the_tree("for (flag = 1u; false;) {}", SHARED))
    assert result and "does not cover line 16" in result.notes[0]


@pytest.mark.sampled
@pytest.mark.thorough
@pytest.mark.parametrize("name", [name for name, op in OPS.items() if not op.elementwise or name in ("add", "exp")])
def test_no_shader_of_opscopes_own_is_accused(best_adapter, name):
    for route, result in by_every_route(OPS[name].samples[0], device=best_adapter):
        if result.run.plan and route.name != "unfused":
            again = opscope.run(result.case, device=best_adapter, route=edited(route, {}, "copy"))
            assert not again.run.traps and not [note for note in again.notes if "ace" in note.split()[0]], again


@pytest.mark.thorough
def test_a_source_may_be_a_function_of_the_inputs(best_adapter):
    def render(x, STEP):
        return TREE.replace("p.cols", f"{x.shape[1]}u").replace("c += 64u", f"c += {STEP}u")

    found = opscope.hunt("reduce_sum", X, axes=[1], route=per_row(render), sizes=[65], defines={"STEP": [64, 128]})
    assert set(found.table.STEP[found.table.status == "wrong"]) == {128}


def test_a_sweep_varies_a_define(best_adapter):
    shader = per_row(TREE.replace("c += 64u", "c += STEP"))
    table = opscope.sweep("reduce_sum", X, axes=[1], route=shader, over={"defines.STEP": [64, 128]}, seconds=0.01).table
    assert table[table.route == "shader"][["defines.STEP", "verdict"]].to_numpy().tolist() == [
        [64, "accurate"],
        [128, "wrong"],
    ]
    with pytest.raises(opscope.OpscopeError, match="'STPE'"):
        opscope.sweep("reduce_sum", X, axes=[1], route=shader, over={"defines.STPE": [64]})


def test_scratch_buffers_are_kept_and_a_guessed_dispatch_is_told_first(best_adapter):
    source = f"""{HEAD}@group(0) @binding(3) var<storage, read_write> seen: array<u32>;
    @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) i: vec3u) {{
        seen[i.x] = i.x; y[i.x] = x[i.x];
    }}"""
    result = opscope.run(
        "neg", np.ones(4, np.float32), route=opscope.wgsl(source, bind={"seen": np.zeros(4, np.uint32)})
    )
    assert {name: values.tolist() for name, values in result.scratch.items()} == {"seen": [0, 1, 2, 3]}
    assert result.findings[0].message.startswith("opscope guessed the dispatch, workgroups=2,")


@pytest.mark.parametrize(
    "statements",
    [
        "part[t] = t;",
        "_ = sum + t;",
        "_ = sqrt(t + 1u);",
        "_ = part[sum];",
        "x[0] = 1.0;",
        "if (t + 1u) {}",
        "_ = max(t, sum);",
        "return 1;",
    ],
)
def test_a_compile_error_shows_no_handle(best_adapter, statements):
    with pytest.raises(opscope.OpscopeError) as raised:
        row_sums(after_the_tree(statements))
    first, _, last = str(raised.value).split("\n")
    assert "line 16" in first and not any(mark in first + last for mark in ("naga", "Handle", " [", "([")), first + last
