"""`opscope.trace`, and the trace that it gives."""

import math
from collections import Counter
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

from ...devices.pytorch import require_torch
from ...errors import OpscopeError, counted, printable
from ...progress import stage_bar
from ...runner.frames import DataFrame, Figure, data_frame
from ...runner.result import Result, TrueIfPassed
from ...runner.wording import amount, summary_bundle
from ...tensors import FORMATS

if TYPE_CHECKING:
    from .recording import Recording

_SHOWN = 4


class ModelTrace(TrueIfPassed):
    """Every op of one forward pass. It shows itself in a notebook. `rows` are the table's, as dicts."""

    def __init__(self, name: str, recording: "Recording") -> None:
        self.name, self._recording = name, recording
        self.rows = [op.row for op in recording.ops]
        self.faults = [i for i, op in enumerate(recording.ops) if op.is_fault]

    @cached_property
    def table(self) -> DataFrame:
        """A row for each op, in order. `peak` is a share of the dtype's range, and `drift` one of the output's size."""
        return data_frame(self.rows)

    @property
    def first(self) -> Any:
        """The row of the first op that is wrong, or that makes NaN or an infinity of finite inputs; else None."""
        return self.table.iloc[self.faults[0]] if self.faults else None

    @property
    def passed(self) -> bool:
        """Whether no op went wrong, and each that draws no random numbers could be judged."""
        return not self.faults and not any(
            op.row["verdict"] == "unjudged" and not op.is_random for op in self._recording.ops
        )

    def result(self, row: Any) -> Result:
        """For a row of the table, or its number. The model runs again, unless the op is among the first at fault."""
        number = row if isinstance(row, Integral) else getattr(row, "Index", getattr(row, "name", None))
        if not isinstance(number, Integral) or not -len(self.rows) <= int(number) < len(self.rows):
            is_none = " `first` is None where no op went wrong." if row is None else ""
            raise OpscopeError(
                f"Give a row of the trace's table, or its number from 0 to {len(self.rows) - 1}.{is_none}"
            )
        op = self._recording.ops[int(number)]
        if op.row["verdict"] == "unjudged":
            raise OpscopeError(f"{self._place(int(number))} could not be judged. {op.row['reason']}")
        with stage_bar():
            result = self._recording.result_of(op)
        if result is None:
            raise OpscopeError("The model no longer gives this op's values, so it has changed. Trace it again.")
        return result

    def plot(self) -> Figure:
        """Peak and drift along the model's depth."""
        from .figure import trace_figure

        return trace_figure(self.rows, self.faults, self.name)

    def _place(self, number: int) -> str:
        row = self.rows[number]
        module = f"module {row['module']}" if row["module"][:1].isdigit() else row["module"]
        return printable(f"Op {number}, {row['op']}{' in ' if module else ''}{module},")

    @property
    def lines(self) -> list[str]:
        """The summary, as sentences."""
        counts = Counter(row["verdict"] for row in self.rows)
        tally = ", ".join(
            f"{counts[one]:,} {one}" for one in ("wrong", "permitted", "unjudged", "accurate") if counts[one]
        )
        lines = [f"{self.name}: {counted(len(self.rows), 'op')}; {tally}."]
        if lost := sum(self.rows[number]["verdict"] != "wrong" for number in self.faults):
            lines[0] += f" In {lost:,} of them, a right kernel gives values that are not finite."
        for number in self.faults[:1]:
            row = self.rows[number]
            lines.append(f"{self._place(number)} is the first to go wrong. {row['cause']}: {row['reason']}")
        if not self.faults:
            highest = max(range(len(self.rows)), key=lambda i: self.rows[i]["peak"])
            share, own = self.rows[highest]["peak"], FORMATS[self.rows[highest]["dtype"]]
            reach = f"reaches {amount(share * own.max)}, and {own} ends at {amount(own.max)}"
            lines.append(f"No op goes wrong. {self._place(highest)} comes nearest to overflow: it {reach}.")
        if drifts := [row["drift"] for row in self.rows if not math.isnan(row["drift"])]:
            lines.append(
                f"The last output has drifted from a float64 pass by {drifts[-1]:.2g} of its size."
                if math.isfinite(drifts[-1])
                else "The last output is not finite where a float64 pass is."
            )
        unjudged = Counter((row["op"], row["reason"]) for row in self.rows if row["verdict"] == "unjudged")
        lines += [
            printable(f"Not judged: {op}, {counted(n, 'time')}. {why}") for (op, why), n in unjudged.most_common(_SHOWN)
        ]
        return lines + self._recording.notes

    def __repr__(self) -> str:
        return "\n  ".join(self.lines)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return summary_bundle(self, self.lines)


def trace(model: Any, /, *args: Any, **kwargs: Any) -> ModelTrace:
    """Runs `model(*args, **kwargs)`, and judges each op against itself in float64 on the inputs that it really got.

    `model` is a torch.nn.Module, a method of one, or a function that calls PyTorch. It is left as it was, and so are
    the arguments and the random state.
    """
    require_torch("trace")
    from .forward_pass import ForwardPass
    from .recording import Recording

    if not callable(model) or isinstance(model, type):
        raise OpscopeError(f"trace takes a torch.nn.Module or a function, and then its arguments; got {model!r:.60}.")
    with stage_bar():
        recording = Recording(ForwardPass.of(model, args, kwargs))
    if not recording.ops:
        raise OpscopeError(
            "The model called no PyTorch op on floats that could be seen. "
            "If it is TorchScript, trace the Python model that it was made from."
        )
    return ModelTrace(getattr(model, "__qualname__", type(model).__name__), recording)
