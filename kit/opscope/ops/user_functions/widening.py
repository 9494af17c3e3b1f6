"""Keeps a user's reference the same function when it runs in float64, in the place of the dtype under test."""

import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

import ml_dtypes
import numpy as np

from ...devices.pytorch_settings import careful_settings
from ...tensors import FLOAT32, FLOAT64

# `finfo` is replaced for the whole process, so references take turns.
_REPLACING = threading.RLock()


class Widening:
    """`tested` is the inputs' real format. Set `promotes` where PyTorch refuses weights that stayed narrow."""

    def __init__(self, is_torch: bool) -> None:
        self.is_torch, self.tested, self.promotes = is_torch, FLOAT64, False
        # The calls of `finfo` that followed the inputs' dtype. They do so in a float32 run too.
        self._sites: set[Hashable] = set()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within it, `finfo(x.dtype)` describes the tested format, so an epsilon or a mask keeps its value."""
        with _REPLACING, ExitStack() as stack:
            libraries = [np, ml_dtypes, import_module("torch")] if self.is_torch else [np, ml_dtypes]
            for library in () if self.tested is FLOAT64 else libraries:
                stack.callback(setattr, library, "finfo", library.finfo)
                vars(library)["finfo"] = partial(self._finfo, library.finfo, threading.get_ident())
            if self.is_torch:
                # The reference also runs in float32, to show what a careful kernel loses.
                stack.enter_context(careful_settings())
                stack.enter_context(_torch_mode()(self))
            yield

    def _finfo(self, finfo: Any, thread: int, *dtype: Any) -> Any:
        caller, described = sys._getframe(1), finfo(*dtype)
        package = caller.f_globals.get("__name__", "").partition(".")[0]
        if thread != threading.get_ident() or package in ("numpy", "scipy", "ml_dtypes", "opscope"):
            return described
        site = caller.f_code, caller.f_lasti
        if described.bits == 64 and dtype and not isinstance(dtype[0], type):  # `np.float64` is asked for by name.
            self._sites.add(site)
        if site not in self._sites:
            return described
        if type(described).__module__ == "torch":
            return finfo(getattr(import_module("torch"), self.tested.name))
        return ml_dtypes.finfo(self.tested.dtype)


@cache
def _torch_mode() -> Any:
    torch = import_module("torch")

    def promoted(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        floats = [x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor) and x.is_floating_point()]
        wide = {id(x): x.double() for x in floats} if any(x.dtype == torch.float64 for x in floats) else {}
        return [wide.get(id(x), x) for x in args], {key: wide.get(id(x), x) for key, x in kwargs.items()}

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined, misc]
        def __init__(self, widening: Widening) -> None:
            super().__init__()
            self.widening = widening

        def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs, name = kwargs or {}, getattr(function, "__name__", "")
            if name == "rms_norm" and self.widening.tested is not FLOAT64:
                # Its default epsilon is that of the format which it computes in.
                eps = kwargs.get("eps", args[3] if len(args) > 3 else None)
                args, kwargs = args[:3], kwargs | {"eps": 2 * FLOAT32.unit_roundoff if eps is None else eps}
            is_in_place = name.endswith("_") != name.endswith("__") or name == "__setitem__"
            if self.widening.promotes and not is_in_place:
                args, kwargs = promoted(args, kwargs)
            return function(*args, **kwargs)

    return Mode
