"""Rewrites a shader so that it records its accesses to shared memory, and checks its indices. See races.wgsl."""

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ...devices import Origin
from ...tensors import Format
from .reflect import Module
from .syntax import Node, spliced
from .types import Type

_BARRIERS = {"workgroupBarrier": 0, "storageBarrier": 1}
# These hold constant expressions only.
_UNTOUCHED = ("attributes", "template", "selectors", "assertion")
_SCOPES = ("block", "for")
_FLOAT_ZERO = re.compile(r"0*\.0*f?")


@dataclass(frozen=True)
class Site:
    """A place in the source. An `index` is one of the shader's own arrays, and the two kinds after it of a buffer."""

    kind: Literal["read", "write", "component write", "barrier", "index", "read index", "write index"]
    variable: str
    origin: Origin


@dataclass(frozen=True)
class _Place:
    """A part of a variable. `path` and `cell` have a `{}` for each of the `indices`; a cell is a scalar or a vector.

    In a buffer, each index has its array's length in `lengths`, and is checked only once the place is read or written.
    """

    variable: str
    type: Type
    path: str
    cell: str = "0u"
    indices: tuple[str, ...] = ()
    lengths: tuple[str, ...] = ()

    def named(self, prefix: str) -> "_Place":
        return replace(self, indices=tuple(f"{prefix}{i}" for i in range(len(self.indices))))

    @property
    def text(self) -> str:
        return self.path.format(*self.indices)


def cells_of(own: Type) -> int:
    """With one element of an array that has no count."""
    if own.fields:
        return sum(cells_of(field) for *_, field in own.fields)
    return (own.count or 1) * cells_of(own.element) if own.element and not own.is_vector else 1


def _scalars(value: str, own: Type) -> Iterator[tuple[str, Format]]:
    """Enough of a value's scalars to tell it from another."""
    if own.scalar:
        yield value, own.scalar
    for name, _, field in own.fields:
        yield from _scalars(f"{value}.{name}", field)
    for i in range(min(own.count or 0, 4)) if own.element else ():
        yield from _scalars(f"{value}[{i}]", own.element or own)


class Rewriter:
    """`shared` has the variables whose accesses are followed, each with the function that records them, if any."""

    def __init__(self, module: Module, shared: dict[str, str]) -> None:
        self._module, self._shared = module, shared
        self.sites: dict[Site, int] = {}
        self.functions: dict[str, str] = {}
        self.notes: list[str] = []
        # A function's own declarations, and the places that its pointers are known to point to.
        self._local: ChainMap[str, Node] = ChainMap()
        self._pointers: dict[Node, _Place] = {}
        # The condition on which the value that is being read is used.
        self._is_used = "true"

    def body_of(self, function: Node) -> str:
        self._local = ChainMap({parameter.word: parameter for parameter in function.parts[2].parts})
        return self._rewritten(function.parts[-1])

    def _site(self, node: Node, kind: str, variable: str = "") -> str:
        site = Site(kind, variable, self._module.source.origin(node.start))  # type: ignore[arg-type]
        return f"{self.sites.setdefault(site, len(self.sites))}u"

    def _rewritten(self, node: Node) -> str:
        if node.kind in _UNTOUCHED or not node.parts:
            return node.text
        if node.kind == "product" and any(_FLOAT_ZERO.fullmatch(part.text) for part in node.parts):
            # A compiler folds a product with zero, which would hide that the other factor is used.
            factors = ("1e-37" if _FLOAT_ZERO.fullmatch(one.text) else self._rewritten(one) for one in node.parts)
            return " ".join(factors)
        if node.kind in _SCOPES:
            self._local = self._local.new_child()
        text = self._special(node) or self._with_parts_rewritten(node)
        if node.kind in _SCOPES:
            self._local = self._local.parents
        if node.kind in ("variable", "value"):
            self._local[node.word] = node
        return text

    def _with_parts_rewritten(self, node: Node) -> str:
        parts = [(one.start, one.end, self._rewritten(one)) for one in node.children if one.end]
        return spliced(node.code, parts, node.start, node.end)

    def _special(self, node: Node) -> str | None:
        first = node.parts[0]
        if node.kind == "simple" and first.kind in ("assignment", "increment"):
            return self._store(first)
        if node.kind == "simple" and first.kind == "call" and first.parts[0].text == "atomicStore":
            return self._update_in_two_steps(first, *first.parts[1].parts)
        if node.kind == "simple" and first.kind == "value":
            return self._pointer(first)
        if node.kind in ("assignment", "increment") and self._shared_place(first):
            self._leave_out(node, "stores to shared memory in the header of a loop")
            return node.text
        if node.kind == "value" and node.parts[1].text == "const":
            return node.text
        if node.kind == "call":
            return self._call(node, first.text, node.parts[1].parts)
        if node.kind == "unary" and first.text == "&" and (place := self._shared_place(node.parts[1], whole=True)):
            if not place.type.is_atomic:
                self._leave_out(node, f"passes on a pointer to {place.variable}")
            return f"&{self._checked(node, 'write index', place).text}" if place.type.is_atomic else node.text
        if node.kind in ("name", "index", "member", "unary") and (place := self._place(node)):
            is_pointer = node.kind == "name" and self._local.get(node.word) in self._pointers
            if is_pointer:
                return node.text
            return self._load(node, place) if place.variable in self._shared else place.text
        return None

    def _leave_out(self, node: Node, why: str) -> None:
        line = self._module.source.origin(node.start).line
        self.notes.append(f"The race check does not cover line {line}, which {why}.")

    def _place(self, node: Node) -> _Place | None:
        """None for a part of a vector, and for what is no part of a variable of a known type."""
        if node.kind == "name":
            return self._variable(node.word)
        if node.kind == "parentheses" or (node.kind == "unary" and node.parts[0].text == "*"):
            return self._place(node.parts[-1])
        if node.kind not in ("index", "member") or not (outer := self._place(node.parts[0])) or outer.type.is_vector:
            return None
        offset = 0
        for name, _, field in outer.type.fields:
            if name == node.parts[1].text:
                return replace(outer, type=field, path=f"{outer.path}.{name}", cell=f"{outer.cell} + {offset}u")
            offset += cells_of(field)
        if not (element := outer.type.element) or node.kind != "index":
            return None
        index, count, lengths = f"u32({self._rewritten(node.parts[1])})", outer.type.count, outer.lengths
        if self._is_bound(outer.variable):
            lengths = (*lengths, f"{count}u" if count else f"arrayLength(&{outer.path})")
        elif count and node.parts[1].kind != "number":
            index = f"opscope_index({index}, {count}u, {self._site(node, 'index', outer.variable)}, {self._is_used})"
        cell = f"{outer.cell} + {{}} * {cells_of(element)}u"
        return _Place(outer.variable, element, f"{outer.path}[{{}}]", cell, (*outer.indices, index), lengths)

    def _checked(self, node: Node, kind: str, place: _Place) -> _Place:
        """A place in a buffer, with indices that report themselves if they are out of bounds."""
        if not place.lengths:
            return place
        site, pairs = self._site(node, kind, place.variable), zip(place.indices, place.lengths, strict=True)
        return replace(place, indices=tuple(f"opscope_index({i}, {n}, {site}, {self._is_used})" for i, n in pairs))

    def _is_bound(self, name: str) -> bool:
        return name not in self._local and any(variable.name == name for variable in self._module.variables)

    def _variable(self, name: str) -> _Place | None:
        declaration = self._local.get(name) or self._module.declared.get(name)
        if declaration in self._pointers:
            return self._pointers[declaration]
        is_constant = declaration and declaration.kind == "value" and declaration.parts[1].text != "let"
        if not declaration or is_constant or declaration.kind not in ("variable", "value", "field"):
            return None
        own = self._module.type_of(declaration, self._local if name in self._local else {})
        hides_shared = name in self._local and name in self._shared
        return _Place(name, own, name) if own and not hides_shared else None

    def _shared_place(self, node: Node, whole: bool = False) -> _Place | None:
        """Of a part of a vector, that vector, unless the place must be `whole`."""
        place = self._place(node)
        if not (place or whole) and node.kind in ("index", "member"):
            place = self._place(node.parts[0])
        return place if place and place.variable in self._shared else None

    def _recorded(self, node: Node, kind: str, place: _Place, value: str = "0u") -> str:
        if not self._shared[place.variable]:
            return ""
        site, count = self._site(node, kind, place.variable), cells_of(place.type)
        cell, is_write = place.cell.format(*place.indices), str(kind != "read").lower()
        call = f"{self._shared[place.variable]}({cell} + opscope_cell, {site}, {is_write}, {value});"
        if count == 1:
            return call.replace(" + opscope_cell", "")
        return f"for (var opscope_cell = 0u; opscope_cell < {count}u; opscope_cell++) {{ {call} }}"

    def _load(self, node: Node, place: _Place, is_uniform: bool = False) -> str:
        if not (self._shared[place.variable] or place.lengths):
            return place.text
        inner = place.named("opscope_i")
        parameters = "".join(f"{name}: u32, " for name in inner.indices)
        record = f"if (opscope_is_used) {{ {self._recorded(node, 'read', inner)} }}"
        body = f"{record} var opscope_value = {inner.text}; {self._substitution(node, inner)}"
        if is_uniform:
            barrier = f"opscope_barrier(0u, {self._site(node, 'barrier')});"
            body = f"{barrier} {record} let opscope_value = workgroupUniformLoad(&{inner.text}); {barrier}"
        returned = place.type.name[len("atomic<") : -1] if place.type.is_atomic else place.type.name
        rest = f"({parameters}opscope_is_used: bool) -> {returned} {{ {body} return opscope_value; }}"
        name = self.functions.setdefault(rest, f"opscope_load{len(self.functions)}")
        return f"{name}({', '.join([*self._checked(node, 'read index', place).indices, self._is_used])})"

    def _substitution(self, node: Node, place: _Place) -> str:
        """In the runs that ask for it, a read outside a buffer gives a value of our choosing."""
        if not place.lengths:
            return ""
        outside = " | ".join(f"({i} >= {n})" for i, n in zip(place.indices, place.lengths, strict=True))
        changes = " ".join(
            f"{part} = {own.kind[0]}{own.bits}({'opscope_float()' if own.is_float else 'opscope_integer'});"
            for part, own in _scalars("opscope_value", place.type)
        )
        site = self._site(node, "read index", place.variable)
        return f"if ((opscope_substituted == {site}) & ({outside})) {{ {changes} }}"

    def _store(self, node: Node) -> str | None:
        target = node.parts[0]
        if not (place := self._shared_place(target)):
            return None
        place, inner, part = self._checked(node, "write index", place), place.named("opscope_i"), ""
        lines = [f"let {name} = {index};" for name, index in zip(inner.indices, place.indices, strict=True)]
        if not self._place(target):
            component = target.parts[1]
            part = f"[{self._rewritten(component)}]" if target.kind == "index" else f".{component.text}"
        change = " ".join([node.parts[1].text, *map(self._rewritten, node.parts[2:])])
        lines += [f"var opscope_value = {inner.text};", f"opscope_value{part} {change};"]
        if node.parts[1].text != "=":
            lines.append(self._recorded(node, "read", inner))
        scalars = _scalars("opscope_value", place.type)
        words = (f"bitcast<u32>(f32({one}))" if own.is_float else f"u32({one})" for one, own in scalars)
        value = " + ".join(f"{word} * {2 * i + 1}u" for i, word in enumerate(words))
        lines.append(self._recorded(node, "component write" if part else "write", inner, value))
        return f"{{ {' '.join(lines)} {inner.text}{part} = opscope_value{part}; }}"

    def _update_in_two_steps(self, node: Node, pointer: Node, value: Node) -> str | None:
        """To store what was computed from a load of the same atomic is a plain update: another may fall between."""
        place = self._shared_place(pointer.parts[-1], whole=True) if pointer.kind == "unary" else None
        if not place or f"atomicLoad({pointer.text})" not in value.text:
            return None
        # Even equal values lose an update here.
        write = self._recorded(node, "write", place, "opscope_thread + 1024u * opscope_group")
        return f"{{ {self._recorded(node, 'read', place)} {write} {self._rewritten(node)}; }}"

    def _pointer(self, node: Node) -> str | None:
        """After `let p = &x[i]`, `p` stands for that place."""
        initial = node.parts[4]
        is_address = initial and initial.kind == "unary" and initial.parts[0].text == "&"
        if not is_address or not (place := self._shared_place(initial.parts[1], whole=True)):
            return None
        self._local[node.word], inner = node, place.named(f"opscope_at{node.start}_")
        self._pointers[node] = inner
        place = self._checked(node, "write index", place) if place.type.is_atomic else place
        lines = [f"let {name} = {index};" for name, index in zip(inner.indices, place.indices, strict=True)]
        return f"{' '.join(lines)} let {node.word} = &{inner.text};"

    def _call(self, node: Node, name: str, arguments: tuple[Node, ...]) -> str | None:
        if name in self._module.declared:
            return None
        if name in _BARRIERS:
            return f"{name}(); opscope_barrier({_BARRIERS[name]}u, {self._site(node, 'barrier')})"
        if name == "arrayLength":
            return node.text
        if name == "workgroupUniformLoad":
            pointer = arguments[0].parts[1] if arguments[0].kind == "unary" else arguments[0]
            if not (place := self._shared_place(pointer, whole=True)):
                raise NotImplementedError("gives workgroupUniformLoad a pointer that cannot be followed")
            return self._load(node, place, is_uniform=True)
        if name == "select" and len(arguments) == 3:
            return self._select(*arguments)
        return None

    def _select(self, otherwise: Node, chosen: Node, condition: Node) -> str:
        """Both sides are read, but the one that is thrown away does no harm."""
        called = [call.parts[0].text for call in condition.walk("call")]
        may_change_state = any(name in self._module.declared or name.startswith("atomic") for name in called)
        outer, sides = self._is_used, []
        for side, test in ((otherwise, "!all"), (chosen, "any")):
            self._is_used = "false" if may_change_state else f"({outer} & {test}({condition.text}))"
            sides.append(self._rewritten(side))
        self._is_used = outer
        return f"select({sides[0]}, {sides[1]}, {self._rewritten(condition)})"
