"""Lessons 9 to 11: routes, layouts, and error through a graph."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .. import expr
from ..ops import Spec
from ..runner.run import run
from ..tensors import FLOAT16, Array
from .checking import NUMBERS, Form, exercise, expect, is_numeric

_SHAPES = Form("a list of shapes", lambda value: isinstance(value, list | tuple | set | np.ndarray))
_ROUTE = Form("a route's name", lambda value: isinstance(value, str))
_ROUTES = Form(
    "a list of the routes' names",
    lambda value: isinstance(value, Collection) and not isinstance(value, str) and all(map(_ROUTE.fits, value)),
)
_EXPRESSION = Form("an expression", lambda value: isinstance(value, expr.Expression))


@exercise("9.1", "Of `rows` and `columns`, only one changes when a row joins a larger batch.", returns=_ROUTE)
def _steady_dispatcher(choose: Any) -> str:
    for columns in (2, 8, 9, 100, 2048, 8192):
        x = np.random.default_rng(columns).random((4, columns), dtype=np.float32)
        first = choose(1, columns)
        for rows in (2, 15, 16, 17, 1000, 1 << 20):
            route = choose(rows, columns)
            expect(route == first, f"For {columns} columns you chose {first!r} at 1 row, but {route!r} at {rows:,}.")
        if columns <= 8:
            expect(first == "sequential", f"For rows of length {columns} you chose {first!r}, not 'sequential'.")
        error = run("reduce_sum", x, axes=[1], device="numpy", route=first).max_ulp
        expect(
            columns < 2048 or error <= 4,
            f"For rows of {columns:,} numbers you chose {first!r}, which was {error:.0f} ULP off.",
        )
    return "The route may depend on the row's length, since that is the same in every batch."


def _dispatch(rows: int, columns: int) -> str:
    if rows == 1 and columns >= 8192:
        return "two_passes"
    if columns >= 128:
        return "team"
    return "four_at_a_time" if columns % 4 == 0 else "one_at_a_time"


@exercise("9.2", "Take each `return` in turn. Its own test must hold, and every earlier one must fail.", value=_SHAPES)
def _covering_shapes(shapes: Any) -> str:
    expect(len(shapes) <= 4, f"You gave {len(shapes)} shapes, and four are enough.")
    for shape in shapes:
        is_shape = (
            is_numeric(shape)
            and np.shape(shape) == (2,)
            and all(isinstance(size, int | np.integer) and size > 0 for size in shape)
        )
        expect(is_shape, f"A shape is two positive integers, (rows, columns); you gave {shape!r}.")
    missed = {"two_passes", "team", "four_at_a_time", "one_at_a_time"} - {_dispatch(*shape) for shape in shapes}
    expect(not missed, f"No shape of yours reaches {' or '.join(f'`{name}`' for name in sorted(missed))}.")
    return "Small, round shapes all took one route. Reading the dispatcher tells you what else to test."


@exercise(
    "9.3", "For each route, look for another that beats it. Two equal routes do not beat each other.", returns=_ROUTES
)
def _pareto_front(front: Any) -> str:
    rng = np.random.default_rng(9)
    tables = [{"a": (1, 9), "b": (2, 3), "c": (4, 5), "d": (8, 1)}, {"a": (1, 2), "b": (1, 2), "c": (1, 3)}]
    tables += [{name: tuple(rng.integers(1, 7, 2).tolist()) for name in "abcde"} for _ in range(20)]
    for table in tables:
        beaten = {
            name
            for name, mine in table.items()
            if any(other != mine and other[0] <= mine[0] and other[1] <= mine[1] for other in table.values())
        }
        given, wanted = sorted(front(dict(table))), sorted(table.keys() - beaten)
        expect(given == wanted, f"For {table} you gave {given}, and the front is {wanted}.")
    return "Whatever error you can accept, the fastest route that meets it is on this front."


@exercise(
    "10.1", "The shape says only how far `i` and `j` go. Which three things say where `[i, j]` lies?", returns=NUMBERS
)
def _strided_read(read: Any) -> str:
    memory = np.arange(100, 124, dtype=np.float32)
    places = np.arange(24).reshape(4, 6)
    for view in (
        places[:2, :3],
        places[:2, :3].T,
        places[1:3, 1::2],
        places[::-2, ::-3],
        np.broadcast_to(places[1], (2, 6)),
    ):
        strides, offset = tuple(stride // view.itemsize for stride in view.strides), int(view[0, 0])
        given = np.asarray(read(memory.copy(), view.shape, strides, offset))
        expect(
            np.array_equal(given, memory[view]),
            f"With memory 100, 101, 102 and so on, shape {view.shape}, strides {strides} and offset {offset}, "
            f"you gave {given.tolist()}, not {memory[view].tolist()}.",
        )
    return "One formula reads transposed, sliced, reversed and broadcast arrays."


@exercise("10.2", "Each output needs the old value on its left. In which order is that value still there?")
def _smoothing(smooth_in_place: Any) -> str:
    rng = np.random.default_rng(10)
    for values in ([0, 8, 0, 0], [6], [2, 4], *rng.integers(-9, 10, (5, 7)).tolist()):
        before, x = np.array(values, np.float32), np.array(values, np.float32)
        wanted = np.concatenate([before[:1], (before[:-1] + before[1:]) / 2])
        smooth_in_place(x)
        left = "was unchanged" if np.array_equal(x, before) else f"held {x.tolist()}"
        expect(np.array_equal(x, wanted), f"For {values}, `x` {left} afterwards; it should hold {wanted.tolist()}.")
    return "Each old value is read before it is replaced."


@exercise("10.3", "Each update must see the total that the one before it left.", returns=NUMBERS)
def _scatter(scatter_add: Any) -> str:
    rng = np.random.default_rng(10)
    cases = [(3, [0, 1, 1], [1, 2, 4]), (4, [2, 0, 2, 2], [1, -3, 5, 2])]
    cases += [(5, rng.integers(0, 5, 8).tolist(), rng.integers(-9, 10, 8).tolist()) for _ in range(5)]
    for size, places, updates in cases:
        wanted = [sum(u for at, u in zip(places, updates, strict=True) if at == place) for place in range(size)]
        given = np.asarray(scatter_add(size, np.array(places), np.array(updates, np.float32)))
        expect(
            np.array_equal(given, wanted),
            f"For size {size}, places {places} and updates {updates} you gave {given.tolist()}, not {wanted}.",
        )
    return "Every update counts, also where places repeat."


def _in_float16(built: Any, **inputs: Array) -> Array:
    """Runs an expression on those of the inputs that it uses."""
    arrays = [inputs[name] for name in built.inputs]
    for step in built.steps_for([Spec(x.shape, FLOAT16) for x in arrays], {}):
        own = step.spec.format
        expect(not own.is_float or own is FLOAT16, f"The node `{step.label}` is {own}. Keep every node in float16.")
    return run(built, *arrays, device="numpy").output.astype(float)


@exercise(
    "11.1",
    "The result fits in float16. Which node does not, and could the division come before it?",
    returns=_EXPRESSION,
)
def _scores(scaled_scores: Any) -> str:
    rng = np.random.default_rng(11)
    for size in (1, 60):
        q, k = (size * rng.standard_normal((2, 16, 64))).astype(np.float16)
        wanted = q.astype(float) @ k.astype(float).T / 8
        given = _in_float16(scaled_scores(expr.input("q"), expr.input("k")), q=q, k=k)
        expect(given.shape == wanted.shape, f"Your scores have the shape {given.shape}, not {wanted.shape}.")
        error = np.nan_to_num(np.abs(given - wanted), nan=np.inf)
        worst = error.argmax()
        expect(
            error.flat[worst] <= 0.01 * np.abs(wanted).max(),
            f"For inputs of about {size}, one score is {given.flat[worst]:.5g}; it should be {wanted.flat[worst]:.5g}.",
        )
    return "No node is larger than it has to be, so float16 is enough."


@exercise(
    "11.2",
    "`where` computes both branches. What could you give `exp` in the cells whose result is not used?",
    returns=_EXPRESSION,
)
def _elu(elu: Any) -> str:
    x, values = expr.input("x"), np.array([-30, -2, -0.5, 0.5, 2, 12, 30, 1000], np.float16)
    wide, built = values.astype(float), elu(x)
    slopes = np.exp(np.minimum(wide, 0))

    def compare(what: str, given: Array, wanted: Array) -> None:
        expect(given.shape == wanted.shape, f"Your {what} has the shape {given.shape}, not {wanted.shape}.")
        for at, one, right in zip(wide, given, wanted, strict=True):
            is_close = abs(one - right) <= 0.005 * max(abs(right), 1)
            expect(is_close, f"At x = {at:g} your {what} is {one:.4g}; it should be {right:.4g}.")

    compare("value", _in_float16(built, x=values), np.where(wide > 0, wide, slopes - 1))
    compare("gradient", _in_float16(expr.grad(built, x), x=values), slopes)
    return "The branch that is not taken stays finite too, so its zero gradient stays zero."
