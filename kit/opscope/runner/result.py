"""What `run` and `compare` return."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..devices import NUMPY, Device
from ..errors import OpscopeError, printable
from ..finding import Finding, trap
from ..judging.comparison import Comparison
from ..judging.nodes import Trace, node_faults
from ..judging.probes.citation import citation
from ..judging.reference import reference_of
from ..judging.verdict import (
    Comparisons,
    causes_of,
    compare_arrays,
    compare_run,
    notes_of,
    read_otherwise,
)
from ..ops import Route
from ..ops.choice import eligible_routes, predicted_seconds
from ..ops.run import Run, run_route, with_repeats
from ..progress import stage_bar
from ..tensors import Array, Case, ToleranceSpec
from . import wording
from .frames import DataFrame, Figure, data_frame

# Past this many input elements, only the likeliest remedy is tried.
_TRY_ALL_REMEDIES = 1 << 20
_NUMERICAL = {
    *("subnormal_flush", "overflow", "underflow", "cancellation", "special_values", "integer_wrap"),
    *("low_precision", "low_precision_accumulator", "double_rounding", "builtin_accuracy", "summation_order"),
}
_READS_OUTPUT = trap(
    "reads_output",
    "the output depends on what its buffer held before: starting from zeros, it is wrong",
    "Write every cell before reading it.",
)


class TrueIfPassed:
    """So that a bare `assert` cannot be green on a wrong kernel."""

    def __bool__(self: Any) -> bool:
        return bool(self.passed)


class Result(TrueIfPassed):
    """An output, its reference and the verdict on it. It shows itself in a notebook.

    `comparisons` holds the outputs that are judged, by index. Two bare arrays have no `run`.
    """

    def __init__(self, comparisons: Comparisons, tolerance: ToleranceSpec, run: Run | None = None) -> None:
        self.comparisons, self.tolerance, self.run = comparisons, tolerance, run

    @classmethod
    def of_single_run(cls, run: Run, tolerance: ToleranceSpec) -> "Result":
        return cls(compare_run(run, tolerance), tolerance, run)

    @classmethod
    def of_run(
        cls, run: Run, tolerance: ToleranceSpec, wanted: Callable[[Comparison], object] | None = None
    ) -> "Result":
        """A user's kernel is run a few times, and a run that fails stands for them all.

        `wanted` asks each comparison for a map that will be drawn, so that one pass makes both it and the verdict.
        """
        result = cls.of_single_run(run := with_repeats(run), tolerance)
        if wanted:
            for comparison in result.comparisons.values():
                wanted(comparison)
        if result.failures and (run.route.own or run.route.backend == "torch") and (reread := read_otherwise(run.call)):
            result = cls.of_single_run(replace(run, call=reread), tolerance) or result
        if not (run.variants or run.zeroed or result.has_nodes) or not result.passed:
            return result
        for variant in run.variants or ():
            others = (run, *(other for other in run.variants or () if other is not variant))
            if not (second := cls.of_single_run(replace(variant, variants=others), tolerance)).passed:
                return second
        traps = [_READS_OUTPUT] if run.zeroed and not cls.of_single_run(run.zeroed, tolerance).passed else []
        if result.has_nodes and tolerance is None:
            traps += node_faults(run, _causes_of_node)
        return cls(result.comparisons, tolerance, replace(run, traps=tuple(traps))) if traps else result

    def under(self, tolerance: ToleranceSpec) -> "Result":
        """The same outputs, judged again."""
        if self.run:
            return self.of_run(self.run, tolerance)
        return Result(compare_arrays(self.output, self.reference, tolerance), tolerance)

    @property
    def outputs(self) -> tuple[Array, ...]:
        return self.run.outputs if self.run else (self.comparisons[0].output,)

    @property
    def references(self) -> tuple[Array, ...]:
        """Unrounded: float64 for floats, and 64-bit integers for integers."""
        return tuple(reference_of(self.run.call).values) if self.run else (self.comparisons[0].reference,)

    @property
    def output(self) -> Array:
        return self.outputs[0]

    @property
    def reference(self) -> Array:
        return self.references[0]

    @property
    def scratch(self) -> dict[str, Array]:
        """What a user's shader left in each of its scratch buffers, by the variable's name."""
        return dict(self.run.scratch) if self.run else {}

    @property
    def failures(self) -> int:
        """The number of cells outside the tolerance."""
        return sum(comparison.summary.failures for comparison in self.comparisons.values())

    @property
    def passed(self) -> bool:
        """No cell fails, no trap went off, and no bug fits the errors. A Result is true only then."""
        if self.failures or (self.run and self.run.traps):
            return False
        return not ((not self.run or self.run.may_be_faulty) and self.causes)

    @property
    def verdict(self) -> str:
        """`accurate`, `permitted` (a miss that a conforming device may make) or `wrong`."""
        if self.passed:
            return "accurate"
        return "permitted" if all(finding.permitted for finding in self.causes) else "wrong"

    @property
    def max_ulp(self) -> float:
        """The largest error, in the output format's spacing at the reference."""
        return max(comparison.summary.max_ulp for comparison in self.comparisons.values())

    @cached_property
    def causes(self) -> list[Finding]:
        """The findings, before other routes have been tried as remedies."""
        with stage_bar():
            return causes_of(self.run, self.comparisons, lambda: self.trace)

    @cached_property
    def findings(self) -> list[Finding]:
        """The causes of a miss, most likely first. Each has `cause`, `message` and a mask `where`."""
        if not (run := self.run):
            return list(self.causes)
        remedy = ""
        if self.cure:
            device, route = self.cure
            where = "" if device is run.device else f"device={device.name!r}, "
            remedy = f"This case passes with {where}route={route.name!r}."
        findings: list[Finding] = []
        for finding in self.causes:
            cited = citation(finding.cause, finding.where, run.call.op, run.call, run.device, run.route.own)
            if all(cited not in one.evidence for one in findings):
                finding = replace(finding, evidence=f"{finding.evidence} {cited}".strip())
            findings.append(replace(finding, remedy=f"{finding.remedy} {remedy}".strip()))
        if findings and not findings[0].permitted and run.plan and run.plan.harness:
            findings[0] = replace(findings[0], place=f"{run.plan.harness.preface} {findings[0].place}".strip())
            if any("subgroup" in step.features for step in run.plan.passes):
                size = f"Subgroups have {run.device.subgroup_size} threads on this device."
                findings[0] = replace(findings[0], evidence=f"{findings[0].evidence} {size}".strip())
        return findings

    @cached_property
    @stage_bar()
    def cure(self) -> tuple[Device, Route] | None:
        """A sound route that passes, found by running them, so that the remedy is a measured one."""
        run = self.run
        if run is None or not self.causes or (cause := self.causes[0].cause) == "expected_differs":
            return None
        if run.route.own and cause not in _NUMERICAL:
            return None  # That another kernel lacks their bug is no news to an author.
        call = run.call
        small = sum(tensor.view.size for tensor in call.inputs) <= _TRY_ALL_REMEDIES

        def rank(device: Device, route: Route) -> tuple[bool, bool, float]:
            seconds = 0 if small else predicted_seconds(route.program(call, device), device)
            return cause in route.gaps, route.is_fallback, seconds or 0

        for device in dict.fromkeys([run.device, NUMPY]):
            routes = [route for route in eligible_routes(call, device) if (route, device) != (run.route, run.device)]
            routes.sort(key=partial(rank, device))
            for route in routes if small else routes[:1]:
                if self.of_run(run_route(call, device, route), self.tolerance).passed:
                    return device, route
        return None

    @cached_property
    def notes(self) -> list[str]:
        """What to know about the case and its reference, whether or not it passed."""
        return notes_of(self.run, self.comparisons, self.passed) if self.run else []

    @property
    def has_nodes(self) -> bool:
        """Whether a graph ran node by node, and not by one kernel for the whole of it."""
        return bool(self.run and not self.run.route.own and self.run.route.name in ("nodes", "unfused"))

    @cached_property
    def trace(self) -> Trace | None:
        """An expression's nodes, each with its errors."""
        if not (self.run and self.has_nodes):
            return None
        return Trace(self.run.call, self.run.device, self.comparisons[0].tolerance, _causes_of_node)

    @property
    def route(self) -> str | None:
        return self.run.route.name if self.run else None

    @property
    def device(self) -> str | None:
        return self.run.device.name if self.run else None

    @property
    def case(self) -> Case | None:
        return replace(self.run.call.case, tolerance=self.tolerance) if self.run else None

    @property
    def title(self) -> str:
        return wording.title(self.run, self.output)

    @property
    def summary(self) -> str:
        """The verdict's figures, as a sentence."""
        tolerance = wording.tolerance_name(self.comparisons, self.tolerance)
        if self.passed or self.failures:
            cells = sum(comparison.output.size for comparison in self.comparisons.values())
            return wording.cell_counts(cells, self.failures, tolerance, self.max_ulp)
        if self.run and self.run.traps:
            return "The values are right, but the route did something that it must not."
        return f"Each cell is within {tolerance}, but together the errors are no rounding noise."

    def plot(self, *, output: int | None = None) -> Figure:
        """Heatmaps of the error in ULP and of error ÷ tolerance, by default for the worst output.

        An expression has its graph above them.
        """
        from .figures.error_figure import error_figure
        from .figures.graph_layout import boxes_of

        comparison, boxes = self._comparison(output), boxes_of(self.trace) if self.trace else ()
        return error_figure(comparison, self.title, boxes)

    def to_frame(self, *, rows: int = 20, output: int | None = None) -> DataFrame:
        """The worst cells, worst first."""

        comparison = self._comparison(output)
        ratio = comparison.ratios.reshape(-1)
        flat = np.argpartition(-ratio, rows)[:rows] if ratio.size > rows else np.arange(ratio.size)
        flat = flat[np.lexsort((flat, -ratio[flat]))]
        cells = comparison.cells(flat)
        shape = comparison.output.shape
        columns = {
            "index": [tuple(map(int, np.unravel_index(i, shape))) for i in flat],
            "output": cells.output,
            "reference": cells.reference,
            **({"expected": cells.expected} if self.run and comparison.stored is not None else {}),
            "error": cells.error,
            "ulp": cells.ulp,
            "tolerance": cells.allowed,
            "ratio": cells.ratio,
        }
        return data_frame(columns)

    def _comparison(self, output: int | None) -> Comparison:
        comparisons = self.comparisons
        if output is None:
            return max(comparisons.values(), key=lambda comparison: comparison.summary.max_ratio)
        if output not in comparisons:
            raise OpscopeError(f"output={output!r} is not among the outputs judged: {list(comparisons)}.")
        return comparisons[output]

    def __repr__(self) -> str:
        lines = [f"{self.title}: {self.verdict}. {self.summary}"]
        lines += [f"  {finding.cause}: {finding.message}" for finding in self.findings]
        return "\n".join(lines + [f"  note: {printable(note)}" for note in self.notes])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return wording.bundle(
            self, self.title, wording.verdict_html(self.verdict, self.summary, self.findings, self.notes)
        )


def _causes_of_node(run: Run) -> list[Finding]:
    result = Result.of_run(run, None)
    return [] if result.passed else result.causes
