"""Lessons 12 to 14: flash attention, four-bit weights, and a whole model in float16."""

import math
from typing import Any

import numpy as np

from ..runner.frames import data_frame
from ..tensors import FLOAT32, Array
from .checking import NUMBER, NUMBERS, TRUTH, Form, exercise, expect

_MODULE = Form("one module's name, or `None`", lambda value: isinstance(value, str | None))


def _part(scores: Array, values: Array) -> tuple[float, float, float]:
    powers = np.exp(scores - scores.max())
    return float(scores.max()), float(powers.sum()), float(powers @ values)


@exercise(
    "12.1",
    "Each part was shifted by its own peak. Bring both to the higher one, with factors of at most 1.",
    returns=NUMBERS,
)
def _merge(merge: Any) -> str:
    values = np.array([10.0, 20.0, -5.0, 40.0])
    for row in ([0, 1, 2, 3], [3, 1, 0, 2], [2, 0, 2, 1], [0, 1, 2000, 2001], [-1000, -1001, -3000, -3001]):
        scores = np.array(row, np.float64)
        first, second = _part(scores[:2], values[:2]), _part(scores[2:], values[2:])
        given, wanted = np.asarray(merge(first, second), np.float64), _part(scores, values)
        expect(given.shape == (3,), "Return three numbers: the peak, the total and the weighted sum.")
        for name, one, right in zip(("peak", "total", "weighted sum"), given, wanted, strict=True):
            expect(
                math.isclose(one, right, rel_tol=1e-6),
                f"For the peaks {first[0]:g} and {second[0]:g}, your {name} is {one:.7g}; it should be {right:.7g}.",
            )
    return "Parts can now merge in any order, so any number of threads can share the keys."


@exercise(
    "12.2",
    "−∞ minus −∞ is NaN. A hidden block adds nothing, so it need not change anything, not even the peak. "
    "What is `total` if every block is hidden?",
    returns=NUMBER,
)
def _masked_blocks(attend: Any) -> str:
    hidden, values = [-math.inf] * 2, np.array([[10.0, 20.0], [-5.0, 40.0], [7.0, 1.0]])
    for rows in (
        [[0, 1], [3, 2], [1, 4]],
        [hidden, [1, 2], [3, 0]],
        [[1, 2], hidden, [-math.inf, 3]],
        [hidden, hidden, [-2000, -2001]],
        [hidden, [-1e35, -1e35], hidden],
        [[0, 1], [2000, 2001], hidden],
        [hidden] * 3,
    ):
        scores = np.array(rows, np.float64)
        _, total, weighted = _part(scores.ravel(), values.ravel()) if np.isfinite(scores).any() else (0, 1, 0)
        given, right = float(attend(zip(scores, values.copy(), strict=True))), weighted / total
        expect(
            math.isclose(given, right, rel_tol=1e-6), f"For the scores {rows} you gave {given:.7g}, not {right:.7g}."
        )
    return "A hidden block leaves no trace, wherever it comes and however low the other scores are."


@exercise(
    "12.3",
    "A product of float16 arrays is rounded to float16. Widen before that, and round only at the end.",
    returns=NUMBERS,
)
def _weights(weights: Any) -> str:
    rng = np.random.default_rng(12)
    for size in (0, 3, 10, 33):
        # The keys are alike, so that several have a weight even where the scores are large.
        query = (size + rng.normal(size=64)).astype(np.float16)
        keys = (size + rng.normal(size=(12, 64)) / max(size, 1)).astype(np.float16)
        scores = keys.astype(np.float64) @ query.astype(np.float64) / 8
        powers = np.exp(scores - scores.max())
        given, wanted = np.asarray(weights(query, keys)), powers / powers.sum()
        expect(given.shape == wanted.shape, f"For {len(keys)} keys you gave the shape {given.shape}.")
        expect(given.dtype == np.float16, f"Your weights are {given.dtype}, not float16.")
        right = np.abs(given - wanted) <= 5e-3 * wanted + 1e-4
        at = int(right.argmin())
        expect(right.all(), f"For the score {scores[at]:.2f}, your weight is {given[at]:.4g}, not {wanted[at]:.4g}.")
    return "The scores keep their digits until the shift has made them small."


@exercise(
    "13.1",
    "`packed & 15` and `packed >> 4` are the two codes, and they take turns. In `uint8`, what is 3 − 8?",
    returns=NUMBERS,
)
def _unpack(unpack: Any) -> str:
    for row, scale in (([0x98], 1.0), ([0xF9, 0xAC], 0.5), ([0x03, 0x80, 0x7F], 0.25)):
        wanted = [(code - 8) * scale for byte in row for code in (byte % 16, byte // 16)]
        given = np.asarray(unpack(np.array(row, np.uint8), scale), np.float64).tolist()
        shown = ", ".join(f"0x{byte:02X}" for byte in row)
        expect(given == wanted, f"For the bytes [{shown}] and the scale {scale:g} you gave {given}, not {wanted}.")
    return "Both codes come out in order, and those below the zero point are negative."


@exercise(
    "13.2",
    "One weight is typically off by its scale ÷ √12, and `x` multiplies that. Such errors add as squares.",
    returns=NUMBER,
)
def _quantisation_noise(noise: Any) -> str:
    rng = np.random.default_rng(13)
    cases = {
        "one block": (rng.normal(size=32), np.array([0.5])),
        "32 blocks with equal scales": (rng.normal(size=1024), np.full(32, 0.01)),
        "a block with a large scale": (rng.normal(size=128), np.array([0.01, 0.01, 1, 0.01])),
        "large inputs where the scale is small": (np.repeat([100.0, 1.0], 32), np.array([0.001, 0.2])),
    }
    for name, (x, scales) in cases.items():
        given, right = float(noise(x.copy(), scales.copy())), math.hypot(*x * scales.repeat(32)) / math.sqrt(12)
        expect(abs(given - right) <= 0.1 * right, f"For {name} you gave {given:.3g}, and σ is {right:.3g}.")
    return "An output suffers most where large inputs meet a large scale."


@exercise(
    "13.3",
    "The kernel never saw `original`. Allow float32's noise, as a share of the outputs' typical size: "
    "a single output may be close to zero.",
    returns=TRUTH,
)
def _kernel_test(is_right: Any) -> str:
    rng = np.random.default_rng(13)
    for size in (1, 1e-9, 1e6):
        x, original = rng.normal(0, size, (16, 512)).astype(np.float32), rng.normal(size=(32, 512)).astype(np.float32)
        scales = np.abs(original).reshape(32, -1, 32).max(axis=2).repeat(32, axis=1) / 7
        restored = np.round(original / scales) * scales
        for name, output, right in (
            ("a correct kernel", x @ restored.T, True),
            ("a correct kernel that adds from left to right", (x[:, None] * restored).cumsum(axis=2)[..., -1], True),
            ("a kernel that drops its last term", x[:, :-1] @ restored[:, :-1].T, False),
            ("a kernel whose scales are 1% too large", 1.01 * x @ restored.T, False),
            ("a kernel that gives NaN", np.full((16, 32), np.nan, np.float32), False),
            ("a kernel that gives one NaN", np.where(np.arange(512).reshape(16, 32), x @ restored.T, np.nan), False),
        ):
            given = bool(is_right(output, x.copy(), original.copy(), restored.copy()))
            expect(given == right, f"With inputs of about {size:g}, you {'pass' if given else 'fail'} {name}.")
    return "Your test allows only the kernel's own noise, so it sees bugs far smaller than the quantisation error."


@exercise(
    "14.1", "`peak` times float32's end is the op's largest value. Take the first that is over 65,504.", returns=_MODULE
)
def _first_to_overflow(first: Any) -> str:
    for values, right in (([3, 7e4, 9e5, 1], "b"), ([3, 6e4, 40, 1], None), ([1, 2, 65_000, 66_000], "d")):
        given = first(data_frame({"module": list("abcd"), "op": "linear", "peak": np.divide(values, FLOAT32.max)}))
        listed = ", ".join(f"{name} {value:,.0f}" for name, value in zip("abcd", values, strict=True))
        remark = " Is a `return` missing?" if given is None else ""
        expect(given == right, f"Where the largest values are {listed}, you gave {given!r}, not {right!r}.{remark}")
    return "One trace in float32 tells you whether float16 will hold the model, and where it will not."


@exercise(
    "14.2",
    "A clamp loses what is too large. Widen both matrices before the product, and round after the norm.",
    returns=NUMBERS,
)
def _normalised_product(product: Any) -> str:
    rng = np.random.default_rng(14)
    for size in (1, 200, 2000):
        x, weights = rng.normal(0, 30, (6, 64)).astype(np.float16), rng.normal(size=(64, 16))
        weights = (weights * np.where(np.arange(16) < 2, size, 1)).astype(np.float16)
        exact = x.astype(np.float64) @ weights.astype(np.float64)
        given, wanted = np.asarray(product(x, weights)), exact / np.sqrt(np.mean(exact**2, axis=1, keepdims=True))
        expect(given.shape == wanted.shape, f"You gave the shape {given.shape}, not {wanted.shape}.")
        expect(given.dtype == np.float16, f"Your result is {given.dtype}, not float16.")
        right = np.abs(given - wanted) <= 5e-3 * np.abs(wanted) + 1e-5
        at = np.unravel_index(right.argmin(), right.shape)
        peak = np.abs(exact[at[0]]).max()
        expect(right.all(), f"In a row that reaches {peak:,.0f}, you gave {given[at]:.4g}, not {wanted[at]:.4g}.")
    return "The large channels keep their size until the norm has brought them back into range."
