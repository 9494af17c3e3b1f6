{#
  A thread keeps `rows` queries and their running sums in registers, and takes `block` keys at once. The threads of
  a workgroup have neighbouring queries and share every load of a key. With `is_split`, they have one query and a
  part of its keys each.
#}
{% from "wgsl/macros.wgsl" import entry, number, repeat %}
{% set R, B = range(rows), range(block) %}

// The score of one key, or −∞ where the query does not see it.
fn score(product: T, head: u32, query: u32, key: u32, first: u32, end: u32) -> T {
  var value = product * decode_{{ F }}({{ number("scale", F) }});
{% if is_capped %}
  let cap = decode_{{ F }}({{ number("softcap", F) }});
  value = cap * safe_tanh(value / cap);
{% endif %}
  var is_seen = key >= first && key < end;
{% if "mask" in formats %}
  let mask = load_mask(mask_at(head) + mask_row(query) + mask_column(min(key, params.keys - 1u)));
  {{ "value += T(mask);" if formats.mask.is_float else "is_seen = is_seen && mask != 0u;" }}
{% endif %}
  return select(negate(infinity()), value, is_seen);
}

{{ entry(threads) }}
  let tile = group % params.tiles;
  let head = group / params.tiles{{ " / params.queries" if is_split }};
  if (head >= params.batch_heads) { return; }
  let k_head = k_at(head / params.shared_by);
  let v_head = v_at(head / params.shared_by);
{% if "lengths" in formats %}
  let stated = load_lengths(lengths_at(head / params.heads));
  let length = clamp(stated, 0, i32(params.keys));
  let offset = stated - i32(params.queries);
{% else %}
  let length = i32(params.keys);
  let offset = i32(params.past);
{% endif %}
{% if is_split %}
  let lowest = group / params.tiles % params.queries;
  let highest = lowest;
{% else %}
  let lowest = tile * {{ threads * rows }}u;
  let highest = lowest + {{ threads * rows - 1 }}u;
{% endif %}
  // Keys that no query of the workgroup sees are skipped.
  var key = u32(clamp(i32(lowest) + offset - i32(params.left), 0, length));
  var stop = u32(clamp(i32(highest) + offset + i32(params.right) + 1, 0, length));
{% if is_split %}
  let part = tile * {{ threads }}u + thread;
  let share = (stop - min(key, stop) + params.parts - 1u) / params.parts;
  key += part * share;
  stop = min(stop, key + share);
{% endif %}
{% for r in R %}
  let own{{ r }} = lowest{{ " + thread * %du + %du" % (rows, r) if not is_split }};
  let query{{ r }} = min(own{{ r }}, params.queries - 1u);
  let first{{ r }} = u32(max(i32(query{{ r }}) + offset - i32(params.left), 0));
  let end{{ r }} = min(stop, u32(max(i32(query{{ r }}) + offset + i32(params.right) + 1, 0)));
  let q_from{{ r }} = q_at(head) + q_row(query{{ r }});
  {% for d in range(size) %}let q{{ r }}_{{ d }} = T(load_q(q_from{{ r }} + q_column({{ d }}u))); {% endfor %}

  {% for d in range(width) %}var sum{{ r }}_{{ d }} = T(0); {% endfor %}

  var top{{ r }} = negate(infinity());
  var total{{ r }} = T(0);
{% endfor %}
{% call repeat("key < stop", "key += " ~ block ~ "u") %}
{% for b in B %}
    let k_from{{ b }} = k_head + k_row(min(key + {{ b }}u, stop - 1u));
    let v_from{{ b }} = v_head + v_row(min(key + {{ b }}u, stop - 1u));
    {% for r in R %}var s{{ r }}_{{ b }} = T(0); {% endfor %}

{% endfor %}
{% for d in range(size) %}
    {% for b in B %}{ let k = T(load_k(k_from{{ b }} + k_column({{ d }}u))); {% for r in R %}s{{ r }}_{{ b }} = fma(q{{ r }}_{{ d }}, k, s{{ r }}_{{ b }}); {% endfor %}} {% endfor %}

{% endfor %}
{% for r in R %}
    {% for b in B %}s{{ r }}_{{ b }} = score(s{{ r }}_{{ b }}, head, query{{ r }}, key + {{ b }}u, first{{ r }}, end{{ r }}); {% endfor %}

    let raised{{ r }} = safe_max(top{{ r }}, {{ folded("safe_max", "s%d_%%(i)d" % r, block) }});
    // While every key is masked, the maximum is −∞, and subtracting it would give NaN.
    let shift{{ r }} = select(raised{{ r }}, T(0), is_infinite(raised{{ r }}));
    let rescale{{ r }} = exp_term(top{{ r }} - shift{{ r }});
    top{{ r }} = raised{{ r }};
    // After the first few blocks, the maximum seldom grows.
    if (rescale{{ r }} != 1.0) { {% for d in range(width) %}sum{{ r }}_{{ d }} *= rescale{{ r }}; {% endfor %}}
    {% for b in B %}let p{{ r }}_{{ b }} = exp_term(s{{ r }}_{{ b }} - shift{{ r }}); {% endfor %}

    total{{ r }} = fma(total{{ r }}, rescale{{ r }}, opaque({% for b in B %}{{ " + " if b }}p{{ r }}_{{ b }}{% endfor %}));
{% endfor %}
{% for d in range(width) %}
    {% for b in B %}{ let v = T(load_v(v_from{{ b }} + v_column({{ d }}u))); {% for r in R %}sum{{ r }}_{{ d }} = fma(p{{ r }}_{{ b }}, v, sum{{ r }}_{{ d }}); {% endfor %}} {% endfor %}

{% endfor %}
{% endcall %}
{% if is_split %}
  let into = ((head * params.queries + lowest) * params.parts + part) * {{ width + 2 }}u;
  partials[into] = top0;
  partials[into + 1u] = total0;
  {% for d in range(width) %}partials[into + {{ d + 2 }}u] = sum0_{{ d }}; {% endfor %}

{% else %}
{% for r in R %}
  if (own{{ r }} < params.queries) {
    let into = (head * params.queries + own{{ r }}) * {{ width }}u;
    let no_key = is_infinite(top{{ r }}) && is_negative(top{{ r }});
    let factor = select(select(not_a_number(), T(0), no_key), safe_div(T(1), total{{ r }}), is_finite(top{{ r }}));
    {% for d in range(width) %}store_y(into + {{ d }}u, sum{{ r }}_{{ d }} * factor); {% endfor %}

  }
{% endfor %}
{% endif %}
}
