"""The routes that every elementwise op gets."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...devices import Binding, Buffer, Device, Ownership, Pass, Plan, grid
from ...errors import UnsupportedError
from ...tensors import FLOAT16, FLOAT64, Array, Format, View, convert, fuse, widen
from ..counts import Counts, accesses, counted, divisions_in, stride_of
from ..op import Call, Need, Operand, Route, operands
from ..orders import Flush
from ..route import (
    CONTIGUOUS,
    FLOAT_INPUT,
    FLUSH,
    MANY,
    SUM_GAPS,
    host_route,
    with_sizes,
    working,
)
from ..shader import RUN, dispatch, features_of, groups, pieces, rendered, words_of
from .record import Elementwise, Formula

# Sixteen copies of a formula with many branches can take SwiftShader minutes to compile, and arithmetic then
# outweighs the loads anyway. These compile quickly on all three software drivers.
_UNROLLED = ("add", "sub", "mul", "div", "neg", "abs", "relu", "exp", "tanh", "sigmoid")
# These have a formula in wgsl/quick.wgsl.
_QUICK = ("div", "exp", "tanh", "sigmoid", "gelu")
_LONG_RUNS_FROM = 1 << 20

_SAME_SHAPE = Need("inputs of one shape", lambda call, _: all(x.shape == call.outputs[0].shape for x in call.specs))
_BROADCASTS = Need("an input to broadcast", lambda call, device: not _SAME_SHAPE.holds(call, device))
_QUADS = Need(
    "aligned elements of at most 32 bits",
    lambda call, _: all(x.view.offset == 0 and x.format.bits <= 32 for x in call.inputs),
)
_NARROW = Need("a dtype of at most 32 bits", lambda call, _: all(x.format.bits <= 32 for x in call.inputs))
_EXACT_DIVISION = Need("a driver whose division rounds correctly", lambda _, device: device.rounds_division)
_FUSED = Need("a driver whose fma rounds only once", lambda _, device: device.fuses_multiply_add)
_MANY = Need(f"at least {MANY:,} elements", lambda call, _: call.outputs[0].size >= MANY)


def _on_host(formula: Formula, widened: bool, call: Call, flush_subnormals: Flush, *inputs: Array) -> Array:
    operands = [np.atleast_1d(x if x.dtype == bool else working(x)) for x in inputs]
    if call.op.is_exact:
        return np.reshape(formula(*operands, **call.attrs), call.outputs[0].shape)
    result = formula(*(widen(flush_subnormals(x)) if widened else flush_subnormals(x) for x in operands), **call.attrs)
    return flush_subnormals(convert(result, call.outputs[0].format.working)).reshape(call.outputs[0].shape)


def fusion(views: Mapping[str, View]) -> str:
    """What is left of the axes once those that are contiguous in every view have been merged."""
    before, after = next(iter(views.values())).shape, fuse(*views.values())
    if len(after[0].shape) == len(before):
        return f"no axes of {list(before)} fuse" if len(before) > 1 else "there is one axis to walk"
    return f"the axes {list(before)} fuse into {list(after[0].shape)}"


def _tensors(call: Call) -> dict[str, Operand]:
    inputs, (output,) = operands(call)
    names = [f"x{i}" for i in range(len(inputs))] if call.op.inputs[-1].endswith("*") else call.names
    spread = {name: x.seen_as(x.view.broadcast(output.view.shape)) for name, x in zip(names, inputs, strict=True)}
    return spread | {"out": output}


def _check_types(record: Elementwise, call: Call, computed: Format) -> None:
    if computed is FLOAT64 and not record.float64:
        raise UnsupportedError("has no float64 form in WGSL")
    if record.own_dtype != record.inputs[-1]:
        return
    own = call.inputs[-1]
    if computed.is_float and not own.format.is_float:
        exact = np.abs(widen(own.array).astype(float)).max(initial=0) <= 2**24
    else:
        exact = own.format.is_float == computed.is_float and own.format.bits <= computed.bits
    if not exact:
        raise UnsupportedError(
            f"needs an input {record.own_dtype} that converts to {computed} exactly, which {own.format} here does not"
        )


def _numbers(record: Elementwise, call: Call, computed: Format) -> dict[str, int]:
    """The numeric attributes as uniforms. A bound that is left out is the end of the range."""
    words: dict[str, int] = {}
    for attribute in record.attributes:
        value = call.attrs[attribute.name]
        if attribute.kind == "number":
            value = limit(value, attribute.name, computed)
        if attribute.kind in ("float", "number"):
            words |= words_of({attribute.name: value}, computed)
        elif attribute.kind in ("int", "flag"):
            words[attribute.name] = value
    return words


def limit(value: float | None, side: str, target: Format) -> Any:
    low, high = (-np.inf, np.inf) if target.is_float else (target.min, target.max)
    return (low if side == "min" else high) if value is None else min(max(value, low), high)


def _plan(
    walk: str, expression: str | Mapping[Any, str], call: Call, device: Device, threads: int = 64, quick: str = ""
) -> Plan:
    record, tensors = call.op.structure, _tensors(call)
    computed = next(x.format for name, x in tensors.items() if name != record.own_dtype).working
    _check_types(record, call, computed)
    expression = record.choose(expression, call.attrs)
    if not expression:
        raise UnsupportedError("needs a form that WGSL has a builtin for")
    passes, run = [], _run_length(walk, tensors)
    for first, piece in pieces(tensors, device.max_binding_bytes) if call.outputs[0].size else ():
        piece, uniforms, constant = _walked(walk, piece, run, device)
        step = dispatch(
            record.name,
            "elementwise/elementwise.wgsl",
            groups(uniforms["count"], threads),
            working=computed,
            tensors=piece,
            uniforms=_numbers(record, call, computed) | {"first": first} | uniforms,
            busy=uniforms["count"],
            counts=_counts(walk, run, piece, uniforms.get("width", 0), 3 if record.ulp <= 1 else 32 if quick else 80),
            walk=walk,
            run=run,
            threads=threads,
            constant=constant,
            quick=quick,
            is_one_row=walk == "runs" and piece["out"].view.size == 1,
            expression=expression,
            attributes=record.attributes,
            folds=record.inputs[-1].endswith("*"),
            averages=record.name == "mean",
        )
        passes.append(step)
    tile = threads * run
    known = len(passes) == 1 and walk != "rows" and passes[0].uniforms.get("width") in (None, call.outputs[0].size)
    return Plan(tuple(passes), len(call.inputs), Ownership((call.outputs[0].size,), (tile,)) if known else None)


def _run_length(walk: str, tensors: Mapping[str, Operand]) -> int:
    """The elements that a thread takes. Twice the usual run saves a tenth, and takes twice as long to compile."""
    if walk != "runs":
        return 1 if walk == "each" else 4
    out = fuse(*(x.view for x in tensors.values()))[-1]
    is_large = out.size >= _LONG_RUNS_FROM and out.shape[-1] >= 32 * RUN
    return 2 * RUN if is_large and tensors["out"].format.bits == 32 else RUN


def _counts(walk: str, run: int, tensors: Mapping[str, Operand], width: int, operations: int) -> Counts:
    """Of a thread that takes a `run` of elements at once, and `singles` one by one."""
    singles = 0.0
    if walk == "runs":  # While one thread ends a row, the seven or more beside it wait.
        singles = width % run * min(1, 8 / groups(width, run))
    elif walk == "rows":
        run, singles = 1, min(width, run) - 1
    counts = counted(turns=singles + 4 * (walk == "vec4"), arithmetic=operations * (run + singles))
    for name, x in tensors.items():
        kind, stride = "stores" if name == "out" else "loads", 1 if width else stride_of(x.view)
        counts += accesses(kind, run, run=run, per_word=x.per_word, beside=stride * run) + accesses(kind, singles)
        counts += counted(divisions=divisions_in(x.view), addresses=1 + singles)
    return counts + counted(divisions=width > 0 and tensors["out"].view.size > 1)


def _walked(
    walk: str, tensors: dict[str, Operand], run: int, device: Device
) -> tuple[dict[str, Operand], dict[str, int], tuple[str, ...]]:
    """The operands as that walk reads them, its uniforms, and the inputs that stay the same along a run."""
    count = tensors["out"].view.size
    if walk == "each":
        return tensors, {"count": count}, ()
    if walk == "vec4":
        return {name: replace(x, vector=True) for name, x in tensors.items()}, {"count": groups(count, run)}, ()
    rows, steps = {}, {}
    for (name, x), fused in zip(tensors.items(), fuse(*(x.view for x in tensors.values())), strict=True):
        view = fused if fused.shape else View((1,), (0,), fused.offset)
        rows[name], steps[name] = x.seen_as(view.take(range(len(view.shape) - 1))), view.strides[-1]
        if walk == "runs" and steps[name]:
            rows[name] = rows[name].in_runs(run, device)
    width = view.shape[-1]
    threads = count // width * groups(width, run)
    uniforms = {"width": width, **{f"{name}_step": step for name, step in steps.items()}, "count": threads}
    return rows, uniforms, tuple(name for name, step in steps.items() if walk == "runs" and not step)


def _has_runs(call: Call, _: Device) -> bool:
    views = fuse(*(x.view for x in _tensors(call).values()))
    steps = [view.strides[-1] for view in views] if views[0].shape and views[0].shape[-1] >= RUN else [2]
    return set(steps) <= {0, 1} and steps[-1] == 1


_IN_RUNS = _MANY, _NARROW, Need(f"rows of at least {RUN} neighbouring elements", _has_runs)
_SHORT = Need(
    "a formula that is short enough to unroll",
    lambda call, _: call.op.name in _UNROLLED or (call.op.name == "gelu" and call.attrs["approximate"] == "tanh"),
)


def _builtin_plan(call: Call, device: Device) -> Plan:
    # It walks as the fastest sound route does, so that their times differ only by the formula.
    in_runs = device.is_cpu and all(need.holds(call, device) for need in _IN_RUNS)
    return _plan("runs" if in_runs else "each", call.op.structure.builtin, call, device)


def _float16_plan(call: Call, _: Device) -> Plan:
    record, output = call.op.structure, call.outputs[0]
    if not (expression := record.choose(record.builtin, call.attrs)):
        raise UnsupportedError("needs a form that WGSL has a builtin for")
    whole = tuple(np.broadcast_to(x.array, output.shape).flatten() for x in call.inputs)
    bindings = [Binding(Buffer("input", len(whole) + i, x.nbytes), False) for i, x in enumerate(whole)]
    bindings.append(Binding(Buffer("output", 0, 2 * output.size), True))
    source = rendered("elementwise/in_float16.wgsl", inputs=record.inputs, expression=expression)
    step = Pass(record.name, source, tuple(bindings), {}, grid(groups(output.size, 64)), features_of(source))
    return Plan((step,), more_inputs=whole)


# The `builtin` routes compute float16 in float32. Diagnosis runs this one too, to recognise a user's shader.
IN_FLOAT16 = Route(
    "builtin_f16",
    "wgpu",
    "the driver's own float16 functions",
    _float16_plan,
    (
        Need("float16 tensors", lambda call, _: all(x.format is FLOAT16 for x in (*call.specs, *call.outputs))),
        Need("a separate output", lambda call, _: not call.inplace),
    ),
)


def _detail(call: Call) -> str:
    return fusion({name: x.view for name, x in _tensors(call).items()})


def routes_of(record: Elementwise) -> Iterator[Route]:
    def wgsl(name: str, summary: str, walk: str, *needs: Need, quick: str = "") -> Route:
        build = partial(_plan, walk, record.wgsl or f"safe_{record.name}({', '.join(record.inputs)})", quick=quick)
        return with_sizes(Route(name, "wgpu", summary, build, needs, gaps, detail=_detail))

    gaps = (SUM_GAPS if record.inputs[-1].endswith("*") else (FLUSH,)) if record.ulp else ()
    summary = "composes NumPy's functions in float64" if record.widened else "NumPy, in the working precision"
    kernel = partial(_on_host, record.numpy or record.reference, record.widened)
    yield host_route("native", summary, kernel, lambda call: len(call.inputs), gaps=gaps)
    yield wgsl("vec4", "a thread loads and stores four elements at once", "vec4", CONTIGUOUS, _SAME_SHAPE, _QUADS)
    yield wgsl("scalar", "a thread for each element, by its flat position", "each", CONTIGUOUS, _SAME_SHAPE)
    summary = "a thread finds its row once, and does four elements of it"
    yield wgsl("broadcast", summary, "rows", CONTIGUOUS, _BROADCASTS)
    yield wgsl("strided", "a thread for each element, which it finds through the strides", "each")
    if record.name in _QUICK:
        summary = f"a thread takes {RUN} or {2 * RUN} neighbours, by a shorter formula if all of them are ordinary"
        needs = *_IN_RUNS, FLOAT_INPUT, _SHORT, _EXACT_DIVISION, *([_FUSED] if record.name == "gelu" else [])
        yield wgsl("quick", summary, "runs", *needs, quick=f"quick_{record.name}")
    yield wgsl("runs", f"a thread takes {RUN} or {2 * RUN} neighbouring elements", "runs", *_IN_RUNS, _SHORT)
    if textbook := record.textbook:
        summary, kernel = f"evaluates {textbook.text} as it reads", partial(_on_host, textbook.formula, False)
        yield host_route("textbook", summary, kernel, needs=(FLOAT_INPUT,), pitfall=textbook.cause)
    if record.builtin:
        summary = "the formula as it reads, on the driver's own functions"
        yield Route("builtin", "wgpu", summary, _builtin_plan, (FLOAT_INPUT, _NARROW), pitfall="builtin_accuracy")
