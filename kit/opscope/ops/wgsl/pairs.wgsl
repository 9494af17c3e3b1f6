{# Twice the working precision, as an unevaluated sum of two floats. #}
alias Pair = vec2<T>;

fn two_sum(a: T, b: T) -> Pair {
  let sum = opaque(a + b);
  let shifted = opaque(sum - a);
  return Pair(sum, opaque(opaque(a - opaque(sum - shifted)) + opaque(b - shifted)));
}
fn pair_of(high: T, low: T) -> Pair {
  let sum = opaque(high + low);
  return Pair(sum, opaque(low - opaque(sum - high)));
}
fn single(x: T) -> Pair { return Pair(opaque(x), 0.0); }
fn pair_add(a: Pair, b: Pair) -> Pair {
  let sum = two_sum(opaque(a.x), opaque(b.x));
  return pair_of(sum.x, opaque(sum.y + opaque(a.y + b.y)));
}
fn pair_mul(a: Pair, b: Pair) -> Pair {
  let product = two_product(a.x, b.x);
  return pair_of(product.x, opaque(opaque(product.y) + opaque(a.x * b.y + a.y * b.x)));
}
fn pair_div(a: Pair, b: Pair) -> Pair {
  let guess = opaque(a.x / b.x);
  return pair_of(guess, opaque(pair_add(a, -pair_mul(b, single(guess))).x / b.x));
}
