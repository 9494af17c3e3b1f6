"""An index outside a buffer is caught from the source, whatever the driver makes of it."""

import numpy as np
import pytest

import opscope
from support import causes

X = opscope.fixture("normal", 640)
SOURCE = """struct Sizes { each: array<vec4u, 2> }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> sizes: Sizes;
@group(0) @binding(3) var<storage, read_write> counts: array<atomic<u32>>;
@compute @workgroup_size(48) fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x; %s
  if (i >= %s) { return; }
  y[i] = -x[i];
  %s
}"""
LAST_LINE = 10


def negate(device, statements, count="640u", first=""):
    bind = {"sizes": {"each": np.zeros(8)}, "counts": np.zeros(640, np.uint32)}
    return opscope.run("neg", X, device=device, route=opscope.wgsl(SOURCE % (first, count, statements), bind=bind))


@pytest.mark.thorough(always=True)
@pytest.mark.parametrize("count", ["640u", "arrayLength(&y)"])
@pytest.mark.parametrize(("index", "seen"), [("i - 1u", "-1"), ("i + 1u", "640"), ("i + 20000u", "20,000")])
def test_before_the_start_just_past_the_end_and_far_past_it(adapter, count, index, seen):
    for verb, name, statement in (("reads", "x", "y[i] += x[j];"), ("writes", "y", "y[j] = 0.0;")):
        result = negate(adapter, f"let j = {index}; if (j >= 640u) {{ {statement} }}", count)
        found = result.findings[0]
        assert (result.verdict, found.cause, found.lines) == ("wrong", f"out_of_bounds_{verb[:-1]}", (LAST_LINE,))
        assert f"{verb} `{name}` at {seen}, where it has 640 elements" in found.message


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("y[i] += 0.0 * x[i - 1u];", "out_of_bounds_read"),
        ("y[i] += f32(i >> 20u) * x[i + 200u];", "out_of_bounds_read"),
        ("if (max(x[i + 1u], 100.0) > 100.0) { y[i] = 0.0; }", "out_of_bounds_read"),
        ("y[i] += f32(sizes.each[i % 3u].x);", "out_of_bounds_read"),
        ("let whole = &x; y[i] += (*whole)[i + 640u];", "out_of_bounds_read"),
        ("atomicAdd(&counts[i + 1u], 1u);", "out_of_bounds_write"),
        ("let cell = &counts[i32(i) - 1]; atomicAdd(cell, 1u);", "out_of_bounds_write"),
    ],
    ids=str,
)
def test_other_ways_to_leave_a_buffer(adapter, statements, cause):
    assert causes(negate(adapter, statements))[0] == cause


@pytest.mark.parametrize(
    ("first", "statements"),
    [
        ("", "y[i] = -select(x[i - 1u], x[i], i < 999u);"),
        ("", "let before = x[i - 1u]; y[i] += select(before, 0.0, i < 999u);"),
        ("let early = x[i]; let cell = &y[i];", "*cell = -early;"),
        ("", "if (i > 0u && x[i - 1u] > 99.0) { y[i] = 0.0; }"),
    ],
)
def test_a_read_that_is_thrown_away_is_not_accused(adapter, first, statements):
    result = negate(adapter, statements, first=first)
    assert result and not result.notes
