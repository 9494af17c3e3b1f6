// The exponent is an integer beside the float, so nothing flushes or overflows on the way.
alias Acc = Scaled;

fn identity() -> Acc { return split(T({{ 1 if recipe.combine == "product" else 0 }})); }
fn lift(bits: {{ raw }}, index: u32) -> Acc {
  let x = split({{ "magnitude" if recipe.term == "abs" }}(decode_{{ x }}(bits)));
  return {{ "scaled_mul(x, x)" if recipe.term == "square" else "x" }};
}
fn merge(a: Acc, b: Acc) -> Acc { return scaled_{{ "mul" if recipe.combine == "product" else "add" }}(a, b); }
fn finish(at: u32, acc: Acc) {
  store_y(at, {{ {"none": "join(acc)", "mean": "join(scaled_div(acc, split(T(max(params.count, 1u)))))", "sqrt": "join(scaled_sqrt(acc))", "log": "scaled_log(acc, T(0))"}[recipe.finish] }});
}
