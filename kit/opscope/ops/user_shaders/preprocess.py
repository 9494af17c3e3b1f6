"""`#define`, `#if` and `#include`, as shader libraries use them. Each line remembers where it came from."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import limits
from ...devices import Origin
from ...errors import OpscopeError, ShaderError, unknown_name
from ...files import read_whole
from ...limits import Limit
from ..shader import uncommented
from .constant import evaluate

_DIRECTIVES = ("define", "undef", "include", "if", "ifdef", "ifndef", "elif", "else", "endif", "error", "pragma")
_NAME = re.compile(r"(?<!\w)[^\W\d]\w*")
# Browsers require these; wgpu has the feature without them, and rejects the words.
_FOR_BROWSERS = re.compile(
    r"\benable\s+subgroups\s*;|\bdiagnostic\s*\(\s*\w+\s*,\s*subgroup_uniformity\s*\)\s*;"
    r"|(?<=enable)\s+subgroups\s*,|,\s*subgroups(?=\s*[,;]\s*$)"
)


@dataclass(frozen=True)
class Expanded:
    """`code` has no comments and no directives, and one line for each of `origins`."""

    code: str
    origins: tuple[Origin, ...]

    def origin(self, position: int) -> Origin:
        return self.origins[self.code.count("\n", 0, position)]

    def error(self, position: int, message: str) -> ShaderError:
        return _error(self.origin(position), message)


def _error(origin: Origin, message: str) -> ShaderError:
    return ShaderError(f"{origin.file}, line {origin.line}: {message}", field="route")


def _past(limit: Limit, origin: Origin, what: str) -> ShaderError:
    return _error(origin, str(limit.refusal(what)))


def read_source(path: Path) -> str:
    try:
        raw = read_whole(path, limits.SHADER_BYTES)
    except OpscopeError as problem:
        raise OpscopeError(str(problem), field="route") from None
    # Any Unicode encoding, told as for JSON. The others differ from UTF-8 only in comments.
    return raw.decode(json.detect_encoding(raw), errors="replace")


def _spelt(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class _Expander:
    def __init__(self, defines: Mapping[str, Any]) -> None:
        self.macros = {name: _spelt(value) for name, value in defines.items() if value is not None}
        for name, value in self.macros.items():
            if not _NAME.fullmatch(str(name)) or "\n" in value:
                raise OpscopeError(f"defines maps names to values of one line; got {name!r}: {value!r}.", field="route")
        self.macros = {name: value for name, value in self.macros.items() if defines[name] is not False}
        self._given = set(self.macros)
        self._once: set[Path] = set()
        self._files: dict[Path, tuple[str, Path]] = {}
        self._left = {limit: limit.value for limit in (limits.SHADER_BYTES, limits.SHADER_LINES)}
        self._deepest = limits.NESTING.value

    def _spend(self, text: str, origin: Origin) -> None:
        """Includes and macros multiply, so all that they bring in counts."""
        for limit, amount in ((limits.SHADER_BYTES, len(text)), (limits.SHADER_LINES, text.count("\n") + 1)):
            self._left[limit] -= amount
            if self._left[limit] < 0:
                raise _past(limit, origin, "the shader, with what it includes and what its macros stand for,")

    def lines(self, text: str, name: str, path: Path | None, depth: int = 0) -> Iterator[tuple[str, Origin]]:
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self._spend(text, Origin(name, 1, ""))
        # For each open #if: whether this branch is on, whether any has been, and where it began.
        branches: list[tuple[bool, bool, Origin]] = []
        pending = ""
        for number, (own, line) in enumerate(zip(text.split("\n"), uncommented(text).split("\n"), strict=True), 1):
            origin, active = Origin(name, number, own), all(on for on, *_ in branches)
            line, pending = pending + line, ""
            if not line.lstrip().startswith("#"):
                yield self._code(line, origin) if active else ("", origin)
                continue
            yield "", origin
            if line.rstrip().endswith("\\"):
                pending = line.rstrip()[:-1] + " "
                continue
            word, rest = re.findall(r"#\s*(\w*)(.*)", line)[0]
            if word in ("if", "ifdef", "ifndef"):
                if len(branches) >= self._deepest:
                    raise _past(limits.NESTING, origin, "the nesting of #if")
                holds = active and self._holds(word, rest.strip(), origin)
                branches.append((holds, holds or not active, origin))
            elif word in ("elif", "else", "endif"):
                if not branches:
                    raise _error(origin, f"#{word} has no #if before it.")
                _, taken, opened = branches.pop()
                holds = not taken and (word != "elif" or self._holds("if", rest, origin))
                if word != "endif":
                    branches.append((holds, taken or holds, opened))
            elif active and word == "include":
                yield from self._included(rest.strip().strip('"<>'), origin, path, depth)
            elif active:
                self._obey(word, rest.strip(), origin, path)
        if branches:
            raise _error(branches[-1][2], "this #if has no #endif.")

    def _included(self, name: str, origin: Origin, parent: Path | None, depth: int) -> Iterator[tuple[str, Origin]]:
        path = (parent.parent if parent else Path.cwd()) / name
        if depth >= self._deepest:
            raise _past(limits.NESTING, origin, "#include goes in a circle, or")
        try:
            if path not in self._files:
                self._files[path] = read_source(path), path.resolve()
        except OpscopeError as problem:
            raise _error(origin, f"cannot include {problem}") from None
        text, real = self._files[path]
        if real not in self._once:
            yield from self.lines(text, name, path, depth + 1)

    def _obey(self, word: str, rest: str, origin: Origin, path: Path | None) -> None:
        name = found[0] if (found := _NAME.match(rest)) else ""
        if word in ("define", "undef") and (not name or rest[len(name) :].startswith("(")):
            raise _error(origin, f"#{word} takes a name; macros with arguments are not supported.")
        if word == "define" and name not in self._given:
            self.macros[name] = rest[len(name) :].strip()
        elif word == "undef":
            self.macros.pop(name, None)
            self._given.discard(name)
        elif word == "pragma" and rest == "once" and path:
            self._once.add(path.resolve())
        elif word == "error":
            raise _error(origin, f"#error {rest}")
        elif word not in _DIRECTIVES:
            raise _error(origin, unknown_name("directive", word, _DIRECTIVES))

    def _holds(self, word: str, condition: str, origin: Origin) -> bool:
        if word != "if":
            return (condition in self.macros) == (word == "ifdef")
        tested = re.sub(
            r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))", lambda m: str(int((m[1] or m[2]) in self.macros)), condition
        )
        try:
            return bool(evaluate(self._replaced(tested, origin), lambda _: 0))
        except ValueError:
            raise _error(origin, f"cannot work out the condition {condition.strip()!r}.") from None

    def _replaced(self, text: str, origin: Origin, within: frozenset[str] = frozenset()) -> str:
        def replacement(found: re.Match[str]) -> str:
            name = found[0]
            known = name in self.macros and name not in within
            return self._replaced(self.macros[name], origin, within | {name}) if known else name

        if len(within) > self._deepest:
            raise _past(limits.NESTING, origin, "the nesting of its macros")
        self._spend(text, origin)
        return _NAME.sub(replacement, text)

    def _code(self, line: str, origin: Origin) -> tuple[str, Origin]:
        if "subgroup" in line and re.match(r"\s*(enable|diagnostic)\b", line):
            line = _FOR_BROWSERS.sub(lambda found: " " * len(found[0]), line.rstrip())
        expanded, position, expansions = "", 0, []
        for found in _NAME.finditer(line) if self.macros else ():
            if found[0] in self.macros:
                expanded += line[position : found.start()]
                start, position = len(expanded), found.end()
                expanded += self._replaced(found[0], origin)
                expansions.append((start, len(expanded), *found.span()))
        return (expanded + line[position:]).rstrip(), Origin(origin.file, origin.line, origin.text, tuple(expansions))


def preprocess(source: str | Path, name: str, defines: Mapping[str, Any]) -> Expanded:
    """`defines` win over the source's own `#define`. False and None leave a name undefined."""
    path, text = (source, read_source(source)) if isinstance(source, Path) else (None, source)
    lines, origins = zip(*_Expander(defines).lines(text, path.name if path else name, path), strict=True)
    return Expanded("\n".join(lines), origins)
