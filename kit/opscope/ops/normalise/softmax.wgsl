{# The statistics are the row's maximum, and its sum of exp(x - maximum) less the maximum's own 1. #}
{% set phases = {"two_pass": ["peak", "total"], "naive": ["total"]}.get(method, ["running"]) %}
fn peak_start() -> Stats { return Stats(negate(infinity())); }
fn peak_lift(x: T, stats: Stats) -> Stats { return Stats(x); }
fn peak_merge(a: Stats, b: Stats) -> Stats { return Stats(safe_max(a.x, b.x)); }
fn peak_end(acc: Stats, stats: Stats) -> Stats { return acc; }

fn total_start() -> Stats { return Stats(); }
fn total_lift(x: T, stats: Stats) -> Stats {
  return select(Stats({{ "safe_exp" if method == "naive" or (logarithm and method != "runs") else "exp_term" }}(x - stats.x), 0.0, 0.0, 0.0), Stats(0.0, 1.0, 0.0, 0.0), {{ "false" if method == "naive" else "equal(x, stats.x)" }});
}
fn total_merge(a: Stats, b: Stats) -> Stats { return a + b; }
fn total_end(acc: Stats, stats: Stats) -> Stats { return Stats(stats.x, acc.x + opaque(acc.y - 1.0), acc.x, 0.0); }

fn running_start() -> Stats { return Stats(negate(infinity()), -1.0, 0.0, 0.0); }
fn running_lift(x: T, stats: Stats) -> Stats { return Stats(x, 0.0, 0.0, 0.0); }
fn running_merge(a: Stats, b: Stats) -> Stats {
  let a_leads = is_nan(a.x) || less(b.x, a.x);
  let high = select(b, a, a_leads);
  let low = select(a, b, a_leads);
{% if method == "unguarded_online" %}
  let gap = low.x - opaque(high.x);
{% else %}
  // Equal infinities have no difference to take.
  let gap = select(low.x - high.x, T(0), equal(low.x, high.x));
{% endif %}
  return Stats(high.x, high.y + opaque(opaque(1.0 + low.y) * safe_exp(gap)), 0.0, 0.0);
}
fn running_end(acc: Stats, stats: Stats) -> Stats { return acc; }

fn peak_key(x: T) -> Bits { return select(sort_key(x), ALL_ONES, is_nan(x)); }
fn of_run({% for j in range(RUN) %}x{{ j }}: T, {% endfor %}) -> Stats {
  // The highest sort key is the maximum, once NaN has been given the highest of all.
  let peak = Stats(from_sort_key({{ folded("max", "peak_key(x%(i)d)", RUN) }}));
  return total_end({{ folded("total_merge", "total_lift(x%(i)d, peak)", RUN) }}, peak);
}

// Without a finite maximum, the whole row is NaN. A sound softmax multiplies by the reciprocal of its sum.
fn finish(row: u32, stats: Stats) -> Stats {
{% if method == "naive" %}
  let factor = {{ "safe_log(stats.z)" if logarithm else "stats.z" }};
{% else %}
  let factor = {{ "safe_log1p(stats.y)" if logarithm else "safe_div(T(1), 1.0 + stats.y)" }};
{% endif %}
  return Stats(stats.x, select(not_a_number(), factor, is_finite(stats.x)), 0.0, 0.0);
}
fn normalised(stats: Stats, x: T) -> T {
{% if logarithm %}
  return opaque(x - stats.x) - stats.y;
{% elif method == "naive" %}
  return safe_div(safe_exp(x), stats.y);
{% else %}
  let decay = growth_of(x - stats.x);
  let y = decayed(opaque(1.0 + decay.m) * stats.y, decay.shift);
  return select(y, stats.y, is_nan(stats.y));
{% endif %}
}
fn report(row: u32, stats: Stats) {}
