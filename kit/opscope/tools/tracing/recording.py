"""The pass that is traced: it decides which calls are ops, and records and judges them."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ...runner.result import Result
from ...tensors import shape_text
from .drift import Places, drift_between, float64_sketches, sketch_of
from .forward_pass import ForwardPass, autocasting, autocasts, random_state, version_of
from .ranges import Masks, peak_of, spoilt_cells
from .recorded_op import RecordedOp, Verdict
from .torch_call import TorchCall, storage_of, tensors_in

UNJUDGED = "unjudged"
_CASTS = ("to", "type", "type_as", "half", "bfloat16", "float", "double")
# These take only a shape and a dtype from their input.
_EMPTY = ("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided")
_FILLED = ("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "zero_", "fill_")
_MOST_KEPT = 3


@dataclass(eq=False)
class TracedOp:
    """A row of the table, and what it takes to find the op again. `exact_place` is its counterpart in float64."""

    row: dict[str, Any]
    place: Hashable
    exact_place: Hashable
    holds_mask: bool
    sketch: Tensor = field(repr=False)
    is_random: bool
    is_spoilt: bool = False
    notes: tuple[str, ...] = ()
    kept: RecordedOp | None = None

    @property
    def is_fault(self) -> bool:
        return self.is_spoilt or self.row["verdict"] == "wrong"


def _copy(x: Tensor) -> Tensor:
    """With its strides, since a kernel's bug may lie in them."""
    if x.is_contiguous() or x.layout is not torch.strided:
        return x.clone()
    span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.as_strided((span,), (1,)).clone().as_strided(x.shape, x.stride())


def _is_plain_float(x: Tensor) -> bool:
    return x.is_floating_point() and x.layout is torch.strided and not x.is_nested and not x.is_meta


class _Recorder:
    """Shows `on_op` each call that computes floats, with its place and whether it drew random numbers."""

    def __init__(self, on_op: Callable[[RecordedOp, Hashable, bool], None]) -> None:
        self._on_op, self._places, self._masks = on_op, Places(), Masks()

    def __call__(self, call: TorchCall) -> Any:
        place, state, casts = self._places.of(call), random_state(), autocasts()
        targets = {id(x): version_of(x) for x in call.targets}
        before = call.with_inputs(lambda x: _copy(x) if id(x) in targets else x) if targets else call
        returned = call.run()
        if call.name in _EMPTY:
            returned.zero_()  # What it held would pass for values.
        written = {i: x for i, x in enumerate(call.inputs) if id(x) in targets and version_of(x) != targets[id(x)]}
        given = {id(storage_of(x)) for x in call.inputs}
        fresh = {path: y for path, y in tensors_in(returned) if id(storage_of(y)) not in given or call.is_custom}
        fresh = {path: y for path, y in fresh.items() if not any(y is x for x in written.values())}
        outputs: dict[str | int, Tensor] = {
            key: y for part in (fresh, written) for key, y in part.items() if _is_plain_float(y)
        }
        if not outputs or call.name == "get":
            return returned
        is_random = not all(map(torch.equal, state, random_state()))
        holds_mask = self._masks.follow(call, before.inputs, list(outputs.values()), is_random)
        if call.inputs and call.name not in _EMPTY + _FILLED:
            with autocasting({}):
                self._on_op(RecordedOp(before, outputs, casts, holds_mask), place, is_random)
        return returned


def _as_autocast_made_it(op: RecordedOp) -> RecordedOp:
    """Autocast converts the inputs of PyTorch's own ops, and the kernel sees only the converted ones."""
    if not op.autocasts or op.call.is_custom:
        return op
    floats = [x for x in op.call.inputs if x.is_floating_point()]
    is_converted = op.call.name not in _CASTS and not op.call.targets and floats
    if is_converted and op.first.element_size() != max(x.element_size() for x in floats):
        op = replace(op, call=op.call.with_inputs(lambda x: x.to(op.first.dtype) if x.is_floating_point() else x))
    return replace(op, autocasts={})


def _verdict(op: RecordedOp, is_random: bool) -> Verdict:
    why = (
        "It draws random numbers."
        if is_random
        else "It runs in float64 already."
        if op.first.dtype == torch.float64
        else ""
    )
    try:
        if not why:
            return op.verdict()
    except Exception as problem:  # A custom op may refuse float64 by raising anything.
        why = (
            f"It does not run in float64 as it does in its own dtype: {str(problem).strip() or type(problem).__name__}"
        )
    return Verdict(UNJUDGED, math.nan, peak_of(op.first, op.holds_mask), "", why.split("\n")[0])


def _dtype_name(x: Tensor) -> str:
    return str(x.dtype).removeprefix("torch.")


def _spoiling(op: RecordedOp, peak: float) -> tuple[str, str] | None:
    """The cause and the reason, where the op makes NaN or an infinity of finite inputs."""
    for y in op.outputs.values():
        if (cells := spoilt_cells(op.call, op.call.inputs, y, op.holds_mask)) is None:
            continue
        what = "NaN" if y[cells].float().isnan().all() else "infinite"
        count, largest = (
            f"{int(cells.sum()):,} of {y.numel():,} cells {'is' if cells.sum() == 1 else 'are'} {what}",
            torch.finfo(y.dtype).max,
        )
        if peak > largest:
            return (
                "overflow",
                f"{count}: the exact result reaches {peak:,.6g}, and {_dtype_name(y)} ends at {largest:,.6g}.",
            )
        return "special_values", f"{count}, and no input is."
    return None


class Recording:
    """The ops of one forward pass, in order."""

    def __init__(self, forward: ForwardPass) -> None:
        self._forward, self.ops, self.notes = forward, list[TracedOp](), list[str]()
        self._narrow: dict[Hashable, list[Any]] = {}
        self._made_at = torch.utils.weak.WeakTensorKeyDictionary()
        forward.run("Judging each op", _Recorder(self._add))
        self._add_drift()

    def _add(self, recorded: RecordedOp, place: Hashable, is_random: bool) -> None:
        op, call, y = _as_autocast_made_it(recorded), recorded.call, recorded.first
        verdict = _verdict(op, is_random)
        row: dict[str, Any] = {
            "module": call.module,
            "op": call.name,
            "dtype": _dtype_name(y),
            "shape": shape_text(y.shape),
        }
        row |= {"verdict": verdict.verdict, "max_ulp": verdict.max_ulp, "cause": verdict.cause}
        row |= {"peak": verdict.peak / torch.finfo(y.dtype).max, "drift": math.nan, "reason": verdict.reason}
        # In float64 a cast may be left out, so it stands for the op that made its input.
        exact_place = self._made_at.get(call.inputs[0]) if call.name in _CASTS else place
        self._made_at[y] = exact_place
        self.ops.append(
            traced := TracedOp(row, place, exact_place, op.holds_mask, sketch_of(y, op.holds_mask), is_random)
        )
        if spoiling := _spoiling(recorded, verdict.peak):
            traced.is_spoilt, traced.notes = True, (spoiling[1],)
            row |= {} if verdict.verdict == "wrong" else {"cause": spoiling[0], "reason": spoiling[1]}
        if verdict.verdict == UNJUDGED and not is_random and y.dtype != torch.float64:
            self._narrow[place] = [x.dtype for x in call.inputs]
        if traced.is_fault and sum(one.kept is not None for one in self.ops) < _MOST_KEPT:
            traced.kept = _detached(op)

    def _add_drift(self) -> None:
        try:
            exact = float64_sketches(self._forward, {op.exact_place: op.holds_mask for op in self.ops}, self._narrow)
        except Exception as problem:  # The model may raise anything.
            self.notes.append(f"There is no drift, because the model does not run in float64: {problem}".split("\n")[0])
            return
        for op in self.ops:
            op.row["drift"] = drift_between(op.sketch, exact[op.exact_place]) if op.exact_place in exact else math.nan

    def result_of(self, traced: TracedOp) -> Result | None:
        """None if running again does not give the op's values."""
        op, row = traced.kept or self._run_up_to(traced), traced.row
        with torch.no_grad(), autocasting({}):
            return op.result(row["module"], traced.notes) if op else None

    def _run_up_to(self, traced: TracedOp) -> RecordedOp | None:
        def stop_there(op: RecordedOp, place: Hashable, _: bool) -> None:
            if place == traced.place:
                raise _Reached(_detached(_as_autocast_made_it(op)))

        try:
            self._forward.run("Running the model again", _Recorder(stop_there))
        except _Reached as reached:
            # Atomic additions come in any order, so the values may differ by a few roundings.
            (op,) = reached.args
            drift = drift_between(sketch_of(op.first, traced.holds_mask), traced.sketch)
            return None if drift > 8 * torch.finfo(op.first.dtype).eps else op
        return None


class _Reached(BaseException):
    """No `except Exception` in a model may swallow it."""


def _detached(op: RecordedOp) -> RecordedOp:
    """Later ops may write to its tensors."""
    return replace(op, call=op.call.with_inputs(_copy), outputs={key: y.clone() for key, y in op.outputs.items()})
