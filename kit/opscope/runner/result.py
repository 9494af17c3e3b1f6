"""What `run` and `compare` return."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cases import Case
from ..errors import OpscopeError, printable
from ..formats import Array
from ..judging import Comparison, Finding
from ..ops.traps import unwritten_cells
from . import wording
from .judgement import Judgement
from .progress_bar import stage_bar

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result:
    """An output, its reference and the verdict on it. It shows itself in a notebook."""

    def __init__(self, judgement: Judgement) -> None:
        self._judgement = judgement
        self._run = judgement.execution

    @property
    def outputs(self) -> tuple[Array, ...]:
        return self._run.outputs if self._run else (self._judgement.comparisons[0].output,)

    @property
    def references(self) -> tuple[Array, ...]:
        """Unrounded: float64 for floats, and 64-bit integers for integers."""
        return tuple(self._run.trial.reference.values) if self._run else (self._judgement.comparisons[0].reference,)

    @property
    def output(self) -> Array:
        return self.outputs[0]

    @property
    def reference(self) -> Array:
        return self.references[0]

    @property
    def passed(self) -> bool:
        """Whether the verdict is `accurate`. A Result is true only then."""
        return self._judgement.passed

    def __bool__(self) -> bool:
        return self.passed

    @property
    def verdict(self) -> str:
        """`accurate`, `permitted` (a miss that a conforming device may make) or `wrong`."""
        with stage_bar():
            return self._judgement.verdict

    @property
    def max_ulp(self) -> float:
        """The largest error, in the output format's spacing at the reference."""
        return self._judgement.max_ulp

    @property
    def findings(self) -> list[Finding]:
        """The causes of a miss, most likely first. Each has `cause`, `message` and a mask `where`."""
        with stage_bar():
            return list(self._judgement.findings)

    @property
    def notes(self) -> list[str]:
        """What to know about the case and its reference, whether or not it passed."""
        return list(self._judgement.notes)

    @property
    def route(self) -> str | None:
        return self._run.route.name if self._run else None

    @property
    def device(self) -> str | None:
        return self._run.device.name if self._run else None

    @property
    def case(self) -> Case | None:
        return replace(self._run.trial.case, tolerance=self._judgement.tolerance) if self._run else None

    def plot(self, *, output: int | None = None) -> "Figure":
        """Heatmaps of the error in ULP and of error ÷ tolerance, by default for the worst output.

        An expression has its graph above them.
        """
        from ..plots.figure import error_figure

        comparison, boxes = self._comparison(output), self._judgement.boxes
        return error_figure(comparison, wording.title(self._judgement), unwritten_cells, boxes)

    def to_frame(self, *, rows: int = 20, output: int | None = None) -> "pd.DataFrame":
        """The worst cells, worst first."""
        import pandas as pd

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
            **({"expected": cells.expected} if self._run and comparison.stored is not None else {}),
            "error": cells.error,
            "ulp": cells.ulp,
            "tolerance": cells.allowed,
            "ratio": cells.ratio,
        }
        return pd.DataFrame(columns)

    def _comparison(self, output: int | None) -> Comparison:
        comparisons = self._judgement.comparisons
        if output is None:
            return max(comparisons.values(), key=lambda comparison: comparison.summary.max_ratio)
        if output not in comparisons:
            raise OpscopeError(f"output={output!r} is not among the outputs judged: {list(comparisons)}.")
        return comparisons[output]

    def __repr__(self) -> str:
        lines = [f"{wording.title(self._judgement)}: {self.verdict}. {wording.figures(self._judgement)}"]
        lines += [f"  {finding.cause}: {finding.message}" for finding in self.findings]
        return "\n".join(lines + [f"  note: {printable(note)}" for note in self.notes])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from ..plots.picture import png_of

        picture = png_of(self.plot())
        return {"text/plain": repr(self), "text/html": wording.html(self._judgement, picture), "image/png": picture}


def judgement_of(result: Result) -> Judgement:
    """A result's inside, for the layers above."""
    return result._judgement
