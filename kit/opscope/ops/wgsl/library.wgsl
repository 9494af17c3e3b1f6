{# What every shader may call. F is the format that the pass computes in. #}
alias T = {{ wgsl_type(F) }};
alias Bits = u{{ F.bits }};

// The workgroup's number, when the count has been folded into two dimensions.
fn group_number(id: vec3<u32>, count: vec3<u32>) -> u32 { return id.x + id.y * count.x; }

// 32 random bits for an element: Wellons's lowbias32 mixer, on the seed and then on the position.
fn random_bits(seed: u32, element: u32) -> u32 { return mix_bits(mix_bits(seed + 0x9e3779b9u) + element); }
fn mix_bits(word: u32) -> u32 {
  let a = (word ^ (word >> 16u)) * 0x7feb352du;
  let b = (a ^ (a >> 15u)) * 0x846ca68bu;
  return b ^ (b >> 16u);
}

{% include "wgsl/formats.wgsl" %}

{% include "wgsl/order.wgsl" %}

{% include "wgsl/int128.wgsl" %}

{% if F.is_float %}
{% include "wgsl/floats.wgsl" %}

{% include "wgsl/exp_log.wgsl" %}

{% include "wgsl/pairs.wgsl" %}

{% include "wgsl/trigonometry.wgsl" %}

{% include "wgsl/functions.wgsl" %}

{% include "wgsl/activations.wgsl" %}

{% include "wgsl/quick.wgsl" %}
{% else %}
{% include "wgsl/integers.wgsl" %}
{% endif %}

{% include "wgsl/beyond_onnx.wgsl" %}
