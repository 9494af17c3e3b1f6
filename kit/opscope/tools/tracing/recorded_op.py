"""One op of a forward pass with the values that it got and gave, and the verdict on it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...devices import PYTHON, HostProgram
from ...judging.verdict import compare_arrays
from ...ops import OPS, Route
from ...ops.calls import make_call
from ...ops.run import Run, run_route
from ...ops.user_functions.kernel import as_route
from ...runner.request import make_case
from ...runner.result import Result
from ...tensors import Array, Case, as_array, format_of
from .in_float64 import InFloat64, widened
from .ranges import peak_of
from .replay import replay_of
from .torch_call import TorchCall, tensors_in

# Within this many ULP, by the dtype's bits, one of PyTorch's own ops needs no model of its noise.
_PLAINLY_RIGHT = {32: 2.0, 16: 0.51, 8: 0.5}
# A product is judged in blocks of this many weights, since its weights may be much of the model.
_BLOCK = 1 << 21
_RECORDED = Route("recorded", "python", "what the model computed", lambda *_: HostProgram(lambda: None))


@dataclass(frozen=True)
class Verdict:
    """`peak` is the largest magnitude of the exact first output, which may lie outside the dtype's range."""

    verdict: str
    max_ulp: float
    peak: float
    cause: str = ""
    reason: str = ""


@dataclass(frozen=True, eq=False)
class RecordedOp:
    """`call` has its inputs as they were before it. `outputs` go by the names that `replay_of` takes."""

    call: TorchCall
    outputs: Mapping[str | int, Tensor]
    autocasts: Mapping[str, Any]
    holds_mask: bool

    @property
    def first(self) -> Tensor:
        return next(iter(self.outputs.values()))

    def result(self, name: str = "", notes: Sequence[str] = ()) -> Result:
        """With the op as its own reference, and as the kernel."""
        floats = {x.dtype for x in self.call.inputs if x.is_floating_point()}
        is_narrowed = self.first.element_size() <= 2 and self.first.dtype not in floats
        cast = self.first.dtype if is_narrowed and self.first.is_floating_point() else None
        reference = replay_of(self.call, list(self.outputs), {}, is_reference=True, cast=cast)
        kernel = replay_of(self.call, list(self.outputs), self.autocasts)
        case = Case(
            reference, tuple(self.call.inputs), name=name, notes=tuple(notes), library=f"torch:{self.first.device}"
        )
        op, case = make_case(case)
        route = replace(as_route(kernel), summary="the op as the model called it")
        run = run_route(make_call(replace(op, summary="Its reference is the same op in float64."), case), PYTHON, route)
        pairs = zip(self.outputs.values(), run.outputs, strict=True)
        recorded = tuple(as_array(y).astype(again.dtype, order="C") for y, again in pairs)
        # PyTorch's own ops are spared the repeated runs.
        return Result.of_run(replace(run, outputs=recorded, variants=None if self.call.is_custom else ()), None)

    def verdict(self) -> Verdict:
        if not self.call.is_custom and (plain := self._as_product() or self._by_last_digits()):
            return plain
        result = self.result()
        found = [one for one in result.causes if one.permitted == (result.verdict == "permitted")] if not result else []
        why = (found[0].cause, found[0].message) if found else ()
        return Verdict(result.verdict, result.max_ulp, self._peak(result.reference), *why)

    def _peak(self, exact: Array) -> float:
        values = torch.from_numpy(np.asarray(exact, float))
        return peak_of(values, self.holds_mask)

    def _by_last_digits(self) -> Verdict | None:
        call = self.call.with_inputs(lambda x: widened(x).clone() if any(x is y for y in self.call.targets) else x)
        with InFloat64():
            returned = dict(tensors_in(call.run()))
        exact = [as_array(call.inputs[key] if isinstance(key, int) else returned[key]) for key in self.outputs]
        worst = 0.0
        for output, reference in zip(map(as_array, self.outputs.values()), exact, strict=True):
            worst = max(worst, compare_arrays(output, reference, None)[0].summary.max_ulp)
            if worst > _PLAINLY_RIGHT.get(format_of(output).bits, 0):
                return None
        return Verdict("accurate", worst, self._peak(exact[0]))

    def _as_product(self) -> Verdict | None:
        """opscope's own products know their noise, which for any other op takes ten runs to measure."""
        worst = peak = 0.0
        blocks = 0
        for op, inputs, output in self._blocks():
            call = make_call(OPS[op], Case(op, inputs))
            result = Result.of_single_run(Run(call, PYTHON, _RECORDED, HostProgram(lambda: None), (output,)), None)
            if not result.passed:
                return None
            worst, peak, blocks = max(worst, result.max_ulp), max(peak, self._peak(result.reference)), blocks + 1
        return Verdict("accurate", worst, peak) if blocks else None

    def _blocks(self) -> Iterator[tuple[str, tuple[Array, ...], Array]]:
        call, y = self.call, self.first
        if call.name not in ("linear", "addmm", "matmul", "mm", "bmm") or call.kwargs.keys() - {"bias"}:
            return
        if any(x.dtype != y.dtype for x in call.inputs) or not all(x.numel() for x in call.inputs):
            return
        a, b, *bias = (*call.inputs[1:], call.inputs[0]) if call.name == "addmm" else call.inputs
        if b.ndim != 2:
            yield from (
                [] if call.name == "linear" else [("matmul", (as_array(a), as_array(b)), as_array(y.contiguous()))]
            )
            return
        b = b.T if call.name == "linear" else b
        rows, y = as_array(a.reshape(-1, len(b))), y.reshape(-1, b.shape[1])
        bias = [c.expand(*c.shape[:-1], b.shape[1]) for c in bias]
        width = max(1, _BLOCK // max(rows.shape))
        for start in range(0, b.shape[1], width):
            *rest, output = (as_array(x[..., start : start + width].contiguous()) for x in (b, *bias, y))
            yield "gemm", (rows, *rest), output
