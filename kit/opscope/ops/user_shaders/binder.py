"""Decides what each variable of a user's shader holds: an input, an output, or data from `bind=`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...devices import Staging
from ...errors import OpscopeError, UnsupportedError, unknown_name
from ...tensors import Array, Format, convert, format_of, widen
from ..op import Call
from ..user_functions.returned import format_for
from .reflect import Variable
from .types import Type, pack

_ROLE = re.compile(r"(input|output)(\d*)")


@dataclass(frozen=True)
class PassVariables:
    """One pass's variables: those its source declares, and by name those it uses, measures, and is given."""

    variables: Sequence[Variable]
    used: set[str]
    measured: set[str]
    bind: Mapping[str, Any]


def _error(message: str) -> OpscopeError:
    return OpscopeError(message, field="route")


class Binder:
    """`places` has, for each pass, each variable's place in `stagings`. Passes share a variable by its name."""

    def __init__(
        self,
        call: Call,
        arrays: Sequence[Array],
        steps: Sequence[PassVariables],
        inplace: bool,
        strided: bool,
    ) -> None:
        self._call, self._arrays, self._inplace, self._strided = call, arrays, inplace, strided
        self.stagings: list[Staging] = []
        self.places: list[dict[str, int]] = []
        self.writable: set[int] = set()
        self.notes: list[str] = []
        self._tensors: dict[str, int] = {}
        roles = [f"input{i}" for i in range(len(arrays))] + [f"output{i}" for i in range(inplace, len(call.outputs))]
        named = {self._role(self._tensor_part(value)) for step in steps for value in step.bind.values()}
        self._free = [role for role in roles if role not in named]
        known: dict[str, int] = {}
        for step in steps:
            known = known | self._place(step, known)
            self.places.append({variable.name: known[variable.name] for variable in self._used(step)})
        self._check_outputs()
        self._size(steps)

    @staticmethod
    def _used(step: PassVariables) -> list[Variable]:
        return [variable for variable in step.variables if variable.name in step.used]

    @staticmethod
    def _tensor_part(value: Any) -> Any:
        """In a struct, a tensor is the one field that is text."""
        return next((v for v in value.values() if isinstance(v, str)), None) if isinstance(value, Mapping) else value

    def _role(self, value: Any) -> str | None:
        if isinstance(value, str) and (found := _ROLE.fullmatch(value)):
            role = f"{found[1]}{int(found[2] or 0)}"
            return "input0" if self._inplace and role == "output0" else role
        return next((f"input{i}" for i, array in enumerate(self._arrays) if value is array), None)

    def _place(self, step: PassVariables, known: Mapping[str, int]) -> dict[str, int]:
        names = [variable.name for variable in step.variables]
        for name in step.bind.keys() - names:
            raise _error(f"In bind=: {unknown_name('variable', name, names)}")
        placed, missing = {}, []
        # Another entry point's variable may have the same slot as one of these.
        taken = {variable.slot for variable in self._used(step)}
        for variable in step.variables:
            name, used = variable.name, variable.name in step.used
            if name in step.bind:
                placed[name] = self._given(variable, step.bind[name], known)
            elif name in known or (not used and variable.slot in taken):
                continue
            elif self._free and self._may_hold_tensor(variable) and (used or self._keeps_place(variable)):
                placed[name] = self._tensor(variable, self._free.pop(0))
            elif used:
                fields = ", ".join(f"{field}: {own.name}" for field, _, own in variable.type.fields)
                missing.append(f"{name} ({fields or variable.type.name})")
        if missing:
            raise _error(f"Nothing is bound to {'; '.join(missing)}. Give each a value by its name in bind=.")
        return placed

    @staticmethod
    def _may_hold_tensor(variable: Variable) -> bool:
        fields = variable.type.fields
        return not variable.uniform and (not fields or (len(fields) == 1 and bool(fields[0][2].element)))

    def _keeps_place(self, unused: Variable) -> bool:
        """An input or output that the shader declares and forgets must not shift the others."""
        return unused.writable or self._free[0].startswith("input")

    def _given(self, variable: Variable, value: Any, known: Mapping[str, int]) -> int:
        part = self._tensor_part(value)
        if isinstance(part, str) and not self._role(part):
            if part is not value or part not in known:
                choices = ["input", "input1", "output", "output1", *known]
                raise _error(f"In bind=, for {variable.name}: {unknown_name('buffer', part, choices)}")
            return known[part]
        if not (role := self._role(part)):
            head = pack(variable.type, value, variable.name)
            dtype = (variable.type.leaf or "uint8") if variable.writable else ""
            self.stagings.append(Staging(variable.name, len(head), head=head, scratch=str(dtype)))
            return len(self.stagings) - 1
        if part is value:
            return self._tensor(variable, role)
        *before, (last, offset, _) = variable.type.fields or [("", 0, variable.type)]
        if not isinstance(value.get(last), str):
            raise _error(f"In bind=, only the last field of a struct can be {part!r}; {variable.name} is no such.")
        rest = {name: field for name, field in value.items() if name != last}
        head = pack(replace(variable.type, fields=tuple(before)), rest, variable.name) if before else b""
        return self._tensor(variable, role, head.ljust(offset, b"\0"))

    def _tensor(self, variable: Variable, role: str, head: bytes = b"") -> int:
        if role in self._tensors:
            return self._tensors[role]
        kind, index = role.rstrip("0123456789"), int(role.lstrip("inputo"))
        specs = self._call.specs if kind == "input" else self._call.outputs
        if index >= len(specs):
            raise _error(f"In bind=, {variable.name} is {role!r}, and the op has {len(specs)} {kind}(s).")
        if not head and len(variable.type.fields) > 1:
            names = ", ".join(name for name, *_ in variable.type.fields)
            raise _error(f"In bind=, give {variable.name} a dict of its fields ({names}), with {kind!r} for the last.")
        own = variable.type.fields[-1][2] if variable.type.fields else variable.type
        wanted = specs[index].format
        if kind == "output" and self._call.op.is_custom and own.leaf and own.leaf.is_float and not self._call.inplace:
            wanted = format_for(self._call, specs[index], own.leaf)
        stored = _stored(variable.name, own, wanted, f"{kind} {index}")
        if kind == "input" and stored is not specs[index].format:
            values = self._arrays[index]
            if not np.array_equal(widen(convert(values, stored)), values):
                raise UnsupportedError(f"needs input {index} to fit the {stored} elements of {variable.name}")
        count = self._call.inputs[index].storage.size if kind == "input" and self._strided else specs[index].size
        shared = self._inplace and role == "input0"
        source, result = (index, 0 if shared else None) if kind == "input" else (None, index)
        size = len(head) + count * stored.size
        self.stagings.append(Staging(variable.name, size, head, source, result, stored.name))
        self._tensors[role] = len(self.stagings) - 1
        return self._tensors[role]

    def _check_outputs(self) -> None:
        outputs = sorted(staging.output for staging in self.stagings if staging.output is not None)
        if not outputs or outputs != list(range(len(outputs))):
            holds = ", ".join(f"{self.stagings[place].name} is {role}" for role, place in self._tensors.items())
            raise _error(
                f"No variable is left for an output{f': {holds}' if holds else ''}. Name it in bind=, as in "
                "{'dst': 'output'}, or pass inplace=True to opscope.wgsl if the shader updates its input."
            )

    def _size(self, steps: Sequence[PassVariables]) -> None:
        """Pads each buffer to whole elements of every type that it is seen as."""
        for place, staging in enumerate(self.stagings):
            seen = [
                (variable, step)
                for step, places in zip(steps, self.places, strict=True)
                for variable in self._used(step)
                if places[variable.name] == place
            ]
            self.writable |= {place for variable, _ in seen if variable.writable}
            if staging.output is not None and seen and place not in self.writable:
                raise _error(
                    f"{staging.name} would be the output, and it is read-only. Inputs take the lowest bindings and "
                    "then the outputs; name any other order in bind=, as in {'dst': 'output'}."
                )
            size = max((variable.type.padded(staging.size) for variable, _ in seen), default=staging.size)
            open_ended = any(variable.type.is_unbounded for variable, _ in seen)
            measured = any(variable.name in step.measured for variable, step in seen)
            if open_ended and staging.input is not None and 0 < staging.size < size:
                count = (size - staging.size) // format_of(staging.stored).size
                self.notes.append(f"{staging.name} has {count} zero(s) after its end, to fill its last vector or word.")
            if measured and staging.stored and staging.size == len(staging.head) and staging.input is not None:
                raise UnsupportedError(f"needs {staging.name} not to be empty, because arrayLength() is never 0")
            self.stagings[place] = replace(staging, size=size)


def _stored(name: str, own: Type, tensor: Format, what: str) -> Format:
    """A tensor goes in as its bytes. Words of u32 or i32 may hold any dtype, packed."""
    leaf = own.leaf
    if leaf is None or leaf is tensor:
        return tensor
    if leaf.is_float or leaf.bits != 32:
        raise UnsupportedError(f"needs {what} to be {leaf}, since {name} is {own.name}; it is {tensor}. Pass dtype=")
    scalars = (own.element or own).scalar is not None
    # WGSL has no 64-bit integers of its own, so shaders keep indices in 32 bits.
    return leaf if scalars and tensor.bits == 64 and not tensor.is_float else tensor
