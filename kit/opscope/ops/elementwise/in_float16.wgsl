{# A builtin as a shader with `enable f16` calls it: on values that are loaded, computed and stored as f16. #}
enable f16;
{% for name in inputs %}
@group(0) @binding({{ loop.index0 }}) var<storage, read> {{ name }}_values: array<f16>;
{% endfor %}
@group(0) @binding({{ inputs | length }}) var<storage, read_write> results: array<f16>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let i = id.y * groups.x * 64u + id.x;
  if (i >= arrayLength(&results)) { return; }
{% for name in inputs %}
  let {{ name }} = {{ name }}_values[i];
{% endfor %}
  results[i] = {{ expression }};
}
