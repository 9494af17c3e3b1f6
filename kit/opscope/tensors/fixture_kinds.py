"""The kinds of fixture. Each gives flat, unrounded values for a shape and a format."""

import math
from base64 import b64decode
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import OpscopeError
from .format import Array, Format
from .shapes import Shape
from .threefry import normal_stream, uniform_stream


def _numbers(values: Any, target: Format) -> Array:
    """Python numbers, or their spellings, without a trip through float64 for integers."""
    if isinstance(values, np.ndarray):
        return values.reshape(-1)
    items = np.array(values, object).reshape(-1)
    if any(item is None for item in items):
        raise ValueError("null is not a number")
    if target.is_float:
        return items.astype(np.float64)
    whole = [int(item) for item in items]
    for number in whole:
        if not target.min <= number <= target.max:
            raise ValueError(f"{number} does not fit {target}")
    return np.array(whole, np.uint64 if target.kind == "uint" else np.int64)


def _values(shape: Shape, target: Format, *, values: Sequence[Any]) -> Array:
    numbers = _numbers(values, target)
    if numbers.size != math.prod(shape):
        raise ValueError(f"shape {list(shape)} needs {math.prod(shape)} values, not {numbers.size}")
    return numbers


def _bits(shape: Shape, target: Format, *, base64: str) -> Array:
    """Little-endian bytes, taken as they are. A format under 8 bits has a byte for each value."""
    raw, needed = b64decode(base64, validate=True), math.prod(shape) * target.size
    if len(raw) != needed:
        raise ValueError(f"{target} of shape {list(shape)} needs {needed} bytes, not {len(raw)}")
    return target.from_bits(np.frombuffer(raw, f"<u{target.size}").astype(f"u{target.size}"))


def _constant(shape: Shape, target: Format, *, value: Any = 1) -> Array:
    return np.broadcast_to(_numbers([value], target), math.prod(shape))


def _cycle(shape: Shape, target: Format, *, values: Sequence[Any]) -> Array:
    numbers, size = _numbers(values, target), math.prod(shape)
    if size and not numbers.size:
        raise ValueError("there are no values to repeat")
    return np.tile(numbers, -(-size // max(numbers.size, 1)))[:size]


def _linspace(shape: Shape, _: Format, *, start: float = -1.0, end: float = 1.0) -> Array:
    return np.linspace(float(start), float(end), math.prod(shape))


def _negative_infinity(shape: Shape, target: Format) -> Array:
    _need_float(target)
    return np.full(math.prod(shape), -np.inf)


def _waves(
    shape: Shape, _: Format, *, sin_step: float = 0.13, cos_step: float = 0.07, scale: float = 1.0, offset: float = 0.0
) -> Array:
    i = np.arange(math.prod(shape), dtype=np.float64)
    return (np.sin(i * float(sin_step)) + np.cos(i * float(cos_step))) * float(scale) + float(offset)


def _in_range(values: Array, target: Format) -> Array:
    return values if target.is_float else np.clip(values, target.min, target.max)


def _normal(shape: Shape, target: Format, *, seed: int = 0, mean: float = 0.0, std: float | None = None) -> Array:
    spread = std if std is not None else 1.0 if target.is_float else min(100, target.max / 2 + 1)
    random, size = np.random.default_rng(seed), math.prod(shape)
    return _in_range(random.normal(mean, spread, size) if mean or spread != 1 else random.standard_normal(size), target)


def _uniform(shape: Shape, target: Format, *, seed: int = 0, low: float = 0.0, high: float | None = None) -> Array:
    top = high if high is not None else 1.0 if target.is_float else min(100, target.max + 1)
    return _in_range(np.random.default_rng(seed).uniform(low, top, math.prod(shape)), target)


def _log_uniform(
    shape: Shape, target: Format, *, seed: int = 0, low: float | None = None, high: float | None = None
) -> Array:
    """Magnitudes spread evenly over the binades, by default where squares stay in range."""
    random, size = np.random.default_rng(seed), math.prod(shape)
    top = high if high is not None else target.max**0.4
    bottom = low if low is not None else 1 / top if target.is_float and top else 1
    if min(bottom, top) <= 0:
        raise ValueError("low and high are magnitudes, so they must be above 0")
    return _signed(np.exp(random.uniform(math.log(bottom), math.log(top), size)), target, random)


def _subnormal(shape: Shape, target: Format, *, seed: int = 0) -> Array:
    _need_float(target)
    steps = np.random.default_rng(seed).integers(1, max(2**target.mantissa_bits, 2), math.prod(shape))
    return steps * target.min_subnormal


def _near_overflow(shape: Shape, target: Format, *, seed: int = 0) -> Array:
    return np.random.default_rng(seed).uniform(0.5, 0.99, math.prod(shape)) * target.max


def _cancelling(shape: Shape, target: Format, *, seed: int = 0) -> Array:
    """Along the last axis, large values and their negatives, shuffled among small ones."""
    if target.min >= 0:
        raise OpscopeError(f"Cancelling inputs need negative values, which {target} lacks.", field="kind")
    random = np.random.default_rng(seed)
    values = random.normal(size=shape or (1,))
    pairs = values.shape[-1] // 3
    scale = min(2.0**target.mantissa_bits, target.max / 8) if target.is_float else target.max / 8
    values[..., :pairs] *= scale
    values[..., pairs : 2 * pairs] = -values[..., :pairs]
    return _in_range(random.permuted(values, axis=-1).reshape(-1), target)


def _special(shape: Shape, target: Format, *, seed: int = 0, share: float = 0.02) -> Array:
    """Normal values, with each special value at least once where there is room."""
    values, random = _normal(shape, target, seed=seed), np.random.default_rng([seed, 1])
    if target.is_float:
        edges = [target.max, -target.max, target.min_normal, target.min_subnormal]
        specials = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, *edges])
    else:
        specials = _numbers([target.max, target.min, 0, 1, max(target.min, -1)], target)
        values = values.astype(specials.dtype)
    count = min(values.size, max(specials.size, int(values.size * share)))
    values[random.choice(values.size, count, replace=False)] = np.resize(specials, count)
    return values


def _ripple(shape: Shape, target: Format, *, seed: int = 0, scale: float | None = None, decay: float = 6.0) -> Array:
    """Positive rings that fade outward over the first two axes, by e**decay, with some noise."""
    y, x = np.ix_(*(np.linspace(-1, 1, size) for size in (*shape, 1, 1)[:2]))
    radius = np.hypot(y + 0.15, x + 0.25) / 1.7
    rings = np.exp(-decay * (radius + 0.16 * np.sin(14 * radius) ** 2))
    noise = np.random.default_rng(seed).uniform(0.5, 1, (rings.size, math.prod(shape[2:])))
    peak = scale if scale is not None else 1.0 if target.is_float else min(1000, target.max)
    return _in_range((peak * rings.reshape(-1, 1) * noise).reshape(-1), target)


def _signed(magnitudes: Array, target: Format, random: np.random.Generator) -> Array:
    return magnitudes * random.choice([-1, 1], magnitudes.size) if target.min < 0 else magnitudes


def _need_float(target: Format) -> None:
    if not target.is_float:
        raise OpscopeError(f"This kind of input needs a float dtype, not {target}.", field="kind")


KINDS: dict[str, Callable[..., Array]] = {
    "normal": _normal,
    "uniform": _uniform,
    "log_uniform": _log_uniform,
    "subnormal": _subnormal,
    "near_overflow": _near_overflow,
    "cancelling": _cancelling,
    "special": _special,
    "ripple": _ripple,
    "threefry_uniform": uniform_stream,
    "threefry_normal": normal_stream,
    "constant": _constant,
    "linspace": _linspace,
    "waves": _waves,
    "negative_infinity": _negative_infinity,
    "cycle": _cycle,
    "values": _values,
    "bits": _bits,
}
