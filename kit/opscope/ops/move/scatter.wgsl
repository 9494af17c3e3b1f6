{# First each update links itself into its destination's list. Then each output walks its own list. #}
{% from "wgsl/macros.wgsl" import each %}
{% include "move/address.wgsl" %}

{{ each() }}
{% if stage == "link" %}
{% if rank_one %}
  let index = bitcast<u32>(index_at(indices_at(i)));
  let position = select(NOWHERE, index, index < params.size0);
{% else %}
  let position = position_of(i);
{% endif %}
  if (position != NOWHERE) { next[i] = atomicExchange(&heads[position], i + 1u); }
{% elif reduction == "none" %}
  // Of several updates to one place, the last wins.
  var last = 0u;
  for (var link = atomicLoad(&heads[i]); link != 0u; link = next[link - 1u]) { last = max(last, link); }
  if (last == 0u) { put_y(y_at(i), bits_x(x_at(i))); } else { put_y(y_at(i), bits_updates(updates_at(last - 1u))); }
{% else %}
  var result = load_x(x_at(i));
  var count = 1u;
  for (var link = atomicLoad(&heads[i]); link != 0u; link = next[link - 1u]) {
    let update = load_updates(updates_at(link - 1u));
    result = {{ {"mul": "result * update", "max": "safe_max(result, update)", "min": "safe_min(result, update)"}.get(reduction, "result + update") }};
    count++;
  }
{% if reduction == "mean" %}
  // An integer mean rounds down here, unlike ReduceMean's.
  result = safe_div(result, T(count)){{ "" if F.is_float else " - T(is_negative(truncated_remainder(result, T(count))))" }};
{% endif %}
  store_y(y_at(i), result);
{% endif %}
}
