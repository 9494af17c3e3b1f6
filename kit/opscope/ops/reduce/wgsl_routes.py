"""The WGSL routes of the reductions: the generic kernels, the safe routes and the pitfalls."""

from collections.abc import Callable
from functools import partial

from ...devices import Device
from ...formats import Format
from ...plans import Plan
from ..op import Call
from ..route import (
    FLOAT_INPUT,
    FLUSH,
    NARROW_INPUT,
    OVERFLOW,
    UNDERFLOW,
    WRAP,
    Need,
    Route,
    Test,
    never,
    with_sizes,
)
from .kernels import GENERIC, fitted_to
from .numpy_routes import INTEGER_INPUT
from .planner import Kernel, plan
from .rows import Recipe, Rows


def _algebra(recipe: Recipe, source: Format) -> str:
    """The accumulator that the generic routes use: one of the files in algebras/."""
    if recipe.selects:
        return "select"
    if recipe.combine == "log_sum_exp":
        return "log_sum_exp"
    if source.is_float:
        return "scaled" if recipe.combine == "product" else "plain"
    return "wide" if recipe.finish == "sqrt" else "plain"


def wgsl_routes(recipe: Recipe) -> list[Route]:
    sums = recipe.combine == "sum"
    squares_fit = Need(
        "squares that add up within 128 bits",
        lambda call, _: call.inputs[0].format.is_float or call.inputs[0].format.bits <= 32,
    )

    # Sixteen copies of a merge with branches in it take SwiftShader minutes and gigabytes to compile.
    simple = Need(
        "a sum or a comparison to unroll",
        lambda call, _: _algebra(recipe, call.inputs[0].format) in ("plain", "select"),
    )

    def builder(kernel: Kernel, algebra: str = "") -> Callable[[Call, Device], Plan]:
        def build(call: Call, device: Device) -> Plan:
            # The safe routes take any shape, and lanes would only idle on short rows.
            fitted = (
                Kernel(64) if algebra and kernel.split and Rows.of_call(call).terms < 64 else fitted_to(kernel, call)
            )
            return plan(recipe, fitted, algebra or _algebra(recipe, call.inputs[0].format), call, device)

        return build

    def special(name: str, summary: str, algebra: str, *needs: Need, pitfall: str = "") -> Route:
        kernel = Kernel(64, ordered=True) if pitfall else Kernel(8, 8, split=True)
        return Route(name, "wgpu", summary, builder(kernel, algebra), needs, pitfall=pitfall, preferred=never)

    gaps = (FLUSH, OVERFLOW, WRAP, *[UNDERFLOW] * (recipe.finish == "sqrt")) if sums else ()
    extra = (squares_fit,) if recipe.finish == "sqrt" else ()

    def generic(
        name: str, summary: str, kernel: Kernel, needs: tuple[Need, ...], preferred: Test, threads: int | None
    ) -> Route:
        build = builder(kernel.resized(threads) if threads else kernel)
        needs += (*extra, *[simple] * kernel.in_runs)
        return Route(name, "wgpu", summary, build, needs, gaps, preferred=preferred)

    routes = [with_sizes(partial(generic, *row)) for row in GENERIC]
    if sums:
        fits = (squares_fit,) if recipe.term == "square" else ()
        routes += [
            special("wide", "adds integers in 128 bits, so the sum never wraps", "wide", INTEGER_INPUT, *fits),
            special(
                "full_range", "keeps exponents apart, so nothing flushes or overflows on the way", "scaled", FLOAT_INPUT
            ),
            special(
                "float16_accumulator",
                "rounds the running sum to float16",
                "float16",
                FLOAT_INPUT,
                NARROW_INPUT,
                pitfall="low_precision_accumulator",
            ),
        ]
    elif recipe.combine == "log_sum_exp":
        routes.append(special("naive", "takes exp without subtracting the maximum", "naive_exp", pitfall=OVERFLOW))
    elif recipe.selects and recipe.finish != "index":
        summary = f"uses the driver's own {recipe.combine}, which may lose NaN"
        routes.append(special("builtin", summary, "plain", FLOAT_INPUT, pitfall="special_values"))
    return routes
