"""One route run on one trial, under the traps that apply to it."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .. import progress
from ..devices import PYTHON, Device, Tensor
from ..devices.unlocked import cached_property
from ..formats import Array, convert
from ..judging import Noise
from ..ops import Route
from ..ops.custom import Function, takes_output
from ..ops.traps import Trap, changed_cells, changed_input, poisoned
from ..plans import HostProgram, Plan, Program, View
from ..shaders.staged import Start, execute_staged
from .returned import dtype_traps, outputs_for

if TYPE_CHECKING:
    from .trial import Trial

_REPEATS = 2
# A Python kernel that takes longer than this runs only once.
_REPEAT_SECONDS = 10.0


@dataclass(frozen=True, eq=False)
class Execution:
    """What one route made of a trial on one device."""

    trial: "Trial"
    device: Device
    route: Route
    program: Program
    outputs: tuple[Array, ...]
    traps: tuple[Trap, ...] = ()
    seconds: float = 0.0

    @classmethod
    def of(
        cls, trial: "Trial", device: Device, route: Route, program: Program, start: Start = "poisoned"
    ) -> "Execution":
        call, began = trial.call, time.perf_counter()
        inputs = list(call.inputs)
        if route.backend == "python":
            inputs = [Tensor(x.storage.copy(), x.view) for x in inputs]
        if call.inplace:
            inputs[0] = Tensor(inputs[0].storage.copy(), inputs[0].view)
        if route.backend == "python":
            assert isinstance(program, HostProgram)
            progress.report("Running")
            with np.errstate(all="ignore"):
                returned = program.function(*(x.array for x in inputs))
            trial = trial.with_outputs(outputs_for(trial, returned))
        outputs = [Tensor(poisoned(y.size, y.format), View.contiguous(y.shape)) for y in trial.call.outputs]
        outputs[: call.inplace] = inputs[: call.inplace]
        if route.backend == "python":
            count = PYTHON.execute(HostProgram(lambda *_: returned), inputs, outputs)
            traps = [*dtype_traps(trial, returned), *_changed_inputs(trial, inputs)]
        elif isinstance(program, Plan) and program.harness:
            count, traps = execute_staged(device, program, inputs, outputs, start)
        else:
            # A function for an adapter is an expression's, and sends each of its steps there itself.
            runs_it = PYTHON if device.backend == "wgpu" and not isinstance(program, Plan) else device
            count, traps = runs_it.execute(program, inputs, outputs), []
        if call.inplace:
            traps += _between(call.inputs[0], outputs[0])
        arrays = tuple(np.asarray(y.array, order="C") for y in outputs[:count])
        return cls(trial, device, route, program, arrays, tuple(traps), time.perf_counter() - began)

    @property
    def plan(self) -> Plan | None:
        return self.program if isinstance(self.program, Plan) else None

    @property
    def is_repeated(self) -> bool:
        return self.route.own and (self.plan is not None or self.seconds < _REPEAT_SECONDS)

    @cached_property
    def variants(self) -> list["Execution"]:
        """Further runs of a user's kernel that gave other bits, or set off a trap that this one did not."""
        runs = (self.again() for _ in range(_REPEATS * self.is_repeated))
        return [
            run
            for run in runs
            if len(run.traps) > len(self.traps)
            or any(changed_cells(*pair).any() for pair in zip(run.outputs, self.outputs, strict=False))
        ]

    @property
    def is_staged(self) -> bool:
        return bool(self.plan and self.plan.harness and self.plan.harness.stagings)

    @cached_property
    def fenced(self) -> "Execution | None":
        """A run of a user's shader with other values past its inputs' ends, where that changes the output."""
        return self._if_different("fenced") if self.is_staged else None

    @cached_property
    def zeroed(self) -> "Execution | None":
        """A run into an output of zeros, where that changes it. Poison is lost in a maximum, and a bool has none."""
        takes_out = isinstance(self.route, Function) and takes_output(self.route.kernel)
        return self._if_different("zeroed") if self.is_staged or takes_out else None

    def _if_different(self, start: Start) -> "Execution | None":
        if self.variants:  # Then a difference says nothing about the start.
            return None
        run = self.again(start)
        return run if any(changed_cells(*pair).any() for pair in zip(run.outputs, self.outputs, strict=True)) else None

    def again(self, start: Start = "poisoned") -> "Execution":
        program = self.program
        if start == "zeroed" and self.route.backend == "python":
            program = self.route.program(replace(self.trial.call, starts_zeroed=True), self.device)
        return self.of(self.trial, self.device, self.route, program, start)

    def on(self, arrays: Sequence[Array]) -> "Execution":
        """The same program on other values, in the inputs' own dtypes and layouts."""
        inputs = tuple(Tensor(x.storage.copy(), x.view) for x in self.trial.call.inputs)
        for tensor, values in zip(inputs, arrays, strict=True):
            tensor.array[...] = convert(values, tensor.format)
        trial = copy.copy(self.trial)
        trial.call = replace(trial.call, inputs=inputs)
        return self.of(trial, self.device, self.route, self.program)

    @property
    def may_be_faulty(self) -> bool:
        """Whether the kernel is a user's, or wrong on purpose."""
        return self.route.own or bool(self.route.pitfall)

    @cached_property
    def _noises(self) -> dict[int, Noise]:
        return {}

    def noise(self, index: int) -> Noise:
        truth = self.trial.reference
        depth: float | None = self.program.depth
        if self.route.own:
            # Small whole numbers have no addition that rounds, whatever order a user's kernel takes.
            depth = 0 if truth.sums_exactly else None
        elif depth is None and not truth.op.stepwise:
            depth = math.inf
        return self._noises.setdefault(index, Noise(truth, index, depth))

    def instead(self, variant: "Execution") -> "Execution":
        """That run, with this one among its variants."""
        swapped = replace(variant)
        vars(swapped)["variants"] = [self, *(other for other in self.variants if other is not variant)]
        return swapped


def _between(before: Tensor, after: Tensor) -> list[Trap]:
    changed = changed_cells(before.storage, after.storage)
    after.view.over(changed)[...] = False
    story = f"the route changed {changed.sum():,} elements that lie between those of the output's view"
    return [Trap("out_of_bounds_write", story, "Write through the output's strides.")] * bool(changed.any())


def _changed_inputs(trial: "Trial", after: Sequence[Tensor]) -> list[Trap]:
    named = list(zip(trial.op.tensor_names(len(after)), trial.call.inputs, after, strict=True))
    return [
        trap for name, old, new in named[trial.call.inplace :] for trap in changed_input(name, old.storage, new.storage)
    ]
