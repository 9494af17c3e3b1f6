"""Builds a Pass from a WGSL template, the tensors that it touches, and the shared library.

For an operand `x`, a template may call `x_at(i)` (the storage position of element i), `bits_x(at)`
and `load_x(at)`, and for an output `put_x(at, bits)` and `store_x(at, value)`. A vector operand has
`bits4_x(quad)` and `put4_x(quad, bits)` instead. One that is `in_runs` also has `run_x(at)` and
`put_run_x(at, bits)`, for an array of neighbours. `T` is the type that the pass computes in.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..devices import Binding, Buffer, Effort, Ownership, Pass, Plan, grid
from ..errors import UnsupportedError
from ..tensors import FORMATS, Format, View, convert, fuse, halves
from .counts import Counts, counted
from .op import Operand

# Each with a word that its pattern contains, which is far quicker to look for.
_FEATURES = {
    "shader-f16": ("f16", r"\benable\b[^;]*\bf16\b"),
    "shader-f64": ("f64", r"\bf64\b"),
    "shader-int64": ("64", r"\b[iu]64\b"),
    "shader-float32-atomic": ("atomic<f32>", r"\batomic<f32>"),
    "subgroup": ("subgroup", r"\bsubgroup[A-Z]\w*\s*\(|@builtin\((?:num_)?subgroup"),
}
# The elements that a thread takes at once. Software drivers merge neighbouring loads.
RUN = 16
_MAX_CUTS = 64
_DECLARATION = re.compile(r"\b(?:fn|struct|alias|const|var(?:<[^>]*>)?) (\w+)")


@dataclass(frozen=True)
class Scratch:
    """An array of a WGSL type, for one pass to hand to the next."""

    buffer: Buffer
    type: str

    @classmethod
    def of(cls, index: int, type: str, count: int, item_bytes: int) -> "Scratch":
        return cls(Buffer("scratch", index, count * item_bytes), type)


def dispatch(
    label: str,
    template: str,
    workgroups: int,
    *,
    working: Format = FORMATS["uint32"],
    tensors: Mapping[str, Operand],
    scratch: Mapping[str, Scratch] = {},
    walks: Mapping[str, View] = {},
    uniforms: Mapping[str, int] = {},
    steps: int = 1,
    work: int = 0,
    threads: int = 64,
    busy: int | None = None,
    counts: Counts | None = None,
    **context: Any,
) -> Pass:
    """`walks` adds functions like `x_at`. Sizes travel as uniforms, so one shader serves every shape.

    `steps` and `work` are as in a Pass, and `counts` as in its Effort. A workgroup has `threads`, and all of them
    together have `busy` ones with work. Unless these are given, every thread is busy and reads each input at each step.
    """
    words = {"zero": 0, "first_group": 0, **uniforms}
    ranks = []
    for name, view in {**{f"{name}_at": x.view for name, x in tensors.items()}, **walks}.items():
        (fused,) = fuse(view)
        words[f"{name}_offset"] = fused.offset
        for axis, (size, stride) in enumerate(zip(fused.shape, fused.strides, strict=True)):
            words |= {f"{name}_size{axis}": max(size, 1), f"{name}_stride{axis}": stride}
        ranks.append((name, len(fused.shape), fused.strides == (1,)))
    buffers = list(dict.fromkeys([*(x.buffer for x in tensors.values()), *(s.buffer for s in scratch.values())]))
    slots = [
        (name, buffers.index(x.buffer), x.format, x.buffer.role != "input", x.vector, x.run, x.per_word)
        for name, x in tensors.items()
    ]
    header = (
        ("fields", tuple(words)),
        ("walks", tuple(ranks)),
        ("tensors", tuple(slots)),
        ("scratch", tuple((name, buffers.index(s.buffer), s.type) for name, s in scratch.items())),
        ("bindings", len(buffers)),
    )
    source, features = _source(template, working, header, (*context.items(), ("threads", threads)))
    bindings = tuple(Binding(buffer, buffer.role != "input") for buffer in buffers)
    if counts is None:
        reads, divisions = steps * (len(buffers) - 1), steps * sum(max(rank - 1, 0) for _, rank, _ in ranks)
        counts = counted(turns=steps, loads=reads, stores=1, words=reads + 1, arithmetic=reads, divisions=divisions)
    effort = Effort(threads, threads if busy is None else min(threads, busy), counts)
    work = work or threads * workgroups * steps
    return Pass(label, source, bindings, words, grid(workgroups), features, steps=steps, work=work, effort=effort)


def pieces(tensors: Mapping[str, Operand], limit: int) -> Iterator[tuple[int, dict[str, Operand]]]:
    """Operands of one shape, cut along their leading axes until each fits a binding.

    Each piece comes with the flat position of its first element.
    """
    if all(x.buffer.size <= limit for x in tensors.values()):
        yield 0, dict(tensors)
        return
    fused = dict(zip(tensors, fuse(*(x.view for x in tensors.values())), strict=True))
    shape = next(iter(fused.values())).shape
    pending, count = [tuple(map(range, shape))], 0
    while pending:
        box = pending.pop()
        piece = {name: x.seen_as(fused[name].boxed(box)).narrowed(limit) for name, x in tensors.items()}
        if all(x.buffer.size <= limit for x in piece.values()):
            yield View.contiguous(shape).boxed(box).offset, piece
        elif (count := count + 1) > _MAX_CUTS:
            raise UnsupportedError(f"needs each tensor of this layout to fit one binding of {limit:,} bytes")
        else:
            pending += reversed(halves(box, next(axis for axis, part in enumerate(box) if len(part) > 1)))


def per_element(label: str, template: str, count: int, *, uniforms: Mapping[str, int] = {}, **shader: Any) -> Pass:
    """A pass with a thread for each of `count` elements, for a template that opens with the macro `each`."""
    return dispatch(label, template, groups(count, 64), busy=count, uniforms={**uniforms, "count": count}, **shader)


def per_output(label: str, template: str, count: int, depth: int | None = None, **shader: Any) -> Plan:
    """The plan of one such pass, in which each thread writes one output."""
    shader["steps"] = depth or 1
    return Plan((per_element(label, template, count, **shader),) if count else (), depth, Ownership((count,), (64,)))


def words_of(numbers: Mapping[str, Any], target: Format) -> dict[str, int]:
    """Numbers as uniforms, which the template macro `number` reads back as the format's bits."""
    words = {}
    for name, value in numbers.items():
        words[f"{name}_high"], words[name] = divmod(_code(value, target), 2**32)
    return words


def groups(count: int, size: int) -> int:
    return -(-count // size)


def wgsl_type(number_format: Format) -> str:
    working = number_format.working
    return f"{working.kind[0]}{working.bits}"


def _code(value: float, target: Format) -> int:
    """The bit pattern that a value converts to."""
    return int(target.to_bits(convert(np.array([value]), target))[0])


def _pair(value: float, working: Format) -> str:
    """A constant as the nearest value of the working format, and the rest."""
    high = float(convert(np.array(value), working))
    return f"Pair({high!r}, {value - high!r})"


def _folded(merge: str, items: Sequence[str]) -> str:
    """An expression that merges the items pairwise."""
    half = len(items) // 2
    return f"{merge}({_folded(merge, items[:half])}, {_folded(merge, items[half:])})" if half else items[0]


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent, encoding="utf-8"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"FORMATS": FORMATS, "math": math, "code": _code, "wgsl_type": wgsl_type}
_templates.globals |= {"pair": _pair, "RUN": RUN}
_templates.globals["folded"] = lambda merge, item, count: _folded(merge, [item % {"i": i} for i in range(count)])
_templates.filters |= {"u32": lambda n: f"{n:#x}u", "word": lambda n, bits: f"{n:#x}{'lu' if bits == 64 else 'u'}"}


def _declarations(source: str) -> dict[str, str]:
    """Top-level declarations by name, each with the comment and attributes above it."""
    found, pending, depth = {}, "", 0
    for line in source.splitlines():
        if not line.strip():
            pending = pending if depth else ""
            continue
        pending += line + "\n"
        code = line.split("//")[0].rstrip()
        depth += code.count("{") - code.count("}")
        if depth == 0 and code.endswith(("}", ";")):
            name = _DECLARATION.search(uncommented(pending))
            assert name, pending
            found[name[1]], pending = pending, ""
    return found


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def uncommented(text: str) -> str:
    """Spaces in the place of comments, which nest in WGSL."""
    if "/*" not in text:
        return re.sub(r"//.*", lambda found: " " * len(found[0]), text)
    kept, depth, position = [], 0, 0
    while found := re.compile(r"/\*|\*/" if depth else r"/\*|//.*").search(text, position):
        before = text[position : found.start()]
        kept += [_blank(before) if depth else before, _blank(found[0])]
        depth += {"/*": 1, "*/": -1}.get(found[0], 0)
        position = found.end()
    return "".join(kept) + (_blank(text[position:]) if depth else text[position:])


@cache
def _library(working: Format) -> dict[str, str]:
    return _declarations(_templates.get_template("wgsl/library.wgsl").render(F=working))


def rendered(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(context)


@lru_cache(maxsize=4096)
def _names_in(declaration: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?<![.\w])\w+", uncommented(declaration)))


@lru_cache(maxsize=1024)
def _source(
    template: str, working: Format, header: tuple[tuple[str, Any], ...], context: tuple[tuple[str, Any], ...]
) -> tuple[str, frozenset[str]]:
    """The shader, cut down to what `main` uses, and the adapter features that it needs."""
    own = _declarations(rendered("wgsl/tensors.wgsl", **dict(header)))
    formats = {name: number_format for name, _, number_format, *_ in dict(header)["tensors"]}
    own |= _declarations(_templates.get_template(template).render(dict(context), F=working, formats=formats))
    available = own | {name: text for name, text in _library(working).items() if name not in own}
    used, pending = {"main"}, ["main"]
    while pending:
        pending += (available.keys() & _names_in(available[pending.pop()])) - used
        used.update(pending)
    source = "\n".join(text for name, text in available.items() if name in used)
    return source, features_of(source)


@lru_cache(maxsize=64)
def features_of(source: str) -> frozenset[str]:
    code = uncommented(source)
    return frozenset(name for name, (word, pattern) in _FEATURES.items() if word in code and re.search(pattern, code))
