"""A recorded call as a plain function of its tensors, with source that a page can show and a test can copy."""

import hashlib
import linecache
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .in_float64 import InFloat64
from .torch_call import TorchCall


class _Source:
    """Spells values. One that has no literal becomes a global in `scope`."""

    def __init__(self) -> None:
        self.scope: dict[str, Any] = {"torch": torch, "InFloat64": InFloat64, "__name__": "__main__"}
        self.tensors = 0

    def named(self, value: Any, name: str = "") -> str:
        name = name if name.isidentifier() and name not in self.scope else f"value{len(self.scope)}"
        self.scope[name] = value
        return name

    def of(self, value: Any) -> str:
        if isinstance(value, Tensor):
            self.tensors += 1
            return f"x{self.tensors - 1}"
        if type(value) in (tuple, list, torch.Size):
            items = "".join(f"{self.of(item)}, " for item in value)
            return f"[{items.removesuffix(', ')}]" if isinstance(value, list) else f"({items.rstrip()})"
        if type(value) is dict:
            return f"{{{', '.join(f'{self.of(key)}: {self.of(item)}' for key, item in value.items())}}}"
        if isinstance(value, slice):
            return f"slice{self.of((value.start, value.stop, value.step))}"
        if isinstance(value, torch.device):
            return "x0.device"
        if type(value) is float and not math.isfinite(value):
            return f"float('{value}')"
        is_plain = (
            value is None or value is ... or type(value) in (bool, int, float, str, torch.dtype, torch.memory_format)
        )
        return repr(value) if is_plain else self.named(value)

    def of_function(self, call: TorchCall) -> str:
        if call.owner:
            return f"{self.named(call.owner, call.owner.__name__)}.apply"
        if not call.is_custom:
            return torch.overrides.resolve_name(call.function) or self.named(call.function)
        # An exported test must import the module that registers the op.
        definition = torch._library.custom_ops.OPDEFS.get(call.name)
        own = getattr(definition, "_init_fn", None)
        module = sys.modules.get(getattr(own, "__module__", ""))
        if own and module and module.__name__ != "__main__" and vars(module).get(own.__name__) is definition:
            return f"{self.named(module, module.__name__)}.{own.__name__}"
        return self.named(call.function, "custom_op")


def replay_of(
    call: TorchCall,
    outputs: Sequence[str | int],
    autocasts: Mapping[str, Any],
    *,
    is_reference: bool = False,
    cast: Any = None,
) -> Callable[..., Any]:
    """`outputs` has subscripts into what the call returns, or positions of inputs that it writes. `cast` is a dtype."""
    source = _Source()
    arguments = [*map(source.of, call.args)]
    arguments += [
        f"**{{{key!r}: {source.of(x)}}}" if not key.isidentifier() else f"{key}={source.of(x)}"
        for key, x in call.kwargs.items()
    ]
    if source.tensors != len(call.inputs):
        raise NotImplementedError("it takes tensors inside an object")
    body = [f"y = {source.of_function(call)}({', '.join(arguments)})"]
    contexts = [f"torch.autocast({kind!r}, {dtype})" for kind, dtype in autocasts.items()]
    if contexts := ["InFloat64()"] if is_reference and call.is_custom else contexts:
        body = [f"with {', '.join(contexts)}:", f"    {body[0]}"]
    written = {id(x) for x in call.targets}
    copies = [
        f"x{i} = x{i}.clone()"
        for i, x in enumerate(call.inputs)
        if id(x) in written and (i in outputs or not call.is_custom)
    ]
    results = [f"{f'x{one}' if isinstance(one, int) else f'y{one}'}{f'.to({cast})' if cast else ''}" for one in outputs]
    name = re.sub(r"\W+", "_", f"traced_{call.name.rpartition(':')[2]}", flags=re.ASCII).rstrip("_")
    name += "_reference" if is_reference else ""
    parameters = ", ".join(f"x{i}" for i in range(source.tensors))
    lines = [
        f"def {name}({parameters}):",
        *(f"    {line}" for line in (*copies, *body, f"return {', '.join(results)}")),
    ]
    text = "".join(f"{line}\n" for line in lines)
    # As IPython does for a cell.
    file = f"<opscope-trace-{hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), source.scope)
    function = source.scope[name]
    function.__name__ = name.removeprefix("traced_").removesuffix("_reference") if is_reference else name
    return function
