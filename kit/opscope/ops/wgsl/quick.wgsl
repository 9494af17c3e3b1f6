{# Short formulas for ordinary float32 values. They stay within 4 ULP where the driver's division rounds correctly. #}
{% from "wgsl/macros.wgsl" import series %}
// `holds` is false for an input that needs the careful formula.
struct Quick { value: T, holds: bool }

// Zero, or a size from 2^-60 up to the limit.
fn is_moderate(x: T, limit: T) -> bool {
  return (magnitude_bits(x) - 1u >= bitcast<u32>(0x1p-60f)) & (magnitude_bits(x) < bitcast<u32>(limit));
}

// exp_series with two terms fewer. A minimax fit keeps the relative error of exp(r) - 1 under 1.4e-8.
{% call(k) series("short_series", 5) %}{{ (0.49999997, 0.16666543, 0.0416672, 0.008366596, 0.0013882507)[k] }}{% endcall %}

// The series as `growth_of` has it, for a reduced argument r.
fn short_growth(r: T, shifted: T) -> Growth {
  return Growth(opaque(fma(r * r, short_series(r), r)), bitcast<u32>(shifted) << 23u);
}
fn quick_growth(x: T) -> Growth {
  let shifted = opaque(fma(x, {{ 1 / math.log(2) }}, SHIFT));
  let k = opaque(shifted - SHIFT);
  return short_growth(fma(k, -LN2_LOW, opaque(fma(k, -LN2_HIGH, x))), shifted);
}
fn plus_exp(addend: T, growth: Growth) -> T {
  return opaque(fma(power_of(growth), growth.m, opaque(power_of(growth) + addend)));
}

fn quick_div(a: T, b: T) -> Quick { return Quick(a / b, is_moderate(a, 0x1p60f) & is_between(magnitude(b), 0x1p-60f, 0x1p60f)); }

fn quick_exp(x: T) -> Quick {
  let growth = quick_growth(x);
  return Quick(bitcast<T>(bitcast<u32>(1.0 + growth.m) + growth.shift), magnitude_bits(x) < bitcast<u32>(87.0f));
}

fn quick_sigmoid(x: T) -> Quick { return Quick(1.0 / plus_exp(1.0, quick_growth(-x)), magnitude_bits(x) < bitcast<u32>(80.0f)); }

fn quick_tanh(x: T) -> Quick {
  let t = plus_exp(-1.0, quick_growth(2.0 * magnitude(x)));
  return Quick(odd(x, t / opaque(t + 2.0)), is_moderate(x, 40.0));
}

fn quick_gelu(x: T) -> Quick {
  let z = gelu_argument(x);
  let shifted = opaque(fma(z.x, {{ -1 / math.log(2) }}, SHIFT));
  let k = opaque(shifted - SHIFT);
  let r = opaque(fma(k, -LN2_HIGH, -z.x)) - opaque(fma(k, LN2_LOW, z.y));
  return Quick(x / plus_exp(1.0, short_growth(r, shifted)), is_moderate(x, 9.5));
}
