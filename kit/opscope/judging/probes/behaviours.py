"""Probes of what a device does: each is a few words of WGSL, and the same in NumPy for IEEE 754's answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ...devices import Binding, Buffer, Device, HostDevice, Pass, Plan, Tensor
from ...devices.pytorch import TorchDevice
from ...tensors import FLOAT16, FLOAT32, FLOAT64, FORMATS, Array, Format, convert

NARROW = "float8 and narrower"

_NAN, _INF, _ULP = np.nan, np.inf, 2.0**-23
_FEATURES = {FLOAT16: "shader-f16", FLOAT64: "shader-f64"}
_UNAVAILABLE = "n/a"


@dataclass(frozen=True)
class Probe:
    """`wgsl` is an expression, or a function's body, in the operands a, b and c. They come from a buffer, so no
    compiler can fold them. `meaning` is what another answer than `ieee`'s says about the device.

    A finding cites the probe for one of `causes` in one of `ops`, or in any op if none is named.
    """

    name: str
    text: str
    wgsl: str
    ieee: Callable[..., Any]
    operands: tuple[float, ...]
    meaning: str
    _: KW_ONLY
    group: str = ""
    format: Format = FLOAT32
    feature: str = ""
    # What the answer may be off by, for a function that need not round correctly.
    slack: float = 0.0
    causes: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()


_flush = partial(Probe, causes=("subnormal_flush",))
_special = partial(Probe, causes=("special_values", "builtin_accuracy"))
_reordering = partial(Probe, causes=("summation_order", "cancellation"))


def _flushing(dtype: str, stored: Format, computed: Format) -> Iterator[Probe]:
    """Of the format that holds the values, in the one that a shader computes them in."""
    low, more = stored.min_exponent, {"format": computed, "feature": _FEATURES.get(computed, "")}
    where = dtype if computed is stored else f"{dtype} in {computed}"
    for side, power, factor in (("inputs", low - 1, 256.0), ("results", low, 0.5)):
        text, meaning = f"{where}: 2^{power} × {factor:g}", f"subnormal {side} become zero"
        yield _flush(f"flush/{where}/{side}", text, "a * b", np.multiply, (2.0**power, factor), meaning, **more)  # type: ignore[arg-type]


def _kahan(start: Any, term: Any, count: Any) -> Any:
    total, lost = start, np.float32(0)
    for _ in range(int(count)):
        corrected = term - lost
        total, lost = total + corrected, (total + corrected - total) - corrected
    return total


def _misdivided(count: Any) -> Any:
    k = np.arange(1, count + 1, dtype=np.float32)
    return np.float32(np.count_nonzero(15 * k / 15 != k))


def _rounding(name: str, text: str, a: float, b: float) -> Probe:
    return Probe(name, text, "a + b", np.add, (a, b), "sums do not round to the nearest, ties to even")


def _conversion(name: str, text: str, wgsl: str, a: float, meaning: str, feature: str = "") -> Probe:
    return Probe(f"convert/{name}", text, wgsl, lambda a: a.astype(np.float16), (a,), meaning, feature=feature)


def _extreme(name: str, ieee: Callable[..., Any], *ops: str) -> Iterator[Probe]:
    for place, operands, text in (("first", (_NAN, 1), "NaN, 1"), ("second", (1, _NAN), "1, NaN")):
        more = f"{name}({text})", f"{name}(a, b)", ieee, operands, f"NaN is lost as the {place} argument"
        yield _special(f"{name}/nan_{place}", *more, ops=(name, f"reduce_{name}", *ops))


def _edge(op: str, ieee: Callable[..., Any], *operands: float, also: tuple[str, ...] = (), slack: float = 0) -> Probe:
    text = f"{op}({', '.join(f'{x:g}' for x in operands)})".replace("nan", "NaN").replace("e+0", "e")
    wgsl, meaning = f"{op}({', '.join('abc'[: len(operands)])})", "WGSL promises nothing here"
    return _special(f"edge/{text}", text, wgsl, ieee, operands, meaning, slack=slack, ops=(op, *also))


_KAHAN = """var total = a; var lost = 0.0;
  for (var i = 0u; i < u32(c); i++) { let y = b - lost; let t = total + y; lost = (t - total) - y; total = t; }
  return total;"""
_GUARDED = "let sum = bitcast<f32>(bitcast<u32>(a + b) ^ bitcast<u32>(c)); return sum - a;"
_MISDIVIDED = """var off = 0.0;
  for (var k = u32(a); k > 0u; k--) { off += f32(f32(15u * k) / 15.0 != f32(k)); }
  return off;"""
_LOOP = "var total = 0.0; for (var i = 0u; i < u32(a); i++) { total += b; } return total;"
_NESTED = """var total = 0.0;
  for (var i = 0u; i < u32(a); i++) { for (var j = 0u; j < u32(b); j++) { total += c; } }
  return total;"""
_UNEVEN = (1 + 2.0**-12, 1 + 2.0**-12, -(1 + 2.0**-11))
_TIE = 1 + 3 * 2.0**-11

_GROUPS: dict[str, list[Probe]] = {
    "Subnormals": [
        _flush("flush/float32/sum", "1e-40 + 1e-40", "a + b", np.add, (1e-40, 1e-40), "subnormals add up to zero"),
        Probe(
            "flush/float32/comparison", "1e-40 > 0", "a > b", np.greater, (1e-40, 0), "comparisons take them as zero"
        ),
        *_flushing("float32", FLOAT32, FLOAT32),
        *_flushing("float64", FLOAT64, FLOAT64),
        *_flushing("float16", FLOAT16, FLOAT16),
        *_flushing("float16", FLOAT16, FLOAT32),
        *_flushing("bfloat16", FORMATS["bfloat16"], FLOAT32),
        *_flushing(NARROW, FORMATS["float8_e5m2fnuz"], FLOAT32),
    ],
    "Rounding": [
        _rounding("round/up", "1 + 0.75 ULP", 1, 0.75 * _ULP),
        _rounding("round/down", "-1 - 0.75 ULP", -1, -0.75 * _ULP),
        _rounding("round/tie", "1 + 0.5 ULP, a tie", 1, 0.5 * _ULP),
        Probe(
            "round/integer",
            "f32(16777219), a tie",
            "f32(u32(a) + u32(b))",
            np.add,
            (2**24, 3),
            "integers round another way",
        ),
        Probe(
            "round/division",
            "15k / 15.0 ≠ k, of 50,000",
            _MISDIVIDED,
            _misdivided,
            (50_000,),
            "it multiplies by a reciprocal",
            causes=("builtin_accuracy",),
            ops=("div",),
        ),
    ],
    "Fused multiply-add": [
        Probe(
            "fma/builtin",
            "fma(a, b, c), ab ≈ -c",
            "fma(a, b, c)",
            lambda a, b, c: np.float32(float(a) * float(b) + float(c)),
            _UNEVEN,
            "fma rounds twice",
        ),
        Probe(
            "fma/contraction",
            "a * b + c, ab ≈ -c",
            "a * b + c",
            lambda a, b, c: a * b + c,
            _UNEVEN,
            "the compiler fuses them",
        ),
    ],
    "Rewriting": [
        _reordering(
            "rewrite/sum",
            "(1e20 + 1) - 1e20",
            "(a + b) - a",
            lambda a, b: (a + b) - a,
            (1e20, 1),
            "sums are reassociated",
        ),
        _reordering(
            "rewrite/kahan",
            "Kahan's sum of 1 and 1,000 × 1e-8",
            _KAHAN,
            _kahan,
            (1, 1e-8, 1000),
            "the correction is optimised away",
        ),
        Probe(
            "rewrite/guarded",
            "(1e20 + 1) - 1e20, behind ^ zero",
            _GUARDED,
            lambda a, b, _: (a + b) - a,
            (1e20, 1, 0),
            "the guard does not stop it",
        ),
        Probe("rewrite/times_zero", "x * 0.0 for inf", "a * 0.0", lambda a: a * 0, (_INF,), "it is folded to 0"),
        Probe("rewrite/minus_itself", "x - x for inf", "a - a", lambda a: a - a, (_INF,), "it is folded to 0"),
    ],
    "NaN and signed zero": [
        _special(
            "nan/test",
            "x != x for NaN",
            "a != a",
            lambda a: a != a,
            (_NAN,),
            "test for NaN by its bits",
            ops=("is_nan",),
        ),
        *_extreme("max", np.maximum, "relu", "clip", "max_pool", "arg_max"),
        *_extreme("min", np.minimum, "clip", "arg_min"),
        Probe("zero/negation", "-x for 0", "-a", np.negative, (0,), "a zero's sign is lost"),
        Probe("zero/sum", "x + 0.0 for -0", "a + 0.0", lambda a: a + 0, (-0.0,), "the sum is folded to x"),
        _special(
            "zero/reciprocal",
            "1 / -0",
            "a / b",
            np.divide,
            (1, -0.0),
            "a zero's sign is lost",
            ops=("div", "reciprocal"),
        ),
    ],
    "Conversions to float16": [
        _conversion(
            "round_trip", "f32(f16(70000))", "f32(f16(a))", 70_000, "the conversion is dropped", feature="shader-f16"
        ),
        _conversion("quantize", "quantizeToF16(1 + 1.5 ULP), a tie", "quantizeToF16(a)", _TIE, "it misrounds"),
        _conversion("quantize_subnormal", "quantizeToF16(1e-5)", "quantizeToF16(a)", 1e-5, "it misrounds subnormals"),
        Probe(
            "convert/pack",
            "pack2x16float(70000), unpacked",
            "unpack2x16float(pack2x16float(vec2(a)) ^ u32(b)).x",
            lambda a, _: a.astype(np.float16),
            (70_000, 0),
            "overflow is not infinity",
        ),
    ],
    "Builtins at their edges": [
        _edge("tanh", np.tanh, 120, also=("gelu", "mish", "lisht", "tanh_shrink"), slack=1e-5),
        _edge("pow", np.power, -2, 3, slack=1e-4),
        _edge("sin", lambda a: np.sin(float(a)), 1e6, slack=1e-6),
        _edge("exp", np.exp, _NAN),
        _edge("log", np.log, 0),
        _edge("log", np.log, -1),
        _edge("log", np.log, _NAN),
        _edge("sqrt", np.sqrt, -1),
    ],
    "Loops": [
        Probe(
            "loop/cap",
            "one thread sums 200,000 ones",
            _LOOP,
            np.multiply,
            (200_000, 1),
            "loops end early, with no error",
            causes=("dropped_tail", "unexplained"),
        ),
        Probe(
            "loop/nested",
            "the same, as 200 loops of 1,000",
            _NESTED,
            lambda a, b, c: a * b * c,
            (200, 1000, 1),
            "nested loops share the cap",
        ),
    ],
}
PROBES = tuple(replace(probe, group=group) for group, probes in _GROUPS.items() for probe in probes)


@dataclass(frozen=True)
class Behaviour:
    """One probe's answer, as text. `meaning` is empty unless the answer is not IEEE's."""

    name: str
    group: str
    probe: str
    seen: str
    ieee: str
    meaning: str

    @property
    def ran(self) -> bool:
        """False where the device lacks the dtype."""
        return self.seen != _UNAVAILABLE


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _operands(probe: Probe) -> Array:
    return convert(np.array(probe.operands, float), probe.format)


def _on_adapter(probes: Sequence[Probe], device: Device) -> Array:
    """These are of one kind."""
    first = probes[0]
    given = np.zeros((len(probes), 4), first.format.dtype)
    for row, probe in zip(given, probes, strict=True):
        row[: len(probe.operands)] = _operands(probe)
    seen = np.zeros_like(given)
    source = jinja2.Template(_source("probes.wgsl")).render(probes=probes, bits=first.format.bits)
    bindings = Binding(Buffer("input", 0, given.nbytes), False), Binding(Buffer("output", 0, seen.nbytes), True)
    step = Pass("probes", source, bindings, {}, (len(probes), 1, 1), frozenset(filter(None, [first.feature])))
    device.execute(Plan((step,)), [Tensor.of(given)], [Tensor.of(seen)])
    return seen[:, 0]


def _text(value: Any, probe: Probe, ieee: Any) -> str:
    if isinstance(ieee, bool | np.bool_):
        return str(bool(value)).lower()
    value = probe.format.dtype.type(value)
    # NumPy prints the fewest digits that tell the value from its neighbours.
    return f"{value:.0f}" if abs(value) < 1e9 and value == np.trunc(value) else str(value).replace("nan", "NaN")


@cache
@np.errstate(all="ignore")
def behaviours_of(device: Device) -> tuple[Behaviour, ...]:
    """One for each of PROBES, in that order."""
    answers: dict[str, Any] = {}
    if isinstance(device, TorchDevice):
        from .on_torch import answer_of

        answers = {p.name: answer_of(p.name, p.ieee, _operands(p), p.format, device) for p in PROBES}
    elif isinstance(device, HostDevice):
        answers = {p.name: device.flush_subnormals(p.ieee(*device.flush_subnormals(_operands(p)))) for p in PROBES}
    else:
        runnable = [probe for probe in PROBES if not probe.feature or probe.feature in device.features]
        for _, group in groupby(sorted(runnable, key=_kind), _kind):
            probes = list(group)
            answers |= zip((probe.name for probe in probes), _on_adapter(probes, device), strict=True)
    return tuple(_behaviour(probe, answers.get(probe.name)) for probe in PROBES)


def _kind(probe: Probe) -> tuple[int, str, str]:
    """Probes of one kind share a shader. A loop cap also counts the loops that a thread passes by."""
    return probe.format.bits, probe.feature, probe.name if probe.group == "Loops" else ""


def _behaviour(probe: Probe, answer: Any) -> Behaviour:
    ieee = probe.ieee(*_operands(probe))
    right = _text(ieee, probe, ieee)
    if answer is None:
        return Behaviour(probe.name, probe.group, probe.text, _UNAVAILABLE, right, "")
    seen = _text(answer, probe, ieee)
    agrees = seen == right or abs(float(answer) - float(ieee)) < probe.slack
    return Behaviour(probe.name, probe.group, probe.text, seen, right, "" if agrees else probe.meaning)
