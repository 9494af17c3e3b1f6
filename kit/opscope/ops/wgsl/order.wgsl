{# Ordering by bits. A driver's own comparisons take subnormals as zero, and lose NaN. #}
{% set sign = (2 ** (F.bits - 1)) | word(F.bits) %}
const SIGN = {{ sign }};
const ALL_ONES = {{ (2 ** F.bits - 1) | word(F.bits) }};

// An unsigned integer that sorts as the value does{{ ", with -0 just under +0" if F.is_float }}.
fn sort_key(x: T) -> Bits {
  let bits = bitcast<Bits>(x);
{% if F.is_float %}
  return bits ^ select(SIGN, ALL_ONES, bits >= SIGN);
{% else %}
  return bits{{ " ^ SIGN" if F.kind == "int" }};
{% endif %}
}
fn from_sort_key(key: Bits) -> T {
{% if F.is_float %}
  return bitcast<T>(key ^ select(ALL_ONES, SIGN, key >= SIGN));
{% else %}
  return bitcast<T>(key{{ " ^ SIGN" if F.kind == "int" }});
{% endif %}
}

{% if F.is_float %}
// The sort key under which the two zeros are equal.
fn compare_key(x: T) -> Bits { return select(sort_key(x), SIGN, is_zero(x)); }
fn less(a: T, b: T) -> bool { return compare_key(a) < compare_key(b) && !is_nan(a) && !is_nan(b); }
fn equal(a: T, b: T) -> bool { return compare_key(a) == compare_key(b) && !is_nan(a); }
fn safe_max(a: T, b: T) -> T { return select(b, a, is_nan(a) || (sort_key(a) > sort_key(b) && !is_nan(b))); }
fn safe_min(a: T, b: T) -> T { return select(b, a, is_nan(a) || (sort_key(a) < sort_key(b) && !is_nan(b))); }
{% else %}
fn is_nan(x: T) -> bool { return false; }
fn opaque(x: T) -> T { return x; }
fn compare_key(x: T) -> Bits { return sort_key(x); }
fn less(a: T, b: T) -> bool { return a < b; }
fn equal(a: T, b: T) -> bool { return a == b; }
fn safe_max(a: T, b: T) -> T { return max(a, b); }
fn safe_min(a: T, b: T) -> T { return min(a, b); }
fn is_negative(x: T) -> bool { return x < T(0); }
fn negate(x: T) -> T { return T(0) - x; }
fn magnitude(x: T) -> T { return select(x, negate(x), is_negative(x)); }

// Toward zero, and 0 for a divisor of 0. Unsigned, because drivers disagree on signed remainders.
fn safe_div(a: T, b: T) -> T {
  let quotient = bitcast<T>(bitcast<Bits>(magnitude(a)) / max(bitcast<Bits>(magnitude(b)), Bits(1)));
  return select(select(quotient, negate(quotient), is_negative(a) != is_negative(b)), T(0), b == T(0));
}
{% endif %}
