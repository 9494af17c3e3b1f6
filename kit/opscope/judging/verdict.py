"""From a run to what its verdict rests on: a comparison for each output, the causes of a miss, and notes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import OpscopeError
from ..finding import Finding
from ..ops import Call
from ..ops.elementwise.wgsl_accuracy import CORRECTLY_ROUNDED, either_neighbour, wgsl_bound
from ..ops.run import Run, run_on
from ..tensors import Array, Expected, Tolerance, ToleranceSpec, convert, format_of, same_value
from ..tensors.tolerance import Workload, resolve_tolerance
from .comparison import Comparison
from .diagnose import diagnose
from .evidence import number
from .nodes import Trace
from .noise import Noise
from .reference import reference_of
from .suspect import ARRAYS_ULP, Suspect, arrays_tolerance

Comparisons = dict[int, Comparison]


def compare_run(run: Run, tolerance: ToleranceSpec) -> Comparisons:
    """The outputs that are judged, by index."""
    expected, count = run.call.case.expected, len(run.outputs)
    if len(expected) > count:
        raise OpscopeError(f"The case expects {len(expected)} outputs, and the route gives {count}.")
    listed = {i: entry for i, entry in enumerate(expected) if entry} or dict.fromkeys(range(count))
    return {i: _comparison(run, i, entry, tolerance) for i, entry in listed.items()}


def compare_arrays(actual: Array, expected: Array, tolerance: ToleranceSpec) -> Comparisons:
    output = format_of(actual)
    stated = arrays_tolerance(output) if tolerance is None else resolve_tolerance(tolerance, output, Workload())
    return {0: Comparison(actual, expected, stated, stored=expected, is_default=tolerance is None)}


def noise_of(run: Run, index: int) -> Noise:
    reference = reference_of(run.call)
    depth: float | None = run.program.depth
    if run.is_foreign:
        # Small whole numbers have no addition that rounds, whatever order a user's kernel takes.
        depth = 0 if reference.sums_exactly else None
    elif depth is None and not reference.op.stepwise:
        depth = math.inf
    return Noise(reference, index, depth)


def _comparison(run: Run, index: int, expected: Expected | None, tolerance: ToleranceSpec) -> Comparison:
    call, output = run.call, run.outputs[index]
    op, reference, spec, noise = call.op, reference_of(call), call.outputs[index], noise_of(run, index)
    stored = None
    if expected:
        if expected.shape != spec.shape or (expected.format is not spec.format and not expected.loose):
            raise OpscopeError(
                f"The case expects output {index} to be {expected.format} {list(expected.shape)}, and "
                f"{op.name} gives {spec.format} {list(spec.shape)}. Check its attributes and shapes."
            )
        if expected.values is not None:
            stored = np.asarray(expected.values)
        elif expected.left_to_right and tolerance is None and op.terms.left_to_right:
            with np.errstate(all="ignore"):
                stored = convert(op.terms.left_to_right(*call.widened(), **call.attrs), spec.format)
        tolerance = expected.tolerance if tolerance is None else tolerance

    def by_wgsl() -> Array:
        if op.name in CORRECTLY_ROUNDED:
            return either_neighbour(output, reference.values[index])
        # WGSL may round to either neighbour, which doubles what rounding to nearest costs.
        return noise.fixed(bound) if (bound := wgsl_bound(op)) else 2 * replace(noise, depth=math.inf).limit

    if tolerance is None or tolerance == "derived":
        own = Comparison(
            output,
            reference.values[index],
            noise.tolerance_for(output),
            None,
            reference.residuals[index],
            noise,
            is_default=True,
        )
        # The reference decides. A stored output that misses it can only fail a run, as one of the two is wrong.
        if stored is None or own.summary.failures or not _stored_against_reference(run, index, stored).summary.failures:
            return own
        return replace(own, stored=stored, is_default=False)
    work = Workload(op.name, call.term_count, by_wgsl, call.attrs, len(call.inputs))
    stated = resolve_tolerance(tolerance, spec.format, work)
    if stated is by_wgsl and stored is not None and not _stored_against_reference(run, index, stored).summary.failures:
        stored = None  # WGSL measures from the exact result.
    return Comparison(output, reference.values[index], stated, stored, reference.residuals[index], noise)


def _stored_against_reference(run: Run, index: int, stored: Array) -> Comparison:
    reference = reference_of(run.call)
    worst_order = Noise(reference, index, math.inf)
    output = convert(stored, worst_order.output)
    return Comparison(output, reference.values[index], lambda: worst_order.limit, None, reference.residuals[index])


def read_otherwise(call: Call) -> Call | None:
    """The call by its op's other reading, where that gives other values for these inputs."""
    if not call.op.other_reading or any(entry and entry.values is not None for entry in call.case.expected):
        return None
    who, reference = call.op.other_reading
    swapped = replace(
        call.op,
        reference=partial(reference, call.outputs[0].format),
        other_reading=(who, lambda _, *inputs, **attrs: call.op.reference(*inputs, **attrs)),
    )
    other = replace(call, op=swapped)
    return None if same_value(reference_of(other).values[0], reference_of(call).values[0]).all() else other


def suspect_of(run: Run | None, comparison: Comparison, trace: Callable[[], Trace | None]) -> Suspect:
    if run is None or comparison.noise is None:
        return Suspect(comparison)
    index = comparison.noise.index

    def kernel(inputs: Sequence[Array]) -> tuple[list[Array], Array]:
        other = run_on(run, inputs)
        return other.call.widened(), other.outputs[index]

    variants = tuple(other.outputs[index] for other in run.variants or ()) if comparison.summary.failures else ()
    from_zeros = run.zeroed.outputs[index] if run.zeroed else None
    is_from_a_runner = run.route.backend == "python" and not run.route.own
    again = kernel if run.may_be_faulty and not (run.traps or is_from_a_runner) else None
    return Suspect(comparison, run.device, run.plan, variants, from_zeros, again, trace, is_from_a_runner)


def causes_of(run: Run | None, comparisons: Comparisons, trace: Callable[[], Trace | None]) -> list[Finding]:
    """What is wrong comes before what is permitted. A correct output has none."""
    failed = [one for one in comparisons.values() if one.summary.failures]
    found = [finding for one in failed or comparisons.values() for finding in diagnose(suspect_of(run, one, trace))]
    found.sort(key=lambda finding: finding.permitted)
    if run:
        traps = [replace(one, where=np.zeros(run.outputs[0].shape, bool)) for one in run.traps]
        strays = [i for i, one in enumerate(traps) if one.cause in ("out_of_bounds_read", "out_of_bounds_write")]
        for rest in [one for one in found if strays and one.cause in ("unexplained", "nondeterministic")]:
            # Such a read is known to reach the output, and a driver may clamp such a write onto another cell.
            traps[strays[0]] = replace(traps[strays[0]], where=rest.where, output=rest.output, place=rest.place)
            found.remove(rest)
        # A wrong index also writes out of bounds; otherwise the stray write is what spoils the values.
        place = int(bool(found) and found[0].cause == "wrong_layout")
        found[place:place] = traps
    return found


def notes_of(run: Run, comparisons: Comparisons, passed: bool) -> list[str]:
    call = run.call
    notes = [*call.case.notes, *reference_of(call).notes, *_trap_notes(run)]
    if call.op.other_reading and read_otherwise(call):
        notes.append(f"Respected implementations disagree here, and either passes: {call.op.other_reading[0]}.")
    if passed and any(map(_passes_without_a_digit, comparisons.values())):
        notes.append("Some cells pass with no correct digit. The stated tolerance is as large as their value.")
    for index, comparison in comparisons.items():
        if comparison.stored is None or comparison.summary.failures:
            continue
        off = _stored_against_reference(run, index, comparison.stored)
        if off.summary.failures:
            cell = off.cells(np.array([off.summary.worst]))
            notes.append(
                f"expected_differs: {off.summary.failures:,} stored values miss the reference, such as "
                f"{number(cell.output[0], off.format)} for {number(cell.reference[0], off.format)}."
            )
    return notes


def _passes_without_a_digit(comparison: Comparison) -> bool:
    output = comparison.format
    is_stated = isinstance(comparison.tolerance, Tolerance) and output.is_float
    return is_stated and comparison.summary.max_ulp >= max(2**output.mantissa_bits, 2 * ARRAYS_ULP)


def _trap_notes(run: Run) -> list[str]:
    notes = [*(run.plan.harness.notes if run.plan and run.plan.harness else ()), *run.notes]
    if run.variants:
        notes.append("Repeated runs gave different bits.")
    elif run.route.own and not run.is_repeated:
        notes.append("The kernel is slow, so it ran only once: results that vary would not show.")
    return notes
