"""PyTorch's devices. PyTorch is optional, and slow to import, so nothing here imports it before it is asked for."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..errors import OpscopeError, UnsupportedError
from ..tensors import Array, snapshot
from ..tensors.arrays import to_foreign
from .host import HostDevice


class TorchDevice(HostDevice):
    backend = "torch"

    def __init__(self, kind: str, hardware: str) -> None:
        self._torch, self.kind, self.is_cpu = import_module("torch"), kind, kind == "cpu"
        super().__init__(f"torch:{kind}", f"PyTorch {self._torch.__version__}, {hardware}", flushes=None)

    def upload(self, array: Array) -> Any:
        """A copy with the same strides, since PyTorch has no read-only tensors."""
        tensor = to_foreign(snapshot(array), self.name)
        self.wait()
        return tensor

    def wait(self) -> None:
        getattr(self._torch, self.kind).synchronize()

    @property
    def flushes_subnormals(self) -> bool:
        return not (self._torch.full((64,), 2.0**-126, dtype=self._torch.float32, device=self.kind) / 2).cpu().any()


def is_installed() -> bool:
    return find_spec("torch") is not None


@cache
def torch_devices() -> tuple[TorchDevice, ...]:
    """The best first."""
    if not is_installed():
        return ()
    torch = import_module("torch")
    found = [TorchDevice("cuda", torch.cuda.get_device_name())] if torch.cuda.is_available() else []
    found += [TorchDevice("mps", "Metal")] if torch.backends.mps.is_available() else []
    return *found, TorchDevice("cpu", f"CPU with {torch.backends.cpu.get_cpu_capability()}")


def require_torch(what: str) -> None:
    if not is_installed():
        raise UnsupportedError(
            f"{what} needs PyTorch, which is not installed. Run `pip install torch`.", field="device"
        )


def torch_device(kind: str) -> TorchDevice:
    if kind not in ("", "cpu", "cuda", "mps"):
        raise OpscopeError(f"After 'torch:' comes cpu, cuda or mps; got {kind!r}.", field="device")
    require_torch("This device")
    for device in torch_devices():
        if kind in ("", device.kind):
            return device
    raise UnsupportedError(f"PyTorch finds no {kind} device here. 'torch:cpu' works everywhere.", field="device")
