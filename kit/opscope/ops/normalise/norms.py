"""Layer, RMS, group, instance and batch normalisation."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...tensors import FLOAT16, Array, Case, Shape, convert, fixture, format_of
from ..accuracy import Spread, as_float, finite_magnitudes, finite_peak, hypot, total
from ..attributes import REQUIRED, Attribute
from ..op import Call, Need, Op, Route, operands, sample
from ..orders import Flush, add_up
from ..route import FLUSH, OVERFLOW, SUM_GAPS, working
from ..shader import words_of
from .geometry import Geometry, row_op
from .kernels import RowJob, RowKernels


def _on_host(method: str, call: Call, flush_subnormals: Flush, x: Array, *parameters: Array) -> tuple[Array, ...]:
    geometry: Geometry = call.op.structure(call)
    rows, attrs = flush_subnormals(geometry.matrix(working(x))), call.attrs
    number = rows.dtype.type
    unit: Any = number(1)

    def average(terms: Array) -> Array:
        if method == "float16_accumulator":
            sums = add_up(convert(terms, FLOAT16), flush_subnormals, "sequential")
        else:
            sums = add_up(terms, flush_subnormals)
        return flush_subnormals(sums.astype(number) / number(max(rows.shape[1], 1)))[:, None]

    if geometry.given:
        mean, variance = (working(p)[:, None] for p in parameters[2:])
    else:
        if method == "scaled":
            peak = finite_magnitudes(rows).max(-1, keepdims=True, initial=0)
            unit = np.ldexp(number(1), -np.maximum(np.frexp(peak)[1] - 40, 0))
            rows = rows * unit
        mean = average(rows) if geometry.centred else np.zeros((len(rows), 1), number)
        variance = average(rows * rows) - mean * mean if method == "one_pass" else average(np.square(rows - mean))
    inverse = (
        1 / np.hypot(np.sqrt(variance), np.sqrt(number(attrs["epsilon"])) * unit)
        if method == "scaled"
        else 1 / np.sqrt(variance + number(attrs["epsilon"]))
    )
    y = flush_subnormals(flush_subnormals(rows - mean) * inverse)
    for parameter, apply in zip(parameters[:2], (np.multiply, np.add), strict=False):
        y = working(convert(y, format_of(x))) if method == "staged" else y
        y = flush_subnormals(apply(y, flush_subnormals(geometry.matrix(working(parameter), parameter=True))))
    if geometry.kind == "layer":
        return geometry.restore(y), *(
            stat.reshape(geometry.rows.output_shape) for stat in (mean / unit, inverse * unit)
        )
    keep, new = number(attrs.get("momentum", 0)), (mean / unit, variance / unit / unit)
    running = [working(old) * keep + stat[:, 0] * (1 - keep) for old, stat in zip(parameters[2:], new, strict=False)]
    return geometry.restore(y), *running[: len(call.outputs) - 1]


def _job(call: Call) -> RowJob:
    geometry, ((x, *parameters), (y, *statistics)) = call.op.structure(call), operands(call)
    whole = {name: t.seen_as(geometry.view(t.view)) for name, t in (("x", x), ("y", y))}
    for name, t in zip(("gain", "bias"), parameters, strict=False):
        whole[name] = t.seen_as(geometry.view(t.view, parameter=True))
    each_row = dict(zip(("old_mean", "old_variance"), parameters[2:], strict=False))
    names = ("row_mean", "inverse_deviation") if geometry.kind == "layer" else ("new_mean", "new_variance")
    each_row |= zip(names, statistics, strict=False)
    uniforms = words_of({name: call.attrs.get(name, 0.0) for name in ("epsilon", "momentum")}, x.format.working)
    context = {"centred": geometry.centred, "given": geometry.given}
    return RowJob(geometry.rows, whole, each_row, uniforms, context)


_WIDE_ENOUGH = Need("a dtype of 16 bits or more", lambda call, _: call.inputs[0].format.bits >= 16)


def _routes(kind: str) -> Iterator[Route]:
    kernels = RowKernels("normalise/norms.wgsl", _on_host, _job, SUM_GAPS, operations=(3, 110))
    gathers = (Need("statistics to gather", lambda call, _: not call.op.structure(call).given),)
    yield from kernels.routes("sums for the mean, then for the variance, pairwise")
    summary = "rounds the normalised value and its product with the scale, as ONNX's function body does"
    yield from kernels.special("staged", summary, gaps=SUM_GAPS, needs=(_WIDE_ENOUGH,))
    summary = "scales a huge row down first, so that its squares do not overflow"
    yield from kernels.special("scaled", summary, gaps=(FLUSH,), needs=gathers)
    yield from kernels.special("float16_accumulator", "sums the statistics in float16", pitfall=OVERFLOW, needs=gathers)
    if kind != "rms":
        summary = "takes the variance as mean(x²) − mean(x)²"
        yield from kernels.special("one_pass", summary, pitfall="cancellation", needs=gathers)


def _moments(geometry: Geometry, x: Array, stats: tuple[Array, ...], epsilon: float) -> tuple[Array, Array, Array]:
    """Each row's mean, variance and 1 / sqrt(variance + epsilon), as columns."""
    if geometry.given:
        return stats[0][:, None], stats[1][:, None], 1 / np.sqrt(stats[1][:, None] + epsilon)
    if not x.size:
        nothing = np.zeros((len(x), 1))
        return nothing, nothing, 1 / np.sqrt(nothing + epsilon)
    # A power of two near the row's size keeps float64's own squares in range.
    unit = np.ldexp(1.0, np.maximum(np.frexp(finite_peak(abs(x)))[1] - 400, 0))
    mean = total(x / unit)[:, None] / x.shape[1] if geometry.centred else 0 * unit
    variance = total((x / unit - mean) ** 2)[:, None] / x.shape[1]
    return mean * unit, variance * unit * unit, 1 / np.sqrt(variance + epsilon / unit / unit) / unit


def _gain_and_bias(geometry: Geometry, parameters: tuple[Array, ...]) -> list[Any]:
    return [*(geometry.matrix(p, parameter=True) for p in parameters[:2]), *(1, -0.0)[len(parameters) :]]


def _reference(kind: str, x: Array, *parameters: Array, epsilon: float, **attrs: Any) -> tuple[Array, ...]:
    geometry = Geometry.of(kind, x.shape, attrs)
    rows = geometry.matrix(x)
    gain, bias = _gain_and_bias(geometry, parameters)
    mean, variance, inverse = _moments(geometry, rows, parameters[2:], epsilon)
    y = geometry.restore((rows - mean) * inverse * gain + bias)
    if kind == "layer":
        return y, mean, inverse
    if kind == "batch" and not geometry.given:
        keep = attrs["momentum"]
        return y, *(
            old * keep + new[:, 0] * (1 - keep) for old, new in zip(parameters[2:], (mean, variance), strict=True)
        )
    return (y,)


def _spread(kind: str, _: Any, x: Array, *parameters: Array, epsilon: float, **attrs: Any) -> tuple[Spread, ...]:
    """An error in the mean moves every deviation, and one in the variance scales them."""
    geometry = Geometry.of(kind, x.shape, attrs)
    rows, n = geometry.matrix(x), 1 if geometry.given else max(geometry.rows.terms, 1)
    gain, bias = map(np.abs, _gain_and_bias(geometry, parameters))
    mean, variance, inverse = map(as_float, _moments(geometry, rows, parameters[2:], epsilon))
    of_mean = hypot(mean, 1 / inverse / np.sqrt(n)) * geometry.centred
    scaled = np.abs((rows - mean) * inverse * gain)
    steps, sums, most = 2 * scaled + bias, scaled, np.inf
    if geometry.centred:
        shift = of_mean * inverse * gain
        steps, sums = hypot(steps, shift), hypot(scaled, 1.5 * shift)
        # A score is near 1 wherever rounding has made the row's spread.
        most = np.inf if geometry.given else (scaled + 2 * gain) + bias
    y = Spread(steps, sums, n, np.max(gain, initial=0) * (1 + inverse**2) / np.sqrt(n), most)
    y = y.map(geometry.restore)
    if kind == "layer":
        of_inverse = inverse * (1 + of_mean * inverse / np.sqrt(n))
        statistics = Spread(of_mean, of_mean, n, 1.0), Spread(inverse, of_inverse, n, inverse**3 / n)
        return y, *(one.map(lambda part: part.reshape(geometry.rows.output_shape)) for one in statistics)
    if kind == "batch" and not geometry.given:
        sizes = of_mean[:, 0], 2 * (variance + of_mean / inverse)[:, 0]
        return y, *(Spread(size + np.abs(old), size, n, 1.0) for size, old in zip(sizes, parameters[2:], strict=True))
    return (y,)


def _gradient(kind: str, b: Any, g: Any, _: Any, x: Any, *parameters: Any, epsilon: float, **attrs: Any) -> list[Any]:
    if not x.size:
        return []
    geometry = Geometry.of(kind, x.shape, attrs)
    rows = geometry.rows

    def shaped(value: Any, shape: Shape) -> Any:
        return value if value.shape == shape else b.reshape(value, shape=shape)

    def mean(value: Any) -> Any:
        return b.reduce_mean(value, axes=rows.reduced)

    def for_parameter(value: Any) -> Any:
        return b.reduce_sum(value, axes=(0, *range(2, x.rank)), keepdims=0) if geometry.by_channel else value

    lined_up = [shaped(p, (p.size, *[1] * (x.rank - 2))) if geometry.by_channel else p for p in parameters]
    scaled = g * lined_up[0] if parameters else g
    if geometry.given:
        inverse = b.rsqrt(lined_up[3] + epsilon)
        scores, dx = (x - lined_up[2]) * inverse, scaled * inverse
        return [dx, *map(for_parameter, (g * scores, g, -dx, -0.5 * dx * scores * inverse))]

    centred, scaled = shaped(x, rows.shape), shaped(scaled, rows.shape)
    if geometry.centred:
        centred, scaled = centred - mean(centred), scaled - mean(scaled)
    # Scaled, since the squares overflow float16 from 256 on.
    unit = b.max(b.reduce_max(abs(centred), axes=rows.reduced), 1)
    small = centred / unit
    inverse = b.rsqrt(mean(small * small) + epsilon / unit / unit) / unit
    scores = centred * inverse
    dx = (scaled - scores * mean(scaled * scores)) * inverse
    return [shaped(dx, x.shape), for_parameter(g * shaped(scores, x.shape)), for_parameter(g)]


def _samples(kind: str) -> tuple[Case, ...]:
    attrs = {"group": {"num_groups": 2}, "batch": {"training_mode": 1}}.get(kind, {})

    def case(name: str, values: str, shape: tuple[int, ...], more: dict[str, Any] | None = None, **params: Any) -> Case:
        size = shape[-1:] if kind in ("layer", "rms") else shape[1:2]
        count = {"rms": 1, "batch": 4}.get(kind, 2)
        parameters = [fixture("uniform", size, seed=seed, low=0.5, high=1.5) for seed in range(1, count + 1)]
        return sample(name, fixture(values, shape, **params), *parameters, **(attrs if more is None else more))

    return (
        case("normal values", "normal", (2, 24, 96)),
        case("far from zero", "normal", (8, 6, 24), mean=3000),
        case("wide spread", "normal", (2, 6, 40), std=300),
        case("long rows", "uniform", (1, 2, 4100)),
        case("special values", "special", (5, 8, 3)),
        case("empty", "normal", (0, 4, 3)),
        *([case("inference", "normal", (2, 6, 9), {})] if kind == "batch" else []),
    )


def _norm(kind: str, summary: str, formula: str, inputs: tuple[str, ...], *own: Attribute, **more: Any) -> Op:
    return row_op(
        kind,
        f"{kind}_normalization",
        summary,
        formula,
        aliases=(f"{kind}_norm", "SimplifiedLayerNormalization") if kind == "rms" else (f"{kind}_norm",),
        inputs=inputs,
        attributes=(*own, Attribute("epsilon", "float", 1e-5)),
        reference=partial(_reference, kind),
        spread=partial(_spread, kind),
        derivative=partial(_gradient, kind),
        routes=tuple(_routes(kind)),
        samples=_samples(kind),
        **more,
    )


_AXIS, _STASH = Attribute("axis", "int", -1), Attribute("stash_type", "dtype", "float32")
_STANDARD, _AFFINE = "(x − mean) / √(variance + ε) × scale + bias", ("x", "scale?", "b?")

OPS = (
    _norm(
        "layer",
        "Standardises over the axes from `axis` on.",
        _STANDARD,
        _AFFINE,
        _AXIS,
        _STASH,
        outputs=("y", "mean", "inv_std_dev"),
    ),
    _norm(
        "rms",
        "Divides by the root mean square over the axes from `axis` on.",
        "x / √(mean(x²) + ε) × scale",
        _AFFINE[:2],
        _AXIS,
        _STASH,
    ),
    _norm(
        "group",
        "Standardises each group of channels of each sample.",
        _STANDARD,
        ("x", "scale?", "bias?"),
        Attribute("num_groups", "int", REQUIRED),
        _STASH,
    ),
    _norm("instance", "Standardises each channel of each sample.", _STANDARD, _AFFINE),
    _norm(
        "batch",
        "Standardises each channel, by given statistics or in training by the batch's own.",
        _STANDARD,
        ("x", "scale", "b", "input_mean", "input_var"),
        Attribute("momentum", "float", 0.9),
        Attribute("training_mode", "flag", 0),
        outputs=("y", "running_mean", "running_var"),
    ),
)
