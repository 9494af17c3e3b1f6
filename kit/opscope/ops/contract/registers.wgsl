{#
  A thread keeps tile.shared x tile.own outputs in registers. All threads of a workgroup have the same
  `shared` indices, which makes those loads cheap, and each has a run of the other axis to itself.
#}
{% from "wgsl/macros.wgsl" import entry, repeat %}
{% include operands %}
{% set shared_size, own_size = ("params.columns", "params.rows") if tile.by_rows else ("params.rows", "params.columns") %}
{% set S, O = range(tile.shared), range(tile.own) %}
fn shared_factor(batch: u32, at: u32, k: u32) -> T { return {{ "right(batch, k, at)" if tile.by_rows else "left(batch, at, k)" }}; }
fn own_factor(batch: u32, at: u32, k: u32) -> T { return {{ "left(batch, at, k)" if tile.by_rows else "right(batch, k, at)" }}; }

{{ entry(tile.threads) }}
  let across = ({{ own_size }} + {{ tile.own * tile.threads - 1 }}u) / {{ tile.own * tile.threads }}u;
  let down = ({{ shared_size }} + {{ tile.shared - 1 }}u) / {{ tile.shared }}u;
  let batch = group / across / down;
  if (batch >= params.batches) { return; }
  let shared_from = group / across % down * {{ tile.shared }}u;
  let own_from = (group % across * {{ tile.threads }}u + thread) * {{ tile.own }}u;
  // A tile at an edge moves back to stay whole, and leaves the overlap to its neighbour.
  let s = min(shared_from, {{ shared_size }} - {{ tile.shared }}u);
  let o = min(own_from, {{ own_size }} - {{ tile.own }}u);
{% for i in S %}
  {% for j in O %}var sum{{ i }}_{{ j }} = T(0); {% endfor %}

{% endfor %}
  var k = 0u;
{% for steps in (tile.steps, 1) | unique %}
{% call repeat("k + " ~ steps ~ "u <= params.terms", "k += " ~ steps ~ "u") %}
{% for step in range(steps) %}
    {% for j in O %}let b{{ step }}_{{ j }} = own_factor(batch, o + {{ j }}u, k + {{ step }}u); {% endfor %}

{% endfor %}
{% for i in S %}
{% for step in range(steps) %}
    let a{{ i }}_{{ step }} = shared_factor(batch, s + {{ i }}u, k + {{ step }}u);
    {% for j in O %}sum{{ i }}_{{ j }} += a{{ i }}_{{ step }} * b{{ step }}_{{ j }}; {% endfor %}

{% endfor %}
{% endfor %}
{% endcall %}
{% endfor %}
  // The sums pass through the first row in turn: an array would be indexed in memory.
  var i = s;
{% call repeat("i < s + " ~ tile.shared ~ "u", "i++") %}
{% for j in O %}
    if (i >= shared_from && o + {{ j }}u >= own_from) { emit(batch, {{ ("o + %du, i" if tile.by_rows else "i, o + %du") % j }}, sum0_{{ j }}); }
{% endfor %}
{% for i in range(tile.shared - 1) %}
    {% for j in O %}sum{{ i }}_{{ j }} = sum{{ i + 1 }}_{{ j }}; {% endfor %}

{% endfor %}
{% endcall %}
}
