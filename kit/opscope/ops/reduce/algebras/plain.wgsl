{# An accumulator of the working type. #}
alias Acc = T;

fn identity() -> Acc {
  return {{ {"sum": "T(0)", "product": "T(1)", "max": "negate(infinity())", "min": "infinity()"}[recipe.combine] }};
}
fn lift(bits: {{ raw }}, index: u32) -> Acc {
  let x = decode_{{ x }}(bits);
  return {{ {"x": "x", "abs": "magnitude(x)", "square": "opaque(x * x)" if kernel.ordered else "x * x"}[recipe.term] }};
}
{% set merged = {"sum": "a + b", "product": "a * b", "max": "max(a, b)", "min": "min(a, b)"}[recipe.combine] %}
fn merge(a: Acc, b: Acc) -> Acc { return {{ "opaque(%s)" % merged if kernel.ordered else merged }}; }
fn finish(at: u32, acc: Acc) {
  store_y(at, {{ {"none": "acc", "mean": "safe_div(acc, T(max(params.count, 1u)))", "sqrt": "safe_sqrt(acc)", "log": "safe_log(acc)"}[recipe.finish] }});
}
