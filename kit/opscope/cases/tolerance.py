"""Stated tolerances, and the presets that other tools use."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Real

from ..errors import OpscopeError, UnsupportedError, unknown_name
from ..formats import Array, Format


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """Holds where `|output - expected| <= abs + rel * |expected| + ulp * spacing`."""

    abs: float = 0
    rel: float = 0
    ulp: float = 0

    def __post_init__(self) -> None:
        for part in fields(self):
            value = getattr(self, part.name)
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise OpscopeError(
                    f"A tolerance's {part.name} must be a finite number, 0 or more; got {value!r}.",
                    field="tolerance",
                )

    def __str__(self) -> str:
        parts = [f"{name} {value:g}" for name, value in vars(self).items() if value]
        return " + ".join(parts) or "exact"


ToleranceSpec = Tolerance | float | str | None
Allowance = Callable[[], Array]


@dataclass(frozen=True)
class Workload:
    """What a preset may need to know about the op whose output it judges."""

    op: str = ""
    terms: int = 1
    wgsl_allowance: Allowance | None = None


def _torch(output: Format, _: Workload) -> Tolerance:
    relative = {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6, "float64": 1e-7}
    if output.name not in relative:
        return Tolerance()
    return Tolerance(rel=relative[output.name], abs=1e-7 if output.bits == 64 else 1e-5)


def _webnn(_: Format, work: Workload) -> Tolerance:
    n = work.terms
    ulp = {"add": 1, "mul": 1, "div": 2, "exp": 32, "reduce_sum": n, "reduce_mean": n + 2}
    ulp |= {"matmul": 2 * n, "softmax": 3 * n + 3}
    if work.op not in ulp:
        raise UnsupportedError(f"The 'webnn' preset covers only {', '.join(ulp)}.", field="tolerance")
    return Tolerance(ulp=ulp[work.op])


def _wgsl(_: Format, work: Workload) -> Tolerance | Allowance:
    # With no op to look up, all that WGSL promises of arithmetic is either neighbour.
    return work.wgsl_allowance or Tolerance(ulp=1)


PRESETS: dict[str, Callable[[Format, Workload], Tolerance | Allowance]] = {
    "torch": _torch,
    "numpy": lambda *_: Tolerance(rel=1e-5, abs=1e-8),
    "onnx": lambda *_: Tolerance(rel=1e-3, abs=1e-7),
    "webnn": _webnn,
    "wgsl": _wgsl,
}


def resolve_tolerance(spec: Tolerance | float | str, output: Format, work: Workload) -> Tolerance | Allowance:
    """A Tolerance, or a per-element allowance, for whatever a user may pass as `tolerance=`."""
    if isinstance(spec, Tolerance):
        return spec
    if isinstance(spec, Real):
        return Tolerance(abs=float(spec))
    if not isinstance(spec, str):
        message = f"tolerance must be a number, a preset's name or opscope.Tolerance(abs=, rel=, ulp=); got {spec!r}."
        raise OpscopeError(message, field="tolerance")
    if spec.lower() not in PRESETS:
        raise OpscopeError(unknown_name("tolerance preset", spec, PRESETS), field="tolerance")
    return PRESETS[spec.lower()](output, work)
