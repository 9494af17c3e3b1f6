"""What the race check costs, and how often and how fast `locate` names the line of the gallery's bugs."""

import difflib
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from overheads import ratio, show

import opscope
from opscope.ops.calls import make_call
from opscope.ops.run import run_route
from opscope.ops.user_shaders.edited import edited
from opscope.runner.request import make_case

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from gallery import BUGS
from gallery.races import RACES, marked_lines

SHADERS = [bug for bug in BUGS if hasattr(bug.buggy, "recipe")]
SECONDS = 30


def _run(bug: Any, kernel: Any, *inputs: Any) -> Any:
    return opscope.run(bug.op, *(inputs or bug.inputs), route=kernel, attrs=bug.attrs)


def _unchecked(run: Callable[[], Any]) -> None:
    with mock.patch("opscope.ops.user_shaders.races.check_accesses", lambda *_: ([], [])):
        run()


def race_check() -> bool:
    tiled = next(bug for bug in SHADERS if bug.name == "matmul_without_the_partial_tile")
    runs = [partial(_run, bug, bug.twin) for bug in (*SHADERS, *RACES)]
    runs.append(partial(_run, tiled, tiled.twin, *(opscope.fixture("normal", (256, 256), seed=i) for i in (0, 1))))
    runs.append(partial(_run, RACES[12], RACES[12].twin, opscope.fixture("normal", (1024, 1024))))
    ratios = [ratio(run, partial(_unchecked, run), 3) for run in runs]
    print(
        f"A warm run with the race check over one without, the median of {len(runs)}: {statistics.median(ratios):.2f}"
    )
    return show("The same, at worst", max(ratios), at_most=3)


def _changed_lines(bug: Any) -> set[int]:
    """Those that differ from the twin's, or that stand on either side of a missing line."""
    lines: set[int] = set()
    for buggy, twin in zip(bug.buggy.recipe.dispatches, bug.twin.recipe.dispatches, strict=True):
        for kind, i, j, *_ in difflib.SequenceMatcher(
            None, buggy.source.split("\n"), twin.source.split("\n")
        ).get_opcodes():
            lines.update(() if kind == "equal" else range(i + 1, j + 1) if j > i else (i, i + 1))
    return lines


def _compile_and_run(bug: Any) -> float:
    """The seconds for a copy that the driver has not seen."""
    call, times = make_call(*make_case(bug.op, bug.inputs, attrs=bug.attrs)), []
    for _ in range(3):
        last = f"if (opscope_unused == {time.time_ns() % 10**9}u) {{ opscope_unused = 0u; }} }}"
        texts = {
            step.source: f"var<private> opscope_unused: u32; {step.source.rstrip()[:-1]}{last}"
            for step in bug.twin.recipe.dispatches
        }
        began = time.perf_counter()
        run_route(call, "wgpu", edited(bug.twin, texts, "copy"))
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def locating() -> bool:
    hits, costs, fixes = [], [], []
    # A bug in the dispatch or another option has no line.
    for bug in filter(_changed_lines, (*SHADERS, *RACES)):
        result = _run(bug, bug.buggy)
        # The run itself names the lines of a race.
        if not (found := [one for one in result.findings[:1] if one.cause == "data_race"]):
            began = time.perf_counter()
            found = opscope.locate(result, seconds=SECONDS)
            costs.append((time.perf_counter() - began) / _compile_and_run(bug))
            if found and found[0].fix:
                fixes.append(opscope.hunt(bug.op, *bug.inputs, route=found[0].shader, attrs=bug.attrs).passed)
        lines = marked_lines(bug.buggy) | _changed_lines(bug)
        hits.append(bool(found) and found[0].lines[0] in lines)
        print(
            f"  {bug.name}: {'named' if hits[-1] else 'missed'}{', mended' if found and found[0].fix else ''}",
            flush=True,
        )
    named = show(f"The share of {len(hits)} bugs whose line is named first", statistics.mean(hits), at_least=0.8)
    named &= show(f"The share of {len(fixes)} fixes that pass a hunt", statistics.mean(fixes), at_least=1)
    return show("The median locate, in compile-and-runs", statistics.median(costs), at_most=300) and named


def main() -> bool:
    return all([race_check(), locating()])
