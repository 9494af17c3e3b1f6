"""The routes of the `torch` devices: PyTorch's kernel, under each setting that changes its numerics."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from importlib import import_module
from typing import Any

from ...devices import Device, HostProgram
from ...devices.pytorch import TorchDevice
from ...devices.pytorch_settings import PRECISIONS, REDUCTIONS, careful_settings
from ...errors import UnsupportedError
from ..op import Call, Need, Op, Route, as_tuple
from ..route import NARROW_ACCUMULATOR

_PRODUCTS = ("matmul", "gemm", "einsum", "addmm", "addbmm", "conv", "conv_transpose", "attention")
_ATTENTION_BACKENDS = {
    "math": "MATH",
    "flash": "FLASH_ATTENTION",
    "efficient": "EFFICIENT_ATTENTION",
    "cudnn": "CUDNN_ATTENTION",
}


def _attention_backend(name: str) -> AbstractContextManager[Any]:
    attention = import_module("torch.nn.attention")
    return attention.sdpa_kernel(getattr(attention.SDPBackend, name))


def _program(
    call: Call,
    device: Device,
    changes: Mapping[str, Any] = {},
    context: Callable[[], AbstractContextManager[Any]] = nullcontext,
    compiles: bool = False,
) -> HostProgram:
    from .kernels import kernel_for

    assert isinstance(device, TorchDevice)
    torch, eager = import_module("torch"), kernel_for(call.op, call.attrs)
    is_given = [not call.op.lacks(name, x.shape) for name, x in zip(call.names, call.specs, strict=True)]
    settings = partial(careful_settings, changes) if call.op.name in _PRODUCTS else nullcontext

    def run(kernel: Callable[..., Any], *tensors: Any) -> tuple[Any, ...]:
        with settings(), context():
            outputs = as_tuple(kernel(*(x if given else None for x, given in zip(tensors, is_given, strict=True))))
        device.wait()
        return tuple(y.reshape(spec.shape) for y, spec in zip(outputs, call.outputs, strict=False))

    # Only a run tells which dtypes, ranks and sizes a kernel takes.
    try:
        with warnings.catch_warnings(action="ignore"):
            count = len(run(eager, *(device.upload(x.array) for x in call.inputs)))
    except (RuntimeError, IndexError, TypeError, ValueError, AssertionError) as refusal:
        raise UnsupportedError(f"is refused by PyTorch ({str(refusal).splitlines()[0].rstrip('.'):.160})") from None
    if count < max(len(call.case.expected), call.attrs.get("num_outputs") or 0):
        raise UnsupportedError(f"needs more outputs than the {count} of PyTorch's kernel")
    # Listing the routes should not import the compiler, which takes seconds.
    kernel = cache(lambda: torch.compile(eager, dynamic=False, isolate_recompiles=True) if compiles else eager)
    return HostProgram(lambda *inputs: run(kernel(), *inputs), upload=device.upload)


def _has_tf32(_: Call, device: Device) -> bool:
    return device.name == "torch:cuda" and import_module("torch").cuda.get_device_capability() >= (8, 0)


def _has_bfloat16_products(_: Call, device: Device) -> bool:
    return device.is_cpu and bool(import_module("torch").cpu.get_capabilities().get("amx_bf16"))


_FLOAT32 = Need("float32 inputs", lambda call, _: call.inputs[0].format.name == "float32")
_EAGER = Route("eager", "torch", "PyTorch's kernel, with TF32 and reduced-precision reductions off", _program)
_COMPILED = Route(
    "compile", "torch", "the kernel that torch.compile writes", partial(_program, compiles=True), is_on_request=True
)
_OF_PRODUCTS = (
    Route(
        "tf32",
        "torch",
        "lets tensor cores round the operands to TF32",
        partial(_program, changes=dict.fromkeys(PRECISIONS[:2], "tf32")),
        (_FLOAT32, Need("a CUDA device with TF32", _has_tf32)),
        pitfall="low_precision",
    ),
    Route(
        "bfloat16_operands",
        "torch",
        "lets the CPU round the operands to bfloat16, as the matmul precision 'medium' does",
        partial(_program, changes=dict.fromkeys(PRECISIONS[2:], "bf16")),
        (_FLOAT32, Need("a CPU with AMX", _has_bfloat16_products)),
        pitfall="low_precision",
    ),
    Route(
        "reduced_precision",
        "torch",
        "lets cuBLAS keep partial sums in 16 bits, as PyTorch does by default",
        partial(_program, changes=dict.fromkeys(REDUCTIONS, True)),
        (
            Need("16-bit inputs", lambda call, _: call.inputs[0].format.bits == 16),
            Need("a CUDA device", lambda _, device: device.name == "torch:cuda"),
        ),
        pitfall=NARROW_ACCUMULATOR,
    ),
)
_OF_ATTENTION = tuple(
    Route(name, "torch", f"PyTorch's {own} backend", partial(_program, context=partial(_attention_backend, own)))
    for name, own in _ATTENTION_BACKENDS.items()
)


def torch_routes(op: Op) -> Iterator[Route]:
    """Every op has them, and they refuse one that PyTorch lacks."""
    yield _EAGER
    yield from _OF_ATTENTION if op.name == "attention" else ()
    yield _COMPILED
    yield from _OF_PRODUCTS if op.name in _PRODUCTS else ()
