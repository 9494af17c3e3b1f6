"""Diagnosis and hunting, on kernels with one bug each and on their corrected twins."""

import pytest

import opscope
from gallery import BUGS
from support import causes

each_bug = pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)


def run(bug, kernel, device):
    return opscope.run(bug.op, *bug.inputs, route=kernel, attrs=bug.attrs, device=device)


@pytest.mark.thorough(always=True)
def test_each_bug_gets_true_causes_and_nine_in_ten_get_their_own_first(adapter):
    found = {bug.name: causes(run(bug, bug.buggy, adapter)) for bug in BUGS}
    false = {
        bug.name: found[bug.name]
        for bug in BUGS
        if not found[bug.name] or set(found[bug.name]) - {bug.cause, *bug.also}
    }
    assert not false
    assert sum(found[bug.name][0] == bug.cause for bug in BUGS) >= 0.9 * len(BUGS)


@pytest.mark.thorough(always=True)
def test_no_twin_gets_a_finding(adapter):
    assert not {bug.name: result for bug in BUGS if not (result := run(bug, bug.twin, adapter)).passed}


@pytest.mark.thorough
@pytest.mark.sampled
@each_bug
def test_a_hunt_finds_the_bug(bug, best_adapter):
    # Only the ranks and dtypes of the example count: a hunt makes its own values, and this shape is a plain one.
    sizes = {size: 16 * place for place, size in enumerate(sorted({n for x in bug.inputs for n in x.shape} - {1}), 1)}
    example = [opscope.fixture("normal", [sizes.get(n, 1) for n in x.shape], dtype=x.dtype) for x in bug.inputs]
    found = opscope.hunt(bug.op, *example, route=bug.buggy, attrs=bug.attrs).table
    assert {bug.cause, *bug.also} & set(found["cause"][found["status"] == "wrong"])
