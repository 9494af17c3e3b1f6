"""Runs a route on a call, under the traps that apply to it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import progress
from ..devices import PYTHON, Device, HostProgram, Plan, Program, Tensor, find_device
from ..devices.device import poisoned
from ..devices.traps import changed_cells, changed_input, execute_staged
from ..finding import Finding, trap
from ..tensors import Array, View, convert, format_of
from .choice import choose_route
from .op import Call, Route
from .user_functions.kernel import Function, poison_free_memory, takes_output
from .user_functions.returned import dtype_traps, with_returned_formats

_REPEATS = 2
# A Python kernel that takes longer than this runs only once.
_REPEAT_SECONDS = 10.0


@dataclass(frozen=True, eq=False)
class Run:
    """What one route made of a call on one device. `with_repeats` fills in the last three fields."""

    call: Call
    device: Device
    route: Route
    program: Program
    outputs: tuple[Array, ...]
    traps: tuple[Finding, ...] = ()
    seconds: float = 0.0
    scratch: Mapping[str, Array] = field(default_factory=dict)
    # Why it ran on this device, and what the race check could not cover.
    notes: tuple[str, ...] = ()
    # Further runs of a user's kernel that gave other bits, or set off a trap that this one did not.
    variants: tuple["Run", ...] | None = None
    # A run into an output of zeros, where that changes it. Poison is lost in a maximum, and a bool has none.
    zeroed: "Run | None" = None

    @property
    def plan(self) -> Plan | None:
        return self.program if isinstance(self.program, Plan) else None

    @property
    def is_repeated(self) -> bool:
        return self.route.own and (self.plan is not None or self.seconds < _REPEAT_SECONDS)

    @property
    def is_staged(self) -> bool:
        return bool(self.plan and self.plan.harness and self.plan.harness.stagings)

    @property
    def is_foreign(self) -> bool:
        """Whether the kernel is not opscope's: a user's, here or in a runner outside Python, or PyTorch's."""
        return self.route.own or self.route.backend in ("python", "torch")

    @property
    def may_be_faulty(self) -> bool:
        """Whether the kernel is foreign, or wrong on purpose."""
        return self.is_foreign or bool(self.route.pitfall)


def run_route(call: Call, device: Any, route: Any = "auto") -> Run:
    """`route` is "auto", a name, a Route or a Python function."""
    run = _execute(call, *choose_route(call, device, route))
    if device is None and run.device is not PYTHON and run.device is not (best := find_device()):
        return replace(
            run, notes=(f"No device was named, and {best.name} cannot run this case, so {run.device.name} did.",)
        )
    return run


def run_again(run: Run, *, zeroed: bool = False) -> Run:
    """If `zeroed`, the outputs start as zeros, in the place of poison."""
    program = run.program
    if zeroed and run.route.backend == "python":
        program = run.route.program(replace(run.call, starts_zeroed=True), run.device)
    return _execute(run.call, run.device, run.route, program, zeroed)


def run_on(run: Run, arrays: Sequence[Array]) -> Run:
    """The same program on other values, in the inputs' own dtypes and layouts."""
    inputs = tuple(Tensor(x.storage.copy(), x.view) for x in run.call.inputs)
    for tensor, values in zip(inputs, arrays, strict=True):
        tensor.array[...] = convert(values, tensor.format)
    return _execute(replace(run.call, inputs=inputs), run.device, run.route, run.program)


def with_repeats(run: Run) -> Run:
    """A user's kernel runs a few more times, since its output may depend on more than its inputs."""
    if not run.route.own or run.variants is not None:
        return run

    own_traps = len(run.traps)

    def differs(other: Run) -> bool:
        return any(changed_cells(*pair).any() for pair in zip(other.outputs, run.outputs, strict=False))

    def repeat() -> Run:
        if isinstance(run.route, Function):
            poison_free_memory(run.route.kernel, run.outputs, run.call.case.library)
        return run_again(run)

    if run.plan and run.plan.harness:
        run = _with_accesses_checked(run, run.plan)
    repeats = (repeat() for _ in range(_REPEATS if run.is_repeated else 0))
    if variants := tuple(other for other in repeats if len(other.traps) > own_traps or differs(other)):
        return replace(run, variants=variants)  # A difference would then say nothing about the start.
    takes_out = isinstance(run.route, Function) and takes_output(run.route.kernel)
    if not (run.is_staged or takes_out) or not differs(zeroed := run_again(run, zeroed=True)):
        return replace(run, variants=())
    # A race that is seldom lost can make that difference too, but hardly twice.
    is_due_to_start = differs(run_again(run, zeroed=True))
    return replace(run, variants=(), zeroed=zeroed) if is_due_to_start else replace(run, variants=(zeroed,))


def _with_accesses_checked(run: Run, plan: Plan) -> Run:
    from .user_shaders.races import check_accesses

    def execute(recording: Plan, logs: Sequence[Tensor]) -> Sequence[Array]:
        return _execute(run.call, run.device, run.route, recording, logs=logs).outputs

    found, notes = check_accesses(plan, len(run.call.outputs), execute)
    return replace(run, traps=(*found, *run.traps), notes=(*run.notes, *notes))


def _execute(
    call: Call, device: Device, route: Route, program: Program, zeroed: bool = False, logs: Sequence[Tensor] = ()
) -> Run:
    began, scratch = time.perf_counter(), dict[str, Array]()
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
        call = with_returned_formats(call, [format_of(y) for y in returned])
    elif isinstance(program, Plan) and program.harness and program.harness.stagings:
        stored = {one.output: format_of(one.stored) for one in program.harness.stagings if one.output is not None}
        own = [stored[i] if stored[i].is_float else call.outputs[i].format for i in sorted(stored)]
        call = with_returned_formats(call, own)
    outputs = [Tensor(poisoned(y.size, y.format), View.contiguous(y.shape)) for y in call.outputs]
    outputs[: call.inplace] = inputs[: call.inplace]
    if route.backend == "python":
        count = PYTHON.execute(HostProgram(lambda *_: returned), inputs, outputs)
        traps = [*dtype_traps(call, returned), *_changed_inputs(call, inputs)]
    elif isinstance(program, Plan) and program.harness:
        count, traps, scratch = execute_staged(device, program, inputs, outputs, zeroed, logs)
    else:
        # A function for an adapter is an expression's, and sends each of its steps there itself.
        runs_it = PYTHON if device.backend == "wgpu" and not isinstance(program, Plan) else device
        count, traps = runs_it.execute(program, inputs, outputs), []
    if call.inplace:
        traps += _between(call.inputs[0], outputs[0])
    arrays = tuple(np.asarray(y.array, order="C") for y in outputs[:count])
    return Run(call, device, route, program, arrays, tuple(traps), time.perf_counter() - began, scratch)


def _between(before: Tensor, after: Tensor) -> list[Finding]:
    changed = changed_cells(before.storage, after.storage)
    after.view.over(changed)[...] = False
    story = f"the route changed {changed.sum():,} elements that lie between those of the output's view"
    return [trap("out_of_bounds_write", story, "Write through the output's strides.")] if changed.any() else []


def _changed_inputs(call: Call, after: Sequence[Tensor]) -> list[Finding]:
    named = list(zip(call.op.tensor_names(len(after)), call.inputs, after, strict=True))
    return [trap for name, old, new in named[call.inplace :] for trap in changed_input(name, old.storage, new.storage)]
