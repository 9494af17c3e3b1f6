{# Integer functions. Everything wraps around, and a remainder by 0 is 0. #}
fn safe_sign(x: T) -> T { return T(x > T(0)) - T(is_negative(x)); }
fn leak(x: T, slope: T) -> T { return select(x, slope * x, is_negative(x)); }
fn clip(x: T, low: T, high: T) -> T { return min(max(x, low), high); }

fn truncated_remainder(a: T, b: T) -> T { return select(a - safe_div(a, b) * b, T(0), b == T(0)); }
fn floored_remainder(a: T, b: T) -> T {
  let rest = truncated_remainder(a, b);
  return select(rest, rest + b, rest != T(0) && is_negative(rest) != is_negative(b));
}

// A negative exponent leaves the integer part of a fraction: 0, unless the base is 1 or -1.
fn safe_pow(x: T, y: T) -> T {
  var power = T(1);
  var base = x;
  for (var bits = bitcast<Bits>(y); bits != Bits(0); bits >>= 1u) {
    if ((bits & Bits(1)) != Bits(0)) { power *= base; }
    base *= base;
  }
  return select(power, T(0), is_negative(y) && magnitude(x) != T(1));
}

// A count that is negative or past the width shifts every bit out.
fn shift_left(x: T, count: T) -> T { return select(T(0), x << u32(count), bitcast<Bits>(count) < Bits({{ F.bits }})); }
fn shift_right(x: T, count: T) -> T {
  return select(T(0) - T(is_negative(x)), x >> u32(count), bitcast<Bits>(count) < Bits({{ F.bits }}));
}
