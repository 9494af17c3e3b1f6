"""Lessons 1 to 4: floats, subnormals, the order of a sum, and accumulators."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from ..tensors import FLOAT16, FORMATS, Array, flush
from .checking import NUMBER, NUMBERS, Form, NotYet, exercise, expect

_SMALLEST_GRADIENT, _LARGEST_GRADIENT = 1e-8, 2.0
_TERMS = np.array([3, 1e16, 1e9, -1e16, 7, -1e9], np.float32)


@exercise(
    "1.1",
    "Choose float16 in the inspector, and find the first power of two where the spacing is 2. "
    "float16 still holds that one. Press Next: which whole number is skipped?",
    value=NUMBER,
)
def _first_missing(answer: Any) -> str:
    expect(answer > 0 and answer % 1 == 0, "Give a positive whole number.")
    whole = np.arange(1, FLOAT16.max)
    first = int(whole[whole.astype(np.float16) != whole][0])
    expect(answer > FLOAT16.max or float(np.float16(answer)) != answer, f"float16 holds {answer} exactly.")
    expect(answer == first, f"float16 cannot hold {answer}, but it misses a smaller whole number too.")
    return f"From {first - 1} on the spacing is 2, so {first} falls between two floats."


@exercise("1.2", "Find the largest power of two that is at most x. `math.floor` and `math.log2` help.", returns=NUMBER)
def _spacing(answer: Any) -> str:
    for name in ("float32", "bfloat16", "float16", "float8_e4m3fn"):
        target = FORMATS[name]
        for x in (1.0, 1.75, 2.0, 3.0, 100.0, 256.0, 0.375, 0.09375):
            given, wanted = answer(x, target.mantissa_bits), float(target.spacing(x))
            expect(
                given == wanted,
                f"For x = {x} with {target.mantissa_bits} mantissa bits you gave {given}; in {name} it is {wanted}.",
            )
    return "The spacing depends only on the power of two below x, and on the number of mantissa bits."


@exercise(
    "1.3", "Compare with the product under the inspector's bits. Two of its three factors need mending.", returns=NUMBER
)
def _decode(answer: Any) -> str:
    target = FORMATS["float8_e4m3fn"]
    for bits in (0b00111000, 0b00111100, *range(256)):
        wanted, text = float(target.from_bits(bits)), f"{bits:08b}"
        if abs(wanted) >= target.min_normal:
            given = answer(text)
            expect(given == wanted, f"For `{text[0]} {text[1:5]} {text[5:]}` you gave {given}, but it means {wanted}.")
    return "That reads every normal float8_e4m3fn. Wider formats differ only in the widths and the bias."


@exercise(
    "2.1",
    "Press Smallest normal in the inspector, then Previous. Which factor changes, and which stays?",
    returns=NUMBER,
)
def _decode_subnormal(answer: Any) -> str:
    for exponent in (15, 1, 30, 0):
        for mantissa in (0, 1, 512, 1023):
            given, wanted = answer(exponent, mantissa), float(FLOAT16.from_bits(exponent << 10 | mantissa))
            expect(given == wanted, f"For exponent {exponent} and mantissa {mantissa} you gave {given}, not {wanted}.")
    return "The subnormals go on from the smallest normal number down to zero, in even steps."


@exercise(
    "2.2",
    "Type `2^-14` and `65504` into the inspector. How many doublings take 1e-8 past the first? "
    "The scale is 2 to that power.",
    value=NUMBER,
)
def _scale(answer: Any) -> str:
    expect(0 < answer < math.inf, "Give a positive, finite number.")
    low, high = _SMALLEST_GRADIENT * float(answer), _LARGEST_GRADIENT * float(answer)
    expect(low >= FLOAT16.min_normal, f"1e-8 becomes {low:.3g}, under float16's smallest normal number, 6.1e-05.")
    expect(high <= FLOAT16.max, f"2 becomes {high:.6g}, over float16's largest number, 65504.")
    expect(math.frexp(answer)[0] == 0.5, f"{answer} fits, but it is no power of two, so multiplying by it rounds.")
    return "Both ends are now normal numbers. In training, this is called loss scaling."


@exercise(
    "2.3",
    "`np.frexp(v)[1]` is the exponent of v, and `np.ldexp(x, n)` is x × 2ⁿ. Bring the largest magnitude near 1.",
    returns=NUMBER,
)
def _careful_mean(answer: Any) -> str:
    asked = []

    def device_mean(values: Array) -> Any:
        asked.append(values)
        return flush(flush(np.asarray(values, np.float32)).mean(keepdims=True))[0]

    for row in ([1e-40, 3e-40], [1.0, 2.0, 6.0], [0.0, -4e-42], [3e-38, 0.0, 0.0, 0.0], [1e30, 3e30], [0.0, 0.0]):
        asked.clear()
        x = np.array(row, np.float32)
        wanted = float(x.mean(dtype=np.float64))
        given = float(answer(x, device_mean))
        expect(asked, "Let `device_mean` do the averaging. Your part is what goes into it, and what comes out.")
        expect(
            math.isclose(given, wanted, rel_tol=1e-6, abs_tol=2e-45),
            f"For {row} you gave {given:.4g}, but the mean is {wanted:.4g}.",
        )
    return "A scale taken from the data works at both ends of the range. That is the idea of `full_range`."


@exercise("3.1", "A term is lost when it meets a much larger total. When is the total small?", value=NUMBERS)
def _reordered(answer: Any) -> str:
    terms = np.asarray(answer, np.float32).ravel()
    expect(np.array_equal(np.sort(terms), np.sort(_TERMS)), "Use the same six numbers, each of them once.")
    total = np.add.accumulate(terms)[-1]
    expect(total == 10, f"From left to right, that order gives {total:g} in float32, not 10.")
    return "The large terms cancel before the small ones can be lost in them."


@dataclass(frozen=True)
class _Partial:
    """Stands for a sum of the terms at some positions. Only the check's `add` can join two."""

    positions: tuple[int, ...]
    depth: int = 0

    def __add__(self, other: object) -> NoReturn:
        raise NotYet("Do every addition with `add(a, b)`. The check cannot follow `+` or `sum`.")

    __radd__ = __add__


_SUM = Form("a term, or what `add` returned", lambda value: isinstance(value, _Partial))


def _add(a: Any, b: Any) -> _Partial:
    # A total may start at 0, and a level may be padded with it.
    expect(a is not None and b is not None, "You gave `add` a `None`. Is a `return` missing?")
    parts = [_SUM.require(part, "What you gave `add` is") for part in (a, b) if not (NUMBER.fits(part) and part == 0)]
    parts = [part for part in parts if part.positions]
    depth = max((part.depth for part in parts), default=0) + (len(parts) == 2)
    return _Partial(tuple(position for part in parts for position in part.positions), depth)


@exercise("3.2", "Sum each half of the list, and add the two results. What if the length is 1, or odd?", returns=_SUM)
def _tree_sum(answer: Any) -> str:
    for count in (8, 1, 2, 7, 100, 1000):
        total = answer([_Partial((position,)) for position in range(count)], _add)
        expect(
            sorted(total.positions) == list(range(count)),
            f"Each of {count} terms should be added once. You added {len(total.positions)}, "
            f"and left out {count - len(set(total.positions))}.",
        )
        levels = (count - 1).bit_length()
        expect(
            total.depth <= 2 * levels and (count != 8 or total.depth == levels),
            f"With {count} terms, one goes through {total.depth} additions. A tree needs only {levels}.",
        )
    return f"Of {count:,} terms, none goes through more than {total.depth} additions."


@exercise(
    "3.3", "Try `lost(1e20, 1.0)` and `lost(1.0, 1e20)` on paper. Which term must be taken off first?", returns=NUMBER
)
def _lost(answer: Any) -> str:
    for a, b in ((1e20, 1.0), (1.0, 1e20), (-1e20, 3.0), (3.0, -1e20), (0.1, 0.2), (0.1, -1000.3), (2.0, 2.0)):
        exact, given = float(Fraction(a) + Fraction(b) - Fraction(a + b)), float(answer(a, b))
        expect(given == exact, f"For {a} + {b} you gave {given}, but rounding lost {exact}.")
    return "The rounded sum and your value add up to the exact sum, whichever term is larger."


@exercise("4.1", "A count of ones stalls where the gap is 2. Where is the gap twice 1/64?", value=NUMBER)
def _clock(answer: Any) -> str:
    tick = np.float16(1 / 64)
    stop, given = float(np.add.accumulate(np.full(10_000, tick))[-1]), float(answer)
    expect(not given < stop, f"At {given:g} seconds the clock has not stopped yet.")
    expect(given == stop, f"The clock never gets as far as {given:g} seconds.")
    return f"From {stop:g} the gap is two ticks, so one tick is a tie, and it rounds back."


@exercise("4.2", "Which of the total, the count and the mean can be too large for float16?", returns=NUMBER)
def _mean16(answer: Any) -> str:
    samples = {
        "5,000 ones": np.ones(5000),
        "1,000 values from 50 to 250": np.linspace(50, 250, 1000),
        "70,000 values from -0.003 to 0.001": np.linspace(-0.003, 0.001, 70_000),
        "[60000, 60000, 30000]": np.array([60000, 60000, 30000]),
    }
    for name, values in samples.items():
        x = values.astype(np.float16)
        exact, given = x.mean(dtype=np.float64), answer(x)
        gap = abs(float(np.spacing(np.float16(exact))))
        expect(abs(float(given) - exact) <= 2 * gap, f"For {name} you gave {float(given):g}, not {exact:.4g}.")
        dtype = np.asarray(given).dtype
        expect(dtype == np.float16, f"The value is right, but it is a {dtype}. Round it to float16 at the end.")
    return "Your total neither stalls nor overflows, and the answer is still a float16."


@exercise("4.3", "How many bits does the total need? And what does `-7 // 2` give?", returns=NUMBER)
def _integer_mean(answer: Any) -> str:
    top = 2**31 - 1
    for values in ([3, 4], [top, top, top - 1], [-3, -4], [-4, -4], [-top, -top, -5], [top, -top, 2], [-1, 0, 0]):
        exact, given = int(Fraction(sum(values), len(values))), answer(np.array(values, np.int32))
        expect(float(given) == exact, f"For {values} you gave {given}, not {exact}.")
    return "Your total does not wrap, and the fraction is dropped towards zero."
