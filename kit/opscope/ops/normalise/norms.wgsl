{# The statistics are the mean, the variance, 1 / sqrt(variance + epsilon), and a scale for x. #}
{% from "wgsl/macros.wgsl" import number %}
{% set passes = ["mean", "variance"] if centred else ["variance"] %}
{% set phases = [] if given else {"online": ["running"], "runs": ["running"], "one_pass": ["moments"], "scaled": ["peak"] + passes}.get(method, passes) %}
{% set rounded = "as_float16" if method == "float16_accumulator" else "opaque" %}
{% set staged = "as_output" if method == "staged" else "" %}
fn prepared(x: T, stats: Stats) -> T { return {{ "x * stats.w" if method == "scaled" and not given else "x" }}; }
fn per_term(total: T) -> T { return safe_div(total, T(max(params.terms, 1u))); }
fn as_output(x: T) -> T { return decode_{{ formats.y }}(encode_{{ formats.y }}(opaque(x))); }

// A power of two that brings a large row down to where its squares fit.
fn peak_start() -> Stats { return Stats(); }
fn peak_lift(x: T, stats: Stats) -> Stats { return Stats(select(T(0), magnitude(x), is_finite(x))); }
fn peak_merge(a: Stats, b: Stats) -> Stats { return max(a, b); }
fn peak_end(acc: Stats, stats: Stats) -> Stats { return Stats(0.0, 0.0, 0.0, power_of_two(-max(split(acc.x).e - 40, 0))); }

fn mean_start() -> Stats { return Stats(); }
fn mean_lift(x: T, stats: Stats) -> Stats { return Stats({{ rounded }}(prepared(x, stats))); }
fn mean_merge(a: Stats, b: Stats) -> Stats { return Stats({{ rounded }}(a.x + b.x)); }
fn mean_end(acc: Stats, stats: Stats) -> Stats { return Stats(per_term(acc.x), stats.yzw); }

fn variance_start() -> Stats { return Stats(); }
fn variance_lift(x: T, stats: Stats) -> Stats {
  let deviation = opaque(opaque(prepared(x, stats)) - stats.x);
  return Stats({{ rounded }}(deviation * deviation));
}
fn variance_merge(a: Stats, b: Stats) -> Stats { return Stats({{ rounded }}(a.x + b.x)); }
fn variance_end(acc: Stats, stats: Stats) -> Stats { return Stats(stats.x, per_term(acc.x), stats.zw); }

// The mean, the sum of squared deviations and the count, merged as Chan, Golub and LeVeque do.
fn running_start() -> Stats { return Stats(); }
fn running_lift(x: T, stats: Stats) -> Stats { return {{ "Stats(x, 0.0, 1.0, 0.0)" if centred else "Stats(0.0, x * x, 1.0, 0.0)" }}; }
fn running_merge(a: Stats, b: Stats) -> Stats {
  if (a.z == 0.0 || b.z == 0.0) { return select(a, b, a.z == 0.0); }
  let gap = opaque(b.x - a.x);
  let step = opaque(gap * safe_div(b.z, a.z + b.z));
  return Stats(select(a.x + b.x, a.x + step, is_finite(a.x)), a.y + b.y + opaque(gap * step * a.z), a.z + b.z, 0.0);
}
fn running_end(acc: Stats, stats: Stats) -> Stats {
  return Stats(acc.x, select(not_a_number(), per_term(acc.y), is_finite(acc.x)), 0.0, 0.0);
}

fn plus(a: T, b: T) -> T { return a + b; }
fn square_of(x: T) -> T { return opaque(x) * opaque(x); }
fn of_run({% for j in range(RUN) %}x{{ j }}: T, {% endfor %}) -> Stats {
  let mean = {{ "opaque(%s * %r)" % (folded("plus", "x%(i)d", RUN), 1 / RUN) if centred else "T(0)" }};
  return Stats(mean, {{ folded("plus", "square_of(x%(i)d - mean)", RUN) }}, {{ RUN }}.0, 0.0);
}

fn moments_start() -> Stats { return Stats(); }
fn moments_lift(x: T, stats: Stats) -> Stats { return Stats(x, x * x, 0.0, 0.0); }
fn moments_merge(a: Stats, b: Stats) -> Stats { return a + b; }
fn moments_end(acc: Stats, stats: Stats) -> Stats {
  let mean = per_term(acc.x);
  return Stats(mean, per_term(acc.y) - opaque(mean * mean), 0.0, 0.0);
}

fn finish(row: u32, gathered: Stats) -> Stats {
{% if given %}
  let stats = Stats(T(load_old_mean(old_mean_at(row))), T(load_old_variance(old_variance_at(row))), 0.0, 1.0);
{% else %}
  let stats = Stats(gathered.xyz, {{ "gathered.w" if method == "scaled" else "1.0" }});
{% endif %}
  let unit = split(stats.w);
  let epsilon = scaled_mul(split(decode_{{ F }}({{ number("epsilon", F) }})), scaled_mul(unit, unit));
  return Stats(stats.xy, join(scaled_div(split(T(1)), scaled_sqrt(scaled_add(split(stats.y), epsilon)))), stats.w);
}

fn normalised(stats: Stats{% for name in inputs %}, {{ name }}: T{% endfor %}) -> T {
  var y = {{ staged }}(opaque(opaque(prepared(x, stats)) - stats.x) * stats.z);
{% if "gain" in formats %}
  y = {{ staged }}(opaque(y) * gain);
{% endif %}
{% if "bias" in formats %}
  y += bias;
{% endif %}
  return y;
}

fn report(row: u32, stats: Stats) {
  let mean = safe_div(stats.x, stats.w);
{% if "inverse_deviation" in formats %}
  store_row_mean(row_mean_at(row), mean);
  store_inverse_deviation(inverse_deviation_at(row), stats.z * stats.w);
{% elif "new_mean" in formats %}
  let momentum = decode_{{ F }}({{ number("momentum", F) }});
  let variance = safe_div(safe_div(stats.y, stats.w), stats.w);
  store_new_mean(new_mean_at(row), T(load_old_mean(old_mean_at(row))) * momentum + mean * opaque(1.0 - momentum));
  store_new_variance(new_variance_at(row), T(load_old_variance(old_variance_at(row))) * momentum + variance * opaque(1.0 - momentum));
{% endif %}
}
