{# What every shader may call. F is the format that the pass computes in. #}
alias T = {{ wgsl_type(F) }};
alias Bits = u{{ F.bits }};

// The workgroup's number, when the count has been folded into two dimensions.
fn group_number(id: vec3<u32>, count: vec3<u32>) -> u32 { return id.x + id.y * count.x; }

{% include "wgsl/formats.wgsl" %}

{% include "wgsl/order.wgsl" %}

{% include "wgsl/int128.wgsl" %}

{% if F.is_float %}
{% include "wgsl/floats.wgsl" %}

{% include "wgsl/exp_log.wgsl" %}
{% endif %}
