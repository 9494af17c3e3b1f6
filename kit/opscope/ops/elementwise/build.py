"""From an `Elementwise` record to a whole Op."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...tensors import FLOAT64, FORMATS, Array, Case, fixture
from ..accuracy import ErrorModel
from ..op import FLOATS, Call, Op, Spec, Terms, sample
from ..shape_rules import broadcast_shape, shared_format
from .activations import ACTIVATIONS
from .arithmetic import ARITHMETIC
from .beyond_onnx import BEYOND_ONNX
from .functions import FUNCTIONS
from .record import Elementwise
from .routes import routes_of

_NUDGE = 2.0**-30
_NARROW_ULP = 3


def _infer(record: Elementwise, *specs: Spec, **_: Any) -> Spec:
    names = record.inputs if len(record.inputs) == len(specs) else [""] * len(specs)
    shared = shared_format(
        *(spec for name, spec in zip(names, specs, strict=True) if not name or name != record.own_dtype)
    )
    if record.own_dtype == "condition" and specs[0].format.kind != "bool":
        raise UnsupportedError(f"The condition must be bool, not {specs[0].format}.", field="dtype")
    return Spec(broadcast_shape(*(spec.shape for spec in specs)), FORMATS["bool"] if record.boolean else shared)


def _reference(record: Elementwise, *inputs: Array, **attrs: Any) -> Array:
    return record.reference(*map(np.atleast_1d, inputs), **attrs)


def composed_bound(record: Elementwise, model: ErrorModel, result: Array, *inputs: Array, **attrs: Any) -> Array:
    """For a formula whose steps all run in the output's own format. Each step's rounding counts as the input's."""
    nudged = _reference(record, inputs[0] * (1 + _NUDGE), *inputs[1:], **attrs).reshape(result.shape)
    return 2 * model.ulps(result, record.ulp) + 4 * model.u * np.nan_to_num(np.abs(nudged - result) / _NUDGE, posinf=0)


def _bound(record: Elementwise, model: ErrorModel, result: Array, *inputs: Array, **attrs: Any) -> Array:
    if record.widened and model.output is FLOAT64:  # No route has a wider format to compose in.
        return composed_bound(record, model, result, *inputs, **attrs)
    # A formula of several steps may round each of them to a 16-bit dtype.
    stepwise = model.output.bits == 16 and (record.widened or record.name == "rsqrt")
    error = model.ulps(result, record.ulp, _NARROW_ULP if stepwise else 1)
    return error + record.slack(model, result, *inputs, **attrs) if record.slack else error


def _feeds(call: Call, output: int) -> dict[int, Array]:
    shape = call.outputs[0].shape
    return {i: np.broadcast_to(call.positions(i), shape).flat[[output]] for i in range(len(call.inputs))}


def as_op(record: Elementwise, family: str = "elementwise") -> Op:
    constants = tuple(f"{attribute.name}?" for attribute in record.attributes if attribute.kind == "number")
    return Op(
        record.name,
        record.summary,
        record.formula,
        family=family,
        inputs=record.inputs + constants,
        attributes=record.attributes,
        aliases=record.aliases,
        kinds=record.kinds,
        fixed=("condition",),
        infer=partial(_infer, record),
        reference=partial(_reference, record),
        bound=partial(_bound, record) if record.ulp else None,
        float32_ulp=0 if record.slack else record.ulp,
        derivative=record.derivative,
        terms=Terms(feeds=_feeds),
        structure=record,
        other_reading=record.other_reading,
        routes=tuple(routes_of(record)),
        samples=(*record.samples, *_samples(record)),
        inplace=not record.boolean and record.own_dtype != "condition",
        elementwise=True,
        ignores_position="element" not in str(record.wgsl),
        widens=record.widens,
        approximates_to=record.approximates_to,
    )


def _samples(record: Elementwise) -> Iterator[Case]:
    names = ("a", "b", "c") if record.inputs[-1].endswith("*") else record.inputs
    dtype = "float32" if record.kinds & FLOATS else "int32" if "int" in record.kinds else "bool"
    low, high = record.domain
    required = {a.name: a.choices[0] for a in record.attributes if a.required}

    def case(title: str, kind: str, *shapes: tuple[int, ...], **params: Any) -> Case:
        inputs = []
        for i, name in enumerate(names):
            shape = shapes[min(i, len(shapes) - 1)]
            if name == "condition" or dtype == "bool":
                inputs.append(fixture("cycle", shape, dtype="bool", values=[1, 0, 0, 1, 1][i:]))
            else:
                inputs.append(fixture(kind, shape, dtype=dtype, seed=i, **params))
        return sample(title, *inputs, **required)

    if len(names) == 1:
        yield case("a sweep", "linspace", (64, 128), start=low, end=high)
    else:
        yield case("random values", "uniform", (64, 128), low=low, high=high)
        yield case("broadcast", "uniform", (3, 1, 7), (5, 1), low=low, high=high)
    yield case("special values", "special", (9, 7), share=0.6)
    yield case("every magnitude", "log_uniform", (31, 33))
    yield case("empty", "normal", (0, 3))
    yield case("scalar", "uniform", (), low=low, high=high)


OPS = (*map(as_op, (*FUNCTIONS, *ARITHMETIC, *BEYOND_ONNX)), *(as_op(record, "activation") for record in ACTIVATIONS))
