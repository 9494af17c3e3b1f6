"""The faults that the kernels of each family of ops are known for."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...devices import NUMPY
from ...finding import Finding
from ...ops import Op, Route
from ...ops.accuracy import as_float, finite_magnitudes
from ...ops.contract.routes import accumulated
from ...ops.elementwise.record import Elementwise
from ...ops.reduce.rows import Reduction
from ...ops.scan.table import summed_in
from ...ops.window.conv import convolved
from ...tensors import Array, Format
from ..suspect import Fault, Suspect
from . import builtins, formula, norms, reductions
from .precision import narrow_sum
from .ranges import overflow

_SCALE_FIRST = "Scale the inputs first."


def _reproduced_by(route: str, cause: str, story: str, remedy: str) -> Fault:
    """The fault that one of the op's NumPy pitfall routes commits, where that route gives the same values."""
    return lambda suspect: suspect.guess(cause, suspect.on_host(route), story, remedy, far_fetched=False)


def _in_sequence(kernel: Callable[..., Array], suspect: Suspect, accumulator: Format) -> Iterator[tuple[str, Array]]:
    yield "sequential", as_float(kernel(accumulator, suspect.call, np.asarray, *(x.array for x in suspect.call.inputs)))


def _scattered_peak(op: Op, x: Array, index: Array, updates: Array, reduction: str = "add", **attrs: Any) -> Array:
    floor = float(reduction == "mul")
    x, updates = (np.maximum(finite_magnitudes(values), floor) for values in (x, updates))
    return op.reference(x, index, updates, reduction="add" if reduction == "mean" else reduction, **attrs)


def _as_by_pitfall(route: Route, suspect: Suspect) -> Iterator[Finding]:
    if suspect.kernel and suspect.is_small and (predicted := suspect.on_host(route.name)) is not None:
        story, remedy = f"the kernel {route.summary}", f"Compare it with the route {route.name!r}."
        # A narrow step has a narrow range too.
        cause = "overflow" if route.pitfall == "low_precision" else route.pitfall
        is_lost = ~np.isfinite(predicted) & np.isfinite(suspect.exact)
        if is_lost.any() and np.array_equal(is_lost, ~np.isfinite(suspect.output) & np.isfinite(suspect.exact)):
            yield Finding(cause, is_lost, story, remedy)
        yield from suspect.guess(route.pitfall, predicted, story, remedy, far_fetched=False)


def _blame(suspect: Suspect) -> Iterator[Finding]:
    if (trace := suspect.trace()) and trace.blame:
        yield replace(trace.blame, where=suspect.reproduces(trace.nodes[-1].actual.astype(float)))


def numerical(suspect: Suspect) -> Iterator[Fault]:
    if not suspect.reference or (suspect.index and not suspect.call.op.terms.shares_sums):
        return
    op = suspect.call.op
    if op.is_custom:  # It may have a built-in op's name.
        yield builtins.explain
        return
    if isinstance(op.structure, Reduction):
        yield from reductions.faults_of(op.structure)
    elif isinstance(op.structure, Elementwise):
        own = [builtins.explain, formula.explain_textbook]
        # Where WGSL has no such builtin, the fault lies in the formula and not in the driver.
        yield from own if op.structure.wgsl_limit else own[::-1]
        if op.inputs[-1].endswith("*") and op.bound:
            yield overflow("the sum", lambda *xs: np.asarray(sum(map(finite_magnitudes, xs))), _SCALE_FIRST)
    elif op.is_expression:
        yield _blame
    elif op.is_composite:
        yield from (partial(_as_by_pitfall, route) for route in op.routes_on(NUMPY) if route.pitfall)
        yield _blame
    elif op.name.endswith("softmax"):
        yield norms.explain_unshifted
    elif op.name.endswith("_normalization"):
        yield norms.explain_numerics
    elif op.name == "cumsum" and (sums := op.terms.magnitude):
        remedy = "Scale the terms before adding them."
        yield overflow("the running sum", lambda x, **attrs: sums(finite_magnitudes(x), **attrs), remedy)
        yield narrow_sum(partial(_in_sequence, summed_in))
    elif op.name == "average_pool" and (mean_size := op.terms.magnitude):
        taps = math.prod(suspect.call.attrs["kernel_shape"])
        yield overflow("the sum", lambda x, **attrs: mean_size(x, **attrs) * taps, _SCALE_FIRST)
    elif op.terms.magnitude:
        what = "the sum of products" if len(suspect.inputs) > 1 else "the sum"
        yield overflow(what, op.terms.magnitude, _SCALE_FIRST)
        kernel = convolved if op.name == "conv" else accumulated
        yield narrow_sum(partial(_in_sequence, kernel))
    elif op.name.startswith("scatter"):
        yield overflow("the running result", partial(_scattered_peak, op), "Scale the updates first.")
        story = "where several updates go to one place, only the last of them counts"
        yield _reproduced_by(
            "racing", "lost_update", story, "Combine with atomics, or give each destination to one thread."
        )
    elif op.name.startswith("cast"):
        story = "the value was rounded twice: to float16, onto a tie, and then to the target"
        yield _reproduced_by("through_float16", "double_rounding", story, "Round once, from the source.")


def logic_bugs(suspect: Suspect) -> Iterator[Fault]:
    if not suspect.reference or suspect.call.op.stepwise or suspect.index:
        return
    if suspect.call.op.name.endswith("_normalization") and not suspect.call.op.is_composite:
        yield norms.explain_formula
    elif suspect.call.op.name == "cumsum":
        yield reductions.explain_lost_carry
