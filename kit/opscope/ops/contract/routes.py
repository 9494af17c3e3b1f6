"""The routes of the contractions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ... import progress
from ...devices import Device, Ownership, Pass, Plan, Tensor
from ...tensors import FLOAT16, Array, Format, View, convert
from ..counts import Counts, accesses, counted
from ..op import Call, Need, Operand, Route, operands
from ..orders import Flush
from ..route import (
    FEW_TERMS,
    FLOAT16_SUM,
    FLOAT_INPUT,
    FLUSH,
    MANY,
    NARROW_ACCUMULATOR,
    NARROW_INPUT,
    SUM_GAPS,
    TERM_COUNT,
    check_loops,
    host_route,
    terms_from,
    working,
)
from ..shader import RUN, Scratch, dispatch, groups, words_of
from .contraction import SUM_OF_PRODUCTS, Semiring

TILE = 16
_SPLIT_FROM = 1024


def _scaled(call: Call, flush_subnormals: Flush, sums: Array, inputs: tuple[Array, ...]) -> Array:
    if "alpha" not in call.attrs:
        return sums
    alpha, beta = (convert(call.attrs[name], call.outputs[0].format.working) for name in ("alpha", "beta"))
    scaled = flush_subnormals(alpha * sums)
    if len(inputs) < 3 or not beta:
        return scaled
    return flush_subnormals(scaled + flush_subnormals(beta * flush_subnormals(working(inputs[2]))))


def accumulated(accumulator: Format | None, call: Call, flush_subnormals: Flush, *inputs: Array) -> Array:
    """One rank-1 update for each term, from left to right."""
    contraction, wide = call.op.structure(call), call.outputs[0].format.working
    spread = [
        contraction.view(tensor.view, labels, contraction.summed + contraction.output).over(tensor.storage)
        for labels, tensor in zip(
            contraction.inputs, (Tensor.of(flush_subnormals(working(x))) for x in inputs), strict=False
        )
    ]
    sums = np.zeros(call.outputs[0].shape, (accumulator or wide).dtype)
    for step, k in enumerate(np.ndindex(contraction.shape(contraction.summed))):
        progress.report("Running", step / contraction.count(contraction.summed))
        product = reduce(
            lambda a, b: flush_subnormals(contraction.semiring.times(a, b)), (factor[k] for factor in spread)
        )
        sums = flush_subnormals(sums + convert(product, accumulator or wide))
    return _scaled(call, flush_subnormals, convert(sums, wide), inputs)


def _by_numpy(call: Call, flush_subnormals: Flush, *inputs: Array) -> Array:
    contraction = call.op.structure(call)
    factors = [flush_subnormals(working(x)) for x in inputs[: len(contraction.inputs)]]
    sums = np.einsum(contraction.equation, *factors, optimize=len(factors) == 2)
    return _scaled(call, flush_subnormals, flush_subnormals(sums), inputs)


def _by_rows(call: Call, flush_subnormals: Flush, *inputs: Array) -> Array:
    """For the semirings that NumPy has no product for. A maximum alone is no arithmetic, and so never flushes."""
    contraction, output = call.op.structure(call), call.outputs[0].format
    values, semiring = [working(x) for x in inputs], contraction.semiring
    lowest = -np.inf if output.is_float else output.min
    result = np.empty(call.outputs[0].shape, output.working.dtype)
    for cells in contraction.batches(np.arange(result.size), "Running"):
        terms = reduce(
            lambda a, b: flush_subnormals(semiring.times(flush_subnormals(a), flush_subnormals(b))),
            contraction.factors(values, cells),
        )
        if semiring.selects:
            result.flat[cells] = (terms if output.is_float else working(convert(terms, output))).max(-1, initial=lowest)
        else:
            result.flat[cells] = flush_subnormals(terms.sum(-1, dtype=result.dtype))
    return result


@dataclass(frozen=True)
class Tile:
    """A thread's part in registers.wgsl. Threads lie along the columns or `by_rows`, and take `steps` terms at once."""

    shared: int
    own: int
    steps: int
    threads: int
    by_rows: bool

    @classmethod
    def of(cls, rows: int, columns: int, terms: int) -> "Tile":
        by_rows = columns < min(rows, 32)
        shared, own = (columns, rows) if by_rows else (rows, columns)
        tall = next(size for size in (16, 8, 4, 2, 1) if size <= shared and groups(shared, size) * size <= 1.5 * shared)
        wide = next(
            size
            for size in ((4, 1) if by_rows else (16, 8, 4, 2, 1))
            if size == 1 or (own >= 8 * size and size * tall <= 64)
        )
        most = min(terms, RUN if by_rows and tall * wide <= 16 else 4)
        return cls(tall, wide, next((steps for steps in (RUN, 4) if steps <= most), 1), 8, by_rows)

    def workgroups(self, rows: int, columns: int) -> int:
        shared, own = (columns, rows) if self.by_rows else (rows, columns)
        return groups(shared, self.shared) * groups(own, self.own * self.threads)


def _counts(stage: str, tile: Tile | None, terms: int, columns: int) -> Counts:
    """Of a thread that adds so many terms to each of its sums, as if both factors were contiguous."""
    if tile:
        sums, run = tile.shared * tile.own, tile.steps if tile.by_rows else tile.own
        along, beside = (1, terms) if tile.by_rows else (columns, tile.own)
        own = accesses("loads", terms * tile.own, run=run, along=along, beside=beside)
        moved = own + accesses("loads", terms * tile.shared, beside=0) + accesses("stores", sums, beside=tile.own)
        turns = terms // tile.steps + terms % tile.steps + tile.shared
        addresses = 3 * (terms * (tile.shared + tile.own) + sums)
        return moved + counted(turns=turns, arithmetic=2 * sums * (terms + tile.shared), addresses=addresses)
    if stage == "tiled":
        tiles = groups(terms, TILE)
        staged = accesses("loads", 2 * tiles, along=columns) + accesses("stores", 4 * tiles + 1)
        summed = accesses("loads", 2 * TILE * tiles) + counted(turns=2 * TILE * tiles, arithmetic=12 * TILE * tiles)
        return staged + summed + counted(barriers=2 * tiles, addresses=3 * TILE * tiles, divisions=6 * tiles)
    side = 4 if stage == "vector" else 1
    left = accesses("loads", side * terms * (stage != "combine"))
    right = accesses("loads", side * terms, run=side, along=columns, beside=side)
    moved, addresses = left + right + accesses("stores", side**2), (20 if side > 1 else 14) * terms + 3 * side**2
    return moved + counted(turns=terms, arithmetic=2 * terms * side**2, divisions=5, addresses=addresses)


def product_plan(
    kernel: str,
    sizes: Mapping[str, int],
    output: Format,
    device: Device,
    *,
    uniforms: Mapping[str, int],
    selects: bool = False,
    **shader: Any,
) -> Plan:
    """A batched matrix product. `shader` names the template that fetches its operands and stores its result."""
    batch, rows, columns, terms = (sizes[role] for role in ("batch", "row", "column", "k"))
    count = batch * rows * columns
    if not count:
        return Plan(())
    parts = max(1, min(256, terms // 256, (1 << 22) // count)) if kernel == "split_k" else 1
    check_loops(groups(terms, parts) * 9 // 8, device)
    tile = Tile.of(rows, columns, terms) if kernel == "registers" else None
    workgroups = {
        "registers": batch * tile.workgroups(rows, columns) if tile else 0,
        "tiled": batch * groups(rows, TILE) * groups(columns, TILE),
        "vector": groups(batch * groups(rows, 4) * groups(columns, 4), 64),
    }.get(kernel, groups(count * parts, 64))

    def step(stage: str, workgroups: int) -> Pass:
        return dispatch(
            stage,
            f"contract/{kernel if kernel in ('tiled', 'vector', 'registers') else 'naive'}.wgsl",
            workgroups,
            working=output.working,
            scratch={"partials": Scratch.of(0, "T", count * parts, output.working.size)} if kernel == "split_k" else {},
            uniforms={"batches": batch, "rows": rows, "columns": columns, "terms": terms, "parts": parts, **uniforms},
            steps=parts if stage == "combine" else groups(terms, parts),
            work=count * (parts if stage == "combine" else terms),
            threads=tile.threads if tile else TILE * TILE if kernel == "tiled" else 64,
            busy=None if tile or kernel == "tiled" else groups(count, 16) if kernel == "vector" else count * parts,
            counts=_counts(stage, tile, parts if stage == "combine" else groups(terms, parts), columns),
            stage=stage,
            tile=tile,
            selects=selects,
            **shader,
        )

    passes = [step(kernel, workgroups)]
    if kernel == "split_k":
        passes.append(step("combine", groups(count, 64)))
    owners = {"tiled": Ownership((batch, rows, columns), (1, TILE, TILE)), "vector": None, "registers": None}
    return Plan(tuple(passes), groups(terms, parts) + parts, owners.get(kernel, Ownership((count,), (64,))))


def _plan(kernel: str, call: Call, device: Device) -> Plan:
    contraction, (inputs, (y,)) = call.op.structure(call), operands(call)
    roles, factors = contraction.roles(), len(contraction.inputs)
    labelled: dict[str, tuple[Operand, str]] = {
        f"x{i}": pair for i, pair in enumerate(zip(inputs, contraction.inputs, strict=False))
    }
    if len(inputs) > factors and call.attrs["beta"]:
        labelled["c"] = inputs[2].seen_as(inputs[2].view.broadcast(y.view.shape)), contraction.output
    labelled["y"] = y, contraction.output
    tensors = {
        name: x.seen_as(contraction.view(x.view, labels, roles["batch"])) for name, (x, labels) in labelled.items()
    }
    if kernel == "vector":
        tensors["x1"] = replace(tensors["x1"], vector=True)
    walks: dict[str, View] = {
        f"{name}_{role}": contraction.view(x.view, labels, roles[role]).at(0)
        for name, (x, labels) in labelled.items()
        for role in ("row", "column", "k")
    }
    plan = product_plan(
        kernel,
        {role: contraction.count(labels) for role, labels in roles.items()},
        y.format,
        device,
        uniforms=words_of({name: call.attrs.get(name, 1) for name in ("alpha", "beta")}, y.format.working),
        tensors=tensors,
        walks=walks,
        operands="contract/labelled.wgsl",
        factors=factors,
        times="*" if contraction.semiring.times is np.multiply else "+",
        selects=contraction.semiring.selects,
    )
    in_order = roles["batch"] + roles["row"] + roles["column"] == contraction.output
    return plan if in_order else replace(plan, ownership=None)


def _has_quads(call: Call, _: Device) -> bool:
    contraction, right = call.op.structure(call), call.inputs[1].view
    columns = contraction.view(right, contraction.inputs[1], contraction.roles()["column"])
    return right.is_contiguous and columns.is_contiguous and columns.size % 4 == 0 and right.offset % 4 == 0


_TWO = Need("two factors", lambda call, _: len(call.op.structure(call).inputs) == 2)
MANY_PRODUCTS = Need(
    f"at least {16 * MANY:,} products", lambda call, _: call.outputs[0].size * call.term_count >= 16 * MANY
)
_QUADS = Need("a second factor with contiguous rows of a multiple of 4 columns", _has_quads)


def routes_of(semiring: Semiring, *, unary: bool) -> Iterator[Route]:
    def wgsl(name: str, summary: str, *needs: Need) -> Route:
        return Route(name, "wgpu", summary, partial(_plan, name), needs, gaps)

    gaps = SUM_GAPS if not semiring.selects else () if unary else (FLUSH,)
    host = partial(host_route, depth=TERM_COUNT, gaps=gaps)
    # The kernels for two factors multiply, and pad their tiles with zeros.
    multiplies = semiring is SUM_OF_PRODUCTS and not unary
    if semiring is SUM_OF_PRODUCTS:
        yield host("native", "NumPy's own product in the working precision, in the order of its BLAS", _by_numpy)
    else:
        yield host("native", "NumPy's own reduction of each output's terms", _by_rows)
    if multiplies:
        summary = "a thread keeps 4 × 4 outputs in registers, and loads four columns at once"
        yield wgsl("vector", summary, _TWO, NARROW_INPUT, _QUADS)
    yield wgsl("naive", "a thread for each output")
    summary = "threads share each output's terms, and a second pass combines their parts"
    yield wgsl("split_k", summary, terms_from(_SPLIT_FROM))
    if multiplies:
        yield wgsl("tiled", "a workgroup stages 16 × 16 tiles in shared memory", _TWO)
        summary = "a thread keeps up to 64 outputs in registers, and a workgroup shares one factor's loads"
        yield wgsl("registers", summary, _TWO, MANY_PRODUCTS)
    if not semiring.selects:
        yield host("sequential", "adds the terms from left to right", partial(accumulated, None), needs=(FEW_TERMS,))
        narrow = host("sequential:float16", FLOAT16_SUM, partial(accumulated, FLOAT16), needs=(FEW_TERMS, FLOAT_INPUT))
        for route in (narrow, wgsl("float16_accumulator", FLOAT16_SUM, FLOAT_INPUT)):
            yield replace(route, pitfall=NARROW_ACCUMULATOR, gaps=())
