{# Activations, arranged so that nothing cancels, overflows or underflows on the way. #}
{% from "wgsl/macros.wgsl" import pair_series %}
{% set wide = F.bits == 64 %}
fn is_below_zero(x: T) -> bool { return less(x, T(0)); }
fn leak(x: T, slope: T) -> T { return select(x, join(scaled_mul(split(slope), split(x))), is_below_zero(x)); }

// A pair times x times 2^exponent. Where x is infinite and the factor has vanished, the limit is 0.
fn times(x: T, factor: Pair, exponent: i32) -> T {
  if (is_infinite(x) && exponent < -200) { return with_sign(T(0), is_negative(x)); }
  if (is_between(magnitude(x), 1e-9, 1e9) && is_between(factor.x, 1e-3, 1e3)) {
    return with_sign(scale_moderate(pair_mul(single(magnitude(x)), factor).x, exponent), is_negative(x));
  }
  let s = split(x);
  return select(x, scale(pair_mul(single(s.m), factor).x, s.e + exponent), is_ordinary(x));
}

// sigmoid(z) as a pair, from exp(-|z|) = (1 + rest) * power. For a negative z, it is still to be multiplied by that power.
fn sigmoid_pair(negative: bool, rest: T, power: T) -> Pair {
  let m = pair_of(T(1), rest);
  let small = m * power;
  let top = select(Pair(1.0, 0.0), m, negative);
  let reciprocal = opaque(1.0 / opaque(1.0 + small.x));
  let q = opaque(top.x * reciprocal);
  // q is at least half of the numerator, so their difference is exact.
  let remainder = opaque(fma(-q, small.x, opaque(top.x - q))) + fma(-q, small.y, top.y);
  return Pair(q, opaque(remainder * reciprocal));
}

// x * sigmoid(z).
fn gated(x: T, z: Pair) -> T {
  let negative = is_negative(z.x);
  let decay = exp_parts(negate(magnitude(z.x)), select(-z.y, z.y, negative));
  return times(x, sigmoid_pair(negative, decay.m, power_of_two(max(decay.e, -80))), select(0, decay.e, negative));
}
fn safe_sigmoid(x: T) -> T {
  let decay = growth_of(with_sign(x, true));
  let share = sigmoid_pair(is_negative(x), decay.m, select(T(0), power_of(decay), magnitude_bits(x) < bitcast<Bits>(T(60))));
  return select(decayed(share.x + share.y, select(Bits(0), decay.shift, is_negative(x))), x, is_nan(x));
}
fn safe_swish(x: T, alpha: T) -> T {
  let z = alpha * x;
  return gated(x, select(single(z), two_product(alpha, x), magnitude(z) < 1e4 && magnitude(x) < 1e30));
}

{% set linear = math.sqrt(8 / math.pi) %}
{% set cubic = 0.044715 * linear %}
{% set linear_high = (linear * 2 ** 8) | round / 2 ** 8 %}
{% set cubic_high = (cubic * 2 ** 15) | round / 2 ** 15 %}
fn leading_12_bits(x: T) -> T { return bitcast<T>(bitcast<u32>(x) & ~0xfffu); }

// z = a (linear + cubic a^2), for |a| up to 11. exp magnifies z's error a hundredfold, so z comes in two parts:
// the first from factors of 12 bits, whose products are exact.
fn gelu_argument(a: T) -> Pair {
  let high = leading_12_bits(a);
  let low = opaque(a - high);
  let square = leading_12_bits(high * high);
  let square_rest = fma(low, a + high, opaque(fma(high, high, -square)));
  let term = opaque({{ cubic_high }} * square);
  let coarse = opaque(opaque(term + 49152.0) - 49152.0);
  let slope = opaque(coarse + {{ linear_high }});
  let slope_rest = opaque(term - coarse) + fma({{ cubic }}, square_rest, fma({{ cubic - cubic_high }}, square, {{ linear - linear_high }}));
  return Pair(high * slope, fma(low, slope, a * slope_rest));
}

// x * sigmoid(z). Past 11, the result is x or 0.
fn gelu_tanh(x: T) -> T {
  let bits = magnitude_bits(x);
  let negative = is_negative(x);
  let a = bitcast<T>(min(bits, bitcast<u32>(11.0f)));
  let z = gelu_argument(a);
  let decay = decay_of(z.x, z.y);
  let share = sigmoid_pair(negative, decay.m, select(T(0), power_of(decay), bits < bitcast<u32>(8.0f)));
  let product = decayed(fma(a, share.x, opaque(a * share.y)), select(0u, decay.shift, negative));
  // Near 0 it is x / 2, which rounds as an integer.
  let result = select(product, bitcast<T>((bits >> 1u) + (bits & (bits >> 1u) & 1u)), bits < 0x1000000u);
  return select(with_sign(result, negative), x, (bitcast<i32>(x) > bitcast<i32>(11.0f)) | is_nan(x));
}
fn safe_gelu(x: T) -> T {
  let a = min(magnitude(x), T(16));
  if (a < 2.5 || is_nan(x)) { return times(x, pair_add(single(T(0.5)), normal_middle(single(x))), 0); }
  let tail = normal_tail(a, a);
  return select(x - tail, negate(tail), is_negative(x));
}

fn safe_softplus(x: T) -> T {
  let small = safe_log1p(safe_exp(negate(magnitude(x))));
  return select(x + small, small, is_negative(x));
}

// tanh(softplus(x)) = n / (n + 2), with n = e^x (e^x + 2).
fn safe_mish(x: T) -> T {
  let growth = exp_parts(min(x, T(20)), T(0));
  let m = two_sum(T(1), growth.m);
  let power = power_of_two(max(growth.e, -80));
  let n = pair_mul(m, pair_add(m * power, single(T(2))));
  return times(x, pair_div(n, pair_add(n * power, single(T(2)))), growth.e);
}

fn safe_softsign(x: T) -> T { return select(safe_div(x, 1.0 + magnitude(x)), safe_sign(x), is_infinite(x)); }
fn safe_lisht(x: T) -> T { return select(times(magnitude(x), tanh_pair(magnitude(x)), 0), x * x, magnitude(x) < 1e-10); }

// alpha * x + beta, rounded once, so that it does not cancel near its zero.
fn affine(x: T, alpha: T, beta: T) -> T {
  let plain = alpha * x + beta;
  return select(plain, pair_add(two_product(alpha, x), single(beta)).x, less(magnitude(x), T(1e15)));
}
fn clip(x: T, low: T, high: T) -> T { return safe_min(safe_max(x, low), high); }
fn safe_hard_swish(x: T) -> T {
  let share = pair_div(two_sum(min(x, T(3)), T(3)), single(T(6)));
  return select(with_sign(T(0), true), times(x, share, 0), less(T(-3), x) || is_nan(x));
}

// (cosh(x) - 1) / x^2 and (x cosh(x) - sinh(x)) / x^3, in z = x^2: no term of either cancels.
{% call(k) pair_series("cosh_series", 12 if wide else 8, F) %}{{ 1 / math.factorial(2 * k + 2) }}{% endcall %}
{% call(k) pair_series("shrink_series", 12 if wide else 8, F) %}{{ (2 * k + 2) / math.factorial(2 * k + 3) }}{% endcall %}

fn safe_log_cosh(x: T) -> T {
  let a = magnitude(x);
  if (!less(a, T(2))) { return opaque(a - {{ math.log(2) }}) + safe_log1p(safe_exp(-2.0 * a)); }
  if (a < 1e-10) { return 0.5 * a * a; }
  let z = two_product(a, a);
  return safe_log1p(pair_mul(z, cosh_series(z)).x);
}
fn safe_tanh_shrink(x: T) -> T {
  if (!less(magnitude(x), T(2))) { return x - safe_tanh(x); }
  let s = split(x);
  let z = two_product(x, x);
  let ratio = pair_div(shrink_series(z), pair_add(single(T(1)), pair_mul(z, cosh_series(z))));
  return times(x, pair_mul(two_product(s.m, s.m), ratio), 2 * s.e);
}

// NNlib's rational approximation of tanh, and its short form of the sigmoid.
fn tanh_fast(x: T) -> T {
  let z = x * x;
  let n = 1.0 + z * (0.1346604 + z * (0.0035974074 + z * (2.2332108e-5 + z * 1.587199e-8)));
  let d = 1.0 + z * (0.4679937 + z * (0.026262015 + z * (0.0003453992 + z * 8.7767893e-7)));
  return select(safe_sign(x), x * safe_div(n, d), less(z, T(66)));
}
fn sigmoid_fast(x: T) -> T {
  let t = safe_exp(negate(magnitude(x)));
  let y = safe_div(select(T(1), t, is_negative(x)), 1.0 + t);
  return select(select(y, T(1), less(T(40), x)), T(0), less(x, T(-80)));
}
