"""The FloatInspector's numerics against fractions, struct and ml_dtypes, and the widget without a browser."""

import base64
import json
import math
import random
import struct
import time
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from opscope import OpscopeError
from opscope.tensors import FORMATS
from opscope.views.float_bits import Float, nearest
from opscope.views.floats import FloatView
from opscope.views.number_text import Number, as_text, decimal, parse, spell
from opscope_widgets import FloatInspector

FLOATS = [entry for entry in FORMATS.values() if entry.is_float]
SMALL = [entry for entry in FLOATS if entry.bits <= 8]


def exact(value):
    return Number(value < 0, abs(Fraction(value)))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.1", Fraction(1, 10)),
        (" -1 / 3 ", Fraction(-1, 3)),
        ("2^-149", Fraction(1, 2**149)),
        ("3 × 2**−4", Fraction(3, 16)),
        ("1 + 2^-24 - 1E-3", 1 + Fraction(1, 2**24) - Fraction(1, 1000)),
        ("-0x1.8p3", -12),
        ("65_536", 65536),
        ("−16,777,216.5", Fraction(-33554433, 2)),
        ("65,504 + 2⁻¹²⁶", 65504 + Fraction(1, 2**126)),
        ("6.1 × 10⁻⁵", Fraction(61, 10**6)),
        (".5e400", 5 * 10**399),
        (str(Decimal.from_float(5e-324)), Fraction(5e-324)),
    ],
    ids=lambda given: str(given)[:20],
)
def test_text_is_read_exactly(text, value):
    assert parse(text) == exact(value)


@pytest.mark.parametrize(
    "value",
    [
        *(
            "",
            "1e999999999",
            "2^-999999999",
            "0x1p99999999",
            "1/0",
            "1 2",
            "0,125",
            "1,5",
            "1.2.3",
            "1+",
            "9^9^9",
            "abs(1)",
            "٣",
            None,
            [1],
        ),
        *("9" * 1400 + "x", "9" * 10**6, pytest.param(10**5000, id="a huge integer"), 1j, np.ones(2)),
    ],
    ids=lambda given: str(given)[:20],
)
def test_bad_values_are_refused_at_once(value):
    start = time.process_time()
    with pytest.raises(OpscopeError):
        as_text(value)
    assert time.process_time() - start < 0.5


def test_python_numbers_mean_what_was_written():
    assert [as_text(x) for x in (0.1, -0.0, 3, 2.0**-150, -math.inf)] == ["0.1", "-0", "3", "2^-150", "-inf"]
    for value in (np.float32(0.1), 0.1 + 0.2, np.float16(1e-7), np.array([0.3], "bfloat16")):
        assert parse(as_text(value)) == exact(np.asarray(value, np.float64).item())


@pytest.mark.parametrize("target", SMALL, ids=str)
def test_every_pattern_survives_text_and_is_the_product_shown(target):
    for bits in range(2**target.bits):
        stored = Float(target, bits)
        text = spell(stored.number)
        assert nearest(parse(text), target) == stored
        if bits % 7 == 0 and math.isfinite(stored.value):
            shown = {k: v[0] for k, v in FloatView(text, target.name).describe([])["readings"].items()}
            power = int(shown["exponent"][1:].translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")))
            sign = -1 if shown.get("sign") == "−1" else 1
            assert sign * float(shown.get("mantissa", 1)) * 2.0**power == stored.value


@pytest.mark.parametrize("target", SMALL, ids=str)
def test_every_gap_is_stepped_over_and_split_at_its_middle(target):
    values = np.arange(2**target.bits, dtype=np.uint8).view(target.dtype).astype(np.float64)
    grid = sorted(set(values[np.isfinite(values)].tolist()))
    for low, high in pairwise(grid):
        middle, hair = (Fraction(low) + Fraction(high)) / 2, Fraction(1, 10**90)
        below, tie, above = (nearest(exact(middle + nudge), target) for nudge in (-hair, 0, hair))
        assert (below.value, above.value, below.step(1).value) == (low, high, high)
        assert tie == (below if below.bits % 2 == 0 and target.mantissa_bits else above)


@pytest.mark.parametrize(("name", "code"), [("float16", "e"), ("float32", "f"), ("float64", "d")])
def test_rounding_agrees_with_struct(name, code):
    rng, target = random.Random(1), FORMATS[name]
    for _ in range(300):
        text = f"{rng.uniform(-6, 6):.25f}e{rng.randint(int(math.log10(target.min_subnormal)) - 2, 4)}"
        stored = nearest(parse(text if code == "d" else float(text).hex()), target)
        assert stored.bits == int.from_bytes(struct.pack(f">{code}", float(text)), "big")
        assert parse(spell(stored.number)) == Number.of(stored.value)


@pytest.mark.parametrize(
    ("text", "name", "stored", "kind"),
    [
        ("1 + 2^-24 + 2^-80", "float32", "1.00000011920…", "normal"),  # Through float64 it would be 1.
        ("2^-150", "float32", "0", "zero"),
        ("-1e-50", "float32", "−0", "zero"),
        ("2^-24", "float16", "5.96046447753…e−8", "subnormal"),
        ("65519.99", "float16", "65504", "normal"),
        ("65520", "float16", "∞", "overflowed"),
        ("464", "float8_e4m3fn", "448", "normal"),
        ("465", "float8_e4m3fn", "NaN", "overflowed"),
        ("-inf", "float4_e2m1fn", "−6", "overflowed"),
        ("nan", "float4_e2m1fn", "", "no NaN"),
        ("-1", "float8_e8m0fnu", "NaN", "NaN"),
    ],
)
def test_the_edges_of_the_range(text, name, stored, kind):
    (row,) = FloatView(text, name).describe([name])["rows"]
    assert (row["stored"], row["kind"]) == (stored, kind)


@pytest.mark.parametrize("target", FLOATS, ids=str)
def test_the_number_line_puts_the_number_in_the_band_of_its_value(target):
    for text in ("0", "-0", "0.1", "-1/3", "1e-40", "1e2000", "-1e-2000", "inf", "-inf", "nan", as_text(target.max)):
        view = FloatView(text, target.name).describe([target.name])
        json.dumps(view, allow_nan=False)
        if (line := view["line"]) and view["rows"][0]["kind"] not in ("overflowed", "infinite", "NaN"):
            (chosen,) = [point for point in line["points"] if point["chosen"]]
            assert chosen["from"] <= line["at"] <= chosen["to"]
            assert len({point["label"] for point in line["points"]}) == len(line["points"])


def test_digits_are_cut_and_never_rounded():
    assert [decimal(Fraction(x), 4) for x in ("2/3", "1200", "123456", "1e-9")] == [
        "0.6666…",
        "1200",
        "1.234…e5",
        "1e−9",
    ]


def test_the_widget_flips_steps_and_keeps_its_value_after_a_mistake():
    inspector = FloatInspector(1, dtype=np.float16, formats=["bf16"])
    inspector.step()
    assert inspector.stored == np.nextafter(np.float16(1), np.float16(2))
    inspector.flip(14)
    assert math.isnan(inspector.stored)
    inspector.flip(14)
    for trait, bad in (("value", "one"), ("dtype", "int8")):
        with pytest.raises(OpscopeError, match=bad):
            setattr(inspector, trait, bad)
    assert (inspector.value, inspector.dtype) == ("1.0009765625", "float16")
    assert [row["name"] for row in inspector._view["rows"]] == ["bfloat16", "float16"]
    assert base64.b64decode(inspector._repr_mimebundle_()[0]["image/png"]).startswith(b"\x89PNG")
