"""Runs a model once, shows each PyTorch call to a handler, and leaves the model as it was."""

import copy
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode, redispatch_function

from ... import progress
from ...errors import OpscopeError
from .torch_call import TorchCall, storage_of, tensors_in, with_tensors

# Carries out a call, and gives what it returns.
Handler = Callable[[TorchCall], Any]
Change = Callable[[Tensor], Tensor]

# A whole layer that PyTorch writes in Python, and whose steps are the ops.
_LAYERS = (torch.nn.functional.multi_head_attention_forward,)
# What `autograd.Function.apply` calls next. A model may hold on to `apply` itself, so replacing that would miss it.
_BELOW_APPLY = torch.autograd.Function.__mro__[1]
_ONE_AT_A_TIME = threading.RLock()


def random_state() -> list[Tensor]:
    state = [torch.get_rng_state()]
    state += torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [*state, torch.mps.get_rng_state()] if torch.backends.mps.is_available() else state


def _set_random_state(state: list[Tensor]) -> None:
    torch.set_rng_state(state[0])
    if torch.backends.mps.is_available():
        torch.mps.set_rng_state(state[-1])
    else:
        torch.cuda.set_rng_state_all(state[1:])


def autocasts() -> dict[str, Any]:
    """The dtype for each kind of device on which autocast is on."""
    return {kind: torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda", "mps") if torch.is_autocast_enabled(kind)}


@contextmanager
def autocasting(wanted: dict[str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for kind in autocasts() | wanted:
            stack.enter_context(torch.autocast(kind, wanted.get(kind), enabled=kind in wanted))
        yield


def _copied(arguments: Any) -> Any:
    """A model may write to its inputs, as it does to a cache of keys."""
    try:
        return copy.deepcopy(with_tensors(arguments, Tensor.detach))
    except (TypeError, RuntimeError) as problem:
        raise OpscopeError(
            f"The model runs more than once, and an argument cannot be copied for that: {problem} "
            "Make it under torch.no_grad(), or inside a function that you trace."
        ) from None


@dataclass(frozen=True, eq=False)
class ForwardPass:
    """All that it takes to run the same pass again."""

    model: Callable[..., Any]
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    random_state: list[Tensor]
    autocasts: dict[str, Any]

    @classmethod
    def of(cls, model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> "ForwardPass":
        with torch.inference_mode(False):
            return cls(model, _copied((args, kwargs)), random_state(), autocasts())

    def run(self, stage: str, handler: Handler, converted: Change = Tensor.clone) -> None:
        """The model gets a `converted` copy of each of its float buffers and arguments."""
        with _ONE_AT_A_TIME, torch.inference_mode(False), torch.no_grad(), ExitStack() as restoring:
            restoring.callback(_set_random_state, random_state())
            _set_random_state(self.random_state)
            args, kwargs = with_tensors(_copied(self.arguments), lambda x: converted(x) if x.is_floating_point() else x)
            if "torch._dynamo" in sys.modules:  # Compiled code calls no handler.
                restoring.enter_context(torch.compiler.set_stance("force_eager"))
            mode = _Interception(self.model, stage, handler, converted, restoring)
            with autocasting(self.autocasts), mode.of_modules(), mode.of_autograd_functions(), mode:
                self.model(*args, **kwargs)


def _put_back(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


class _Interception(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: Any, stage: str, handler: Handler, converted: Change, restoring: ExitStack) -> None:
        super().__init__()
        self._stage, self._handler, self._converted, self._restoring = stage, handler, converted, restoring
        self._thread, self._is_inside = threading.get_ident(), False
        self._paths: dict[Module, str] = {}
        self._stack, self._entered = [""], set[Module]()
        # Memory that may be written to, since it is this pass's own or has been saved.
        self._writable = WeakSet[Any]()
        if isinstance(root := getattr(model, "__self__", model), Module):
            self._take_in(root, "")

    def _take_in(self, root: Module, prefix: str) -> None:
        """Names a module's parts, and gives them state that is thrown away afterwards."""
        for path, module in root.named_modules(set(self._paths), prefix):
            if any(map(torch.nn.parameter.is_lazy, module.parameters(recurse=False))):
                raise OpscopeError(
                    "The model has lazy parameters, which a trace would fix for good. Call it once first."
                )
            self._paths[module] = path.replace("_orig_mod.", "").removesuffix("_orig_mod")
            own = vars(module)
            for container in (own, *(value for value in own.values() if isinstance(value, dict | list | set))):
                self._restoring.callback(_put_back, container, container.copy())
            for holder in (own, own["_buffers"]):
                for name, x in list(holder.items()):
                    if isinstance(x, Tensor) and x.is_floating_point():
                        holder[name] = self._converted(x)
                        self._writable.add(storage_of(holder[name]))

    @property
    def _is_watching(self) -> bool:
        return not self._is_inside and threading.get_ident() == self._thread

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self._is_inside = True
        try:
            yield
        finally:
            self._is_inside = False

    @contextmanager
    def of_modules(self) -> Iterator[None]:
        def enter(module: Module, _: Any) -> None:
            if self._is_watching:
                with self._inside():
                    self._take_in(module, ".".join(filter(None, [self._stack[-1], type(module).__name__])))
                self._stack.append(self._paths[module])
                self._entered.add(module)

        def leave(module: Module, *_: Any) -> None:
            if self._is_watching and module in self._entered:
                self._stack.pop()

        with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
            yield

    @contextmanager
    def of_autograd_functions(self) -> Iterator[None]:
        def apply(owner: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_watching:
                return self._handle(TorchCall(owner.apply, args, kwargs, owner=owner))
            return super(_BELOW_APPLY, owner).apply(*args, **kwargs)

        _BELOW_APPLY.apply = classmethod(apply)
        try:
            yield
        finally:
            del _BELOW_APPLY.apply

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._is_watching:
            return function(*args, **kwargs or {})
        if function in _LAYERS:
            with self:
                return redispatch_function(function, types, args, kwargs or {})
        return self._handle(TorchCall(function, args, kwargs or {}))

    def _handle(self, call: TorchCall) -> Any:
        with self._inside(), progress.as_stage(self._stage, len(self._entered) / (len(self._paths) + 1)):
            # A custom op seldom writes to its weights, so their copies are dropped again unless it did.
            outside = [(x, x.clone(), version_of(x)) for x in call.targets if storage_of(x) not in self._writable]
            try:
                returned = self._handler(replace(call, module=self._stack[-1]))
            finally:
                for x, before, version in outside:
                    if version_of(x) != version:
                        self._restoring.callback(x.detach().copy_, before)
            given = {id(storage_of(x)) for x in call.inputs}
            if call.name != "get":  # A property, such as `grad`, may give what is older than this pass.
                self._writable.update(own for _, y in tensors_in(returned) if id(own := storage_of(y)) not in given)
            return returned


def version_of(x: Tensor) -> int:
    """It grows with each write. A tensor that was made in inference mode cannot be written to here."""
    return 0 if x.is_inference() else x._version
