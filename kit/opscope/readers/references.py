"""`{"$ref": "#/fixtureArrays/NAME"}`, which points into its own file and nowhere else."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import unquote

from .. import limits
from ..errors import OpscopeError, near_miss, plain
from .document import Node


class References:
    def __init__(self, root: Node) -> None:
        self._arrays = table.entries() if (table := root.get("fixtureArrays")) else {}
        self._names = {id(node): name for name, node in self._arrays.items()}

    def resolved(self, node: Node) -> Node:
        start = node
        for _ in range(limits.NESTING.value + 1):
            if not isinstance(node.value, dict) or not (pointer := node.get("$ref")):
                return node
            node = self._target(pointer)
        with start.blamed():
            raise limits.NESTING.refusal("its chain of $ref goes in a circle, or")

    def _target(self, pointer: Node) -> Node:
        table, _, name = pointer.text().strip().removeprefix("#/").partition("/")
        name = name.replace("~1", "/").replace("~0", "~")
        name = name if name in self._arrays else unquote(name)
        if plain(table) != "fixturearrays" or name not in self._arrays:
            guess = near_miss(name, self._arrays)
            hint = f"Did you mean '#/fixtureArrays/{guess}'?" if guess else "It must be '#/fixtureArrays/NAME'."
            raise pointer.error(f"{pointer.value!r:.100} points at nothing in this file. {hint}")
        return self._arrays[name]

    def check_total(self, cases: Node) -> None:
        """A small file could name one long list in every case."""
        size = cache(lambda name: _size(self._arrays[name].value))
        # A target may be a recipe, whose list is one more.
        with_lists = cache(lambda name: size(name) + sum(map(size, self._names_in(self._arrays[name]))))
        parts = (
            Node(part, cases.file)
            for case in cases.items()
            if self._arrays and isinstance(case.value, dict)
            for key, part in case.value.items()
            if plain(key) in ("inputs", "outputs", "attrs", "args")
        )
        total = sum(with_lists(name) for part in parts for name in self._names_in(part))
        with cases.blamed():
            limits.REFERENCED_VALUES.check(total, f"what its $refs stand for, {total:,} values in all,")

    def _names_in(self, holder: Node) -> Iterator[str]:
        """Where each `$ref` under a place ends up."""
        for node in holder.objects():
            with suppress(OpscopeError):  # A broken one is the error of its own case.
                if (target := self.resolved(node)) is not node:
                    yield self._names[id(target)]


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return 1 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 1 + len(value) // 8 if isinstance(value, str) else 1
