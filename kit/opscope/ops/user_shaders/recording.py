"""The copy of a user's shader that records its accesses, and the log that it writes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...devices import Pass, Plan
from ...tensors import Array
from ..shader import rendered
from .accesses import Rewriter, Site, cells_of
from .preprocess import Expanded
from .reflect import Module
from .syntax import spliced
from .types import Type

# The last binding that WebGPU allows.
LOG_BINDING = 999
# Workgroups run the same code, so the memory of a few is watched: the first, the last and some between.
_WATCHED = 16
_MOST_CELLS = 1 << 20
_CELL_WORDS = 5
_BUILTINS = {"local_invocation_index": "u32", "workgroup_id": "vec3u", "num_workgroups": "vec3u"}


@dataclass(frozen=True)
class Recording:
    """A shader that writes a log. `starts` has the first word of each of the log's parts, and the end of the last."""

    source: str
    sites: tuple[Site, ...]
    starts: Mapping[str, int]
    storage: Mapping[str, tuple[tuple[int, int], Type]]
    threads: int
    notes: tuple[str, ...]

    def counts(self, log: Array) -> Iterator[tuple[Site, Array]]:
        """Each site with its own words of the log."""
        return zip(self.sites, log[self.starts["counts"] : self.starts["overflow"]].reshape(-1, _WATCHED), strict=True)


@lru_cache(maxsize=32)
def recording_of(source: Expanded, entry: str, constants: tuple[tuple[str, float], ...]) -> Recording:
    module = Module(source, dict(constants))
    if not (threads := math.prod(module.threads(entry) or (0,))):
        raise NotImplementedError("has a workgroup size that cannot be worked out")
    workgroup, reached = module.workgroup_memory(entry), module.reached(entry)
    storage = {one.name: (one.slot, one.type) for one in module.variables if one.writable and one.name in reached}
    recorders = {name: f"opscope_workgroup{i}" for i, name in enumerate(workgroup)}
    recorders |= {name: f"opscope_storage{i}" for i, name in enumerate(storage)}
    rewriter = Rewriter(module, {one.name: "" for one in module.variables if one.name in reached} | recorders)
    given = {name: module.builtin(entry, name) for name in _BUILTINS}
    added = "".join(f"@builtin({name}) opscope_{name}: {_BUILTINS[name]}, " for name in given if not given[name])
    start = f"opscope_start({', '.join(given[name] or f'opscope_{name}' for name in given)});"
    opening = module.declared[entry].parts[2].start + 1
    edits = [(opening, opening, added)]
    for function in module.functions(entry):
        block, body = function.parts[-1], rewriter.body_of(function)
        edits.append((block.start, block.end, body.replace("{", f"{{ {start}", function.word == entry)))

    count = len(rewriter.sites)
    starts = {"counts": count**2, "overflow": count**2 + count * _WATCHED}
    starts["header"] = starts["overflow"] + 1
    end, regions = starts["header"] + 3 * len(storage), {}
    for name, own in workgroup.items():
        regions[name] = end, cells_of(own)
        end += _CELL_WORDS * _WATCHED * cells_of(own)
    bits = {"site_bits": count.bit_length(), "thread_bits": (threads - 1).bit_length()}
    layout = {"binding": LOG_BINDING, "watched": _WATCHED, "sites": count, "workgroup": regions, "storage": storage}
    support = rendered("user_shaders/races.wgsl", **layout, **starts, **bits)
    loads = [f"fn {name}{rest}" for rest, name in rewriter.functions.items()]
    code = "\n".join([spliced(source.code, edits), *loads, support])
    return Recording(code, tuple(rewriter.sites), starts | {"end": end}, storage, threads, tuple(rewriter.notes))


def _cells_in(own: Type, size: int) -> int:
    """In a buffer of that many bytes."""
    if own.fields and own.is_unbounded:
        _, offset, last = own.fields[-1]
        return cells_of(own) - cells_of(last) + _cells_in(last, size - offset)
    return cells_of(own) * (max(size, 0) // own.size if own.is_unbounded else 1)


def empty_log(recording: Recording, step: Pass, plan: Plan, notes: list[str]) -> Array:
    assert plan.harness
    buffers = {binding.slot or (0, place): binding.buffer for place, binding in enumerate(step.bindings)}
    end, header = recording.starts["end"], []
    for name, (slot, own) in recording.storage.items():
        stagings, buffer = plan.harness.stagings, buffers[slot]
        cells = _cells_in(own, stagings[buffer.index].size if stagings else buffer.size)
        # An odd step meets every place in a tile.
        if (stride := -(-cells // _MOST_CELLS) | 1) > 1:
            notes.append(f"{name} is large, so the race check watched one in {stride} of its elements.")
        header += [end, cells, stride]
        end += _CELL_WORDS * -(-cells // stride)
    log = np.zeros(end, np.uint32)
    log[recording.starts["header"] :][: len(header)] = header
    return log
