"""`opscope.wgsl`: a user's shader as a route."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ...devices import MAX_WORKGROUPS, Binding, Buffer, Device, Harness, Ownership, Pass, Plan
from ...errors import OpscopeError, UnsupportedError, counted
from ...tensors import Array
from ..op import Call, Route
from ..shader import features_of
from ..user_functions.kernel import called, precondition, signature_of
from .binder import Binder, PassVariables
from .preprocess import preprocess, read_source
from .reflect import Module
from .zeroing import with_zeroed_memory

PerCase = Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None
Source = str | os.PathLike[str] | Callable[..., str | os.PathLike[str]]


@dataclass(frozen=True)
class Dispatch:
    """One pass as its author gave it. All but `entry` may be functions of the inputs. `varied` wins over `defines`."""

    source: Any
    entry: str | None
    workgroups: Any
    bind: Any
    defines: Any
    constants: Any
    varied: Mapping[str, Any] = field(default_factory=dict)

    def settled(self, call: Call, arrays: list[Array]) -> "Dispatch":
        """With each function replaced by what it returns for this call."""
        layout = {
            "output_shape": call.outputs[0].shape,
            "input_strides": [tensor.view.strides for tensor in call.inputs],
            "input_offsets": [tensor.view.offset for tensor in call.inputs],
        }
        values: dict[str, Any] = {}
        for option in ("defines", "source", "workgroups", "bind", "constants"):
            value, extras = getattr(self, option), {**values.get("defines", {}), **self.varied, **layout}
            value = called(value, arrays, call.attrs, extras, f"{option}=") if callable(value) else value
            if option == "source":
                value = _source(value) if callable(self.source) else value
            elif option != "workgroups" and not isinstance(value := {} if value is None else value, Mapping):
                raise OpscopeError(f"{option} must map names to values; got {value!r:.60}.", field="route")
            values[option] = value
        values["defines"] = {**values["defines"], **self.varied}
        return replace(self, **values)


@dataclass(frozen=True)
class ShaderSpec:
    name: str
    dispatches: tuple[Dispatch, ...]
    initial: float | None
    inplace: bool
    strided: bool
    timeout: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shader(Route):
    """A route made by `opscope.wgsl`."""

    recipe: ShaderSpec

    def then(
        self,
        source: Source | None = None,
        *,
        entry: str | None = None,
        workgroups: Any = None,
        bind: PerCase = None,
        defines: PerCase = None,
        constants: PerCase = None,
    ) -> "Shader":
        """This shader with one more pass, by default from the same source and with the same `defines`.

        A variable keeps the buffer that it had in an earlier pass. `bind={"src": "dst"}` gives it another's.
        """
        last = self.recipe.dispatches[-1]
        if source is None:
            constants = last.constants if constants is None else constants
        defines = last.defines if defines is None else defines
        step = Dispatch(last.source if source is None else _source(source), entry, workgroups, bind, defines, constants)
        return self.following(replace(self.recipe, dispatches=(*self.recipe.dispatches, step)))

    def with_defines(self, defines: Mapping[str, Any]) -> "Shader":
        """This shader with these `defines` in every pass, whatever it was given."""
        steps = tuple(replace(step, varied={**step.varied, **defines}) for step in self.recipe.dispatches)
        return self.following(replace(self.recipe, dispatches=steps))

    def following(self, recipe: ShaderSpec) -> "Shader":
        return replace(self, name=recipe.name, recipe=recipe, build=partial(_plan, recipe))

    def __repr__(self) -> str:
        count = len(self.recipe.dispatches)
        return f"<Shader {self.name}: {counted(count, 'pass')}>"


def wgsl(
    source: Source,
    *,
    workgroups: Any = None,
    bind: PerCase = None,
    entry: str | None = None,
    defines: PerCase = None,
    constants: PerCase = None,
    initial: float | None = None,
    inplace: bool = False,
    strided: bool = False,
    requires: Callable[..., Any] | None = None,
    timeout: float = 10,
    name: str | None = None,
) -> Shader:
    """Your WGSL shader, as text or a Path, as a route for `run`, `check`, `hunt` and the Explorer.

    Storage variables take the inputs and then the outputs, in the order of their bindings. `bind` gives any
    variable, by name, a number, an array, a dict for a struct, or "input", "input1", "output" and so on.
    `workgroups` defaults to a thread for each output. `defines` are for the preprocessor, and `constants` for
    `override`. Each of those four, and the source, may be a function of the inputs. It also gets those that it names
    of the op's attributes, the defines, `output_shape`, `input_strides` and `input_offsets`. A scratch buffer is an
    array in `bind`.

    `initial` is what an output starts as, for a shader that accumulates into it. With `inplace`, the first
    input is also the output. With `strided`, inputs are bound as they lie in memory. `requires` is a function
    of the inputs that is false for those the shader is not meant for. A run is stopped after `timeout` seconds.
    """
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not 0 < timeout < math.inf:
        raise OpscopeError(f"timeout is a number of seconds above 0; got {timeout!r}.")
    if not isinstance(initial, Real | None):
        raise OpscopeError(f"initial is the number that each output starts as; got {initial!r:.60}.")
    source = _source(source)
    name = str(name or (source.stem if isinstance(source, Path) else entry or "shader"))
    step = Dispatch(source, entry, workgroups, bind, defines, constants)
    recipe = ShaderSpec(name, (step,), initial, bool(inplace), bool(strided), float(timeout))
    build = partial(_plan, recipe)
    return Shader(name, "wgpu", "your own shader", build, precondition(requires), own=True, recipe=recipe)


def _source(source: Any) -> Any:
    if callable(source):
        return source
    if isinstance(source, str) and not (source.endswith(".wgsl") and not set(source) & set("\n{;")):
        return source
    if not isinstance(source, str | os.PathLike):
        raise OpscopeError(f"A shader's source is text or a Path, or a function for one; got {type(source).__name__}.")
    read_source(Path(source))
    return Path(source).absolute()


def varied(routes: Sequence[Any], defines: Mapping[str, Any], call: Call) -> list[Any]:
    """The shaders among the routes get these defines. One that none of them knows would vary nothing."""
    known: set[str] = set()
    routes = [route.with_defines(defines) if isinstance(route, Shader) else route for route in routes]
    for recipe in (route.recipe for route in routes if isinstance(route, Shader)):
        for step in recipe.dispatches:
            settled = step.settled(call, arguments_of(recipe, call))
            lines = preprocess(settled.source, recipe.name, settled.defines).origins
            known.update(re.findall(r"\w+", " ".join(line.text for line in lines)))
            known.update(*(signature_of(option).parameters for option in vars(step).values() if callable(option)))
    for name in defines.keys() - known:
        raise OpscopeError(f"No shader of yours in route= has the name {name!r} to define.", field="route")
    return list(routes)


def arguments_of(recipe: ShaderSpec, call: Call) -> list[Array]:
    """The inputs as a shader's functions see them: read-only, and in the layout that is bound."""
    arrays = [(x.array if recipe.strided else np.asarray(x.array, order="C")).view() for x in call.inputs]
    for array in arrays:
        array.flags.writeable = False
    return arrays


def _plan(recipe: ShaderSpec, call: Call, device: Device) -> Plan:
    if call.inplace and not recipe.inplace:
        raise UnsupportedError("needs a separate output, unless opscope.wgsl is given inplace=True")
    if recipe.inplace and call.specs[0] != call.outputs[0]:
        raise UnsupportedError("needs an output with the shape and dtype of its first input, since it works in place")
    arrays = arguments_of(recipe, call)
    dispatches = [dispatch.settled(call, arrays) for dispatch in recipe.dispatches]
    sources = [preprocess(dispatch.source, recipe.name, dispatch.defines) for dispatch in dispatches]
    passes = [
        Pass(recipe.name, source.code, (), {}, (1, 1, 1), features_of(source.code), origins=source.origins)
        for source in sources
    ]
    try:
        modules = [Module(source, dispatch.constants) for source, dispatch in zip(sources, dispatches, strict=True)]
        return _bound(recipe, call, arrays, list(zip(passes, dispatches, modules, strict=True)))
    except UnsupportedError:
        raise
    except OpscopeError:
        # A slip in the syntax confuses the reading of declarations, and the compiler says it better.
        for step in passes:
            device.check_source(step)
        raise


def _bound(recipe: ShaderSpec, call: Call, arrays: list[Array], given: list[tuple[Pass, Dispatch, Module]]) -> Plan:
    entries = [module.entry(dispatch.entry) for _, dispatch, module in given]
    steps = [
        PassVariables(module.variables, module.reached(entry), module.measured(entry), dispatch.bind)
        for entry, (_, dispatch, module) in zip(entries, given, strict=True)
    ]
    binder = Binder(call, arrays, steps, recipe.inplace, recipe.strided)
    buffers = [
        Buffer("output" if place in binder.writable else "input", place, staging.size)
        for place, staging in enumerate(binder.stagings)
    ]
    passes: list[Pass] = []
    for entry, places, (step, dispatch, module) in zip(entries, binder.places, given, strict=True):
        used = [variable for variable in module.variables if variable.name in places]
        threads, constants, source = module.threads(entry), module.constants(entry), with_zeroed_memory(module, entry)
        workgroups = _workgroups(dispatch.workgroups, threads, call.outputs[0].size)
        # A guess from the call alone: the threads share all of it evenly. A later pass may do far less.
        work = 0 if passes else _terms_in_all(call)
        passes.append(
            replace(
                step,
                label=recipe.name if len(given) == 1 else f"{recipe.name}: {entry}",
                bindings=tuple(Binding(buffers[places[v.name]], v.writable, v.slot, v.uniform) for v in used),
                workgroups=workgroups,
                entry=entry,
                constants=constants,
                source=source.code,
                origins=source.origins,
                threads=threads,
                steps=work // max(1, math.prod(workgroups) * math.prod(threads or (1,))),
                work=work,
            )
        )
    stagings = tuple(replace(staging, initial=recipe.initial) for staging in binder.stagings)
    guessed = [step for step, (_, dispatch, _) in zip(passes, given, strict=True) if dispatch.workgroups is None]
    harness = Harness(recipe.timeout, stagings, recipe.strided, tuple(binder.notes), _guess_of(guessed))
    return Plan(tuple(passes), ownership=_ownership(passes[-1], call.outputs[0].shape), harness=harness)


def _terms_in_all(call: Call) -> int:
    each = 1 if call.op.terms.shares_sums or call.op.family in ("scan", "attention") else call.term_count
    return max(call.outputs[0].size * each, *(x.size for x in call.specs))


def _guess_of(passes: list[Pass]) -> str:
    counts = " and ".join(f"{step.workgroups[0]:,}" for step in passes)
    return counts and f"opscope guessed the dispatch, workgroups={counts}, which is a thread for each output."


def _workgroups(given: Any, threads: tuple[int, int, int] | None, outputs: int) -> tuple[int, int, int]:
    if given is None and threads and threads[1:] == (1, 1):
        given = -(-outputs // threads[0])
    elif given is None:
        raise OpscopeError(
            "Only a one-dimensional workgroup has a default dispatch. Pass workgroups=: counts, or a function.",
            field="route",
        )
    counts = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if not 1 <= len(counts) <= 3 or not all(isinstance(n, Real) and float(n) >= 0 and n % 1 == 0 for n in counts):
        raise OpscopeError(f"workgroups takes one to three whole numbers; got {given!r:.60}.", field="route")
    if max(counts) > MAX_WORKGROUPS:
        raise OpscopeError(
            f"The dispatch has {int(max(counts)):,} workgroups in one dimension, and WebGPU allows "
            f"{MAX_WORKGROUPS:,}. Fold them into two dimensions, or state the limit with requires=.",
            field="route",
        )
    x, y, z, *_ = *map(int, counts), 1, 1
    return x, y, z


def _ownership(step: Pass, shape: tuple[int, ...]) -> Ownership | None:
    """A guess from the geometry alone: the usual way of sharing out the outputs that needs just these workgroups."""
    size, count = math.prod(shape), math.prod(step.workgroups)
    if not step.threads or not size:
        return None
    across, down, _ = step.threads
    rows, columns = size // shape[-1] if shape else 1, shape[-1] if shape else 1
    guesses = [((rows, columns), (1, columns)), ((size,), (1,)), ((size,), (across,)), ((size,), (4 * across,))]
    if down > 1:
        guesses = [((rows, columns), (down, across)), ((rows, columns), (across, down))]
    fits = (Ownership(*g) for g in guesses if math.prod(-(-n // tile) for n, tile in zip(*g, strict=True)) == count)
    return next(fits, None)
