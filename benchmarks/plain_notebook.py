"""The cell that benchmarks/explorer.py runs as its peer, after a cell that sets SIZE.

The pipeline is compiled once.
"""

import io

import ipywidgets
import numpy as np
import wgpu
from matplotlib.figure import Figure

from opscope.devices import find_device

size: int = globals()["SIZE"]
device = find_device("wgpu")._adapter.request_device_sync()
module = device.create_shader_module(
    code="""
    @group(0) @binding(0) var<storage, read_write> data: array<vec4<f32>>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) { data[id.x] = exp(data[id.x]); }
    """
)
pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})
seed, picture = ipywidgets.IntText(0), ipywidgets.Image(format="png")


def show(_: object = None) -> None:
    x = np.random.default_rng(seed.value).normal(size=(size, size)).astype(np.float32)
    buffer = device.create_buffer_with_data(data=x, usage=wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC)
    entries = [{"binding": 0, "resource": {"buffer": buffer}}]
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
    compute.dispatch_workgroups(x.size // 256)
    compute.end()
    device.queue.submit([encoder.finish()])
    output = np.frombuffer(device.queue.read_buffer(buffer), np.float32).reshape(x.shape)

    reference = np.exp(x.astype(np.float64))
    ulp = np.abs(output - reference) / np.spacing(reference.astype(np.float32))
    figure = Figure()
    figure.colorbar(figure.subplots().imshow(ulp))
    png = io.BytesIO()
    figure.savefig(png, format="png")
    picture.value = png.getvalue()


seed.observe(show, "value")
show()
ipywidgets.VBox([seed, picture])
