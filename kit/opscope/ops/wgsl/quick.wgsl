{# Short formulas for ordinary float32 values. They stay within 4 ULP where the driver's division rounds
   correctly, and for gelu, where its fma rounds only once. #}
// `holds` is false for an input that needs the careful formula.
struct Quick { value: T, holds: bool }

// Zero, or a size from 2^-60 up to the limit.
fn is_moderate(x: T, limit: T) -> bool {
  return (magnitude_bits(x) - 1u >= bitcast<u32>(0x1p-60f)) & (magnitude_bits(x) < bitcast<u32>(limit));
}

// exp(r) - 1 for a reduced argument. A minimax fit keeps its relative error under 1.4e-8.
fn short_growth(r: T, shifted: T) -> Growth {
  let series = fma(fma(fma(fma(0.0013882507, r, 0.008366596), r, 0.0416672), r, 0.16666543), r, 0.49999997);
  return Growth(fma(r * r, series, r), bitcast<u32>(shifted) << 23u);
}
fn quick_growth(x: T) -> Growth {
  let shifted = opaque(fma(x, {{ 1 / math.log(2) }}, SHIFT));
  let k = opaque(shifted - SHIFT);
  return short_growth(fma(k, -LN2_LOW, opaque(fma(k, -LN2_HIGH, x))), shifted);
}
fn plus_exp(addend: T, growth: Growth) -> T { return fma(power_of(growth), growth.m, opaque(power_of(growth) + addend)); }

// A driver that flushes gives zero, infinity or NaN for a subnormal on either side. Such a zero wraps around here.
fn quick_div(a: T, b: T) -> Quick {
  let quotient = a / b;
  return Quick(quotient, (bitcast<u32>(quotient) << 1u) - min(bitcast<u32>(a) << 1u, 0x02000000u) < 0xfc000000u);
}

fn quick_exp(x: T) -> Quick {
  let growth = quick_growth(x);
  return Quick(bitcast<T>(bitcast<u32>(1.0 + growth.m) + growth.shift), magnitude_bits(x) < bitcast<u32>(87.0f));
}

fn quick_sigmoid(x: T) -> Quick { return Quick(1.0 / plus_exp(1.0, quick_growth(-x)), magnitude_bits(x) < bitcast<u32>(80.0f)); }

fn quick_tanh(x: T) -> Quick {
  let t = opaque(plus_exp(-1.0, quick_growth(2.0 * magnitude(x))));
  return Quick(bitcast<T>(bitcast<u32>(t / (t + 2.0)) | (bitcast<u32>(x) & SIGN)), is_moderate(x, 40.0));
}

{% set linear = math.sqrt(8 / math.pi) %}
{% set cubic = 0.044715 * linear %}
{% set linear_high = (linear * 2 ** 19) | round / 2 ** 19 %}
{% set cubic_high = (cubic * 2 ** 27) | round / 2 ** 27 %}
// x / (1 + exp(-x * slope)). exp magnifies the slope's error a hundredfold, so fma keeps what each rounding loses.
fn quick_gelu(x: T) -> Quick {
  let square = opaque(x * x);
  let slope = opaque(fma(square, {{ cubic_high }}, {{ linear_high }}));
  let constants_rest = fma(square, {{ cubic - cubic_high }}, {{ linear - linear_high }});
  let slope_rest = fma(square, {{ cubic_high }}, opaque({{ linear_high }} - slope));
  let rest = slope_rest + fma({{ cubic_high }}, fma(x, x, -square), constants_rest);
  let shifted = opaque(fma(x * slope, {{ -1 / math.log(2) }}, SHIFT));
  let k = opaque(shifted - SHIFT);
  let r = opaque(fma(-x, slope, k * -LN2_HIGH)) - fma(k, LN2_LOW, x * rest);
  return Quick(x / plus_exp(1.0, short_growth(r, shifted)), is_moderate(x, 9.5));
}
