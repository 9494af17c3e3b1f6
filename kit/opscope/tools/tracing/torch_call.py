"""One call of a PyTorch function inside a model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

_IN_PLACE_OPERATORS = ("add", "sub", "mul", "truediv", "div", "floordiv", "mod", "pow", "and", "or", "xor")
_IN_PLACE = ("__setitem__", *(f"__i{name}__" for name in _IN_PLACE_OPERATORS))


def tensors_in(value: Any, path: str = "") -> Iterator[tuple[str, Tensor]]:
    """Those in tuples, lists and dicts, each with the subscripts that lead to it."""
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, tuple | list | Mapping):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors_in(item, f"{path}[{key!r}]")


def with_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """With each tensor that `tensors_in` finds replaced."""
    if isinstance(value, Tensor):
        return change(value)
    if not any(tensors_in(value)):
        return value
    if isinstance(value, Mapping):
        items = {key: with_tensors(item, change) for key, item in value.items()}
        return items if type(value) is dict else type(value)(**items)
    parts = [with_tensors(item, change) for item in value]
    return value._make(parts) if hasattr(value, "_make") else type(value)(parts)


def storage_of(x: Tensor) -> Any:
    """What a tensor shares with its views. One without a storage stands for itself."""
    return x.untyped_storage() if x.layout is torch.strided and not x.is_nested else x


def is_custom_op(function: Any) -> bool:
    """Whether it was registered with `torch.library`, or by a C++ extension."""
    module = getattr(function, "__module__", None) or ""
    return module.startswith("torch._ops.") and module != "torch._ops.aten"


@dataclass(frozen=True, eq=False)
class TorchCall:
    """`owner` is the class, where the function is the `apply` of an autograd.Function. `module` is a path."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    module: str = ""
    owner: type | None = None

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def with_inputs(self, change: Callable[[Tensor], Any]) -> "TorchCall":
        return replace(self, args=with_tensors(self.args, change), kwargs=with_tensors(self.kwargs, change))

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [x for _, x in tensors_in((self.args, self.kwargs))]

    @property
    def is_custom(self) -> bool:
        return bool(self.owner) or is_custom_op(self.function)

    @cached_property
    def name(self) -> str:
        if self.owner:
            return self.owner.__name__
        if self.is_custom:
            return "::".join(str(self.function).split(".")[:2])
        own = getattr(self.function, "__name__", "").partition(".")[0]
        return own.strip("_") if own.startswith("__") else own

    @cached_property
    def targets(self) -> list[Tensor]:
        """The inputs that it may write to."""
        if self.is_custom:
            return self.inputs
        name = getattr(self.function, "__name__", "").partition(".")[0]
        is_in_place = (
            name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")) or self.kwargs.get("inplace")
        )
        written = [self.args[:1] or self.inputs[:1] if is_in_place else (), self.kwargs.get("out")]
        if name in ("embedding", "embedding_bag") and self.kwargs.get("max_norm") is not None:
            written.append(self.args[1])
        if name.endswith(("batch_norm", "instance_norm")):  # Their running statistics are among these.
            written.append([x for x in self.inputs if x.ndim == 1])
        return [x for _, x in tensors_in(written)]
