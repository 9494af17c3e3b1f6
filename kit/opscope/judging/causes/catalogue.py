"""Every hypothesis, in the order in which they are tried: the most specific first."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from .. import dependence
from ..excuses import Excuses
from ..suspect import Fault, Suspect
from . import (
    blameless,
    builtins,
    families,
    formula,
    layout,
    memory,
    norms,
    precision,
    ranges,
    reductions,
    scale,
    steps,
    terms,
)

FIRST: tuple[Fault, ...] = (
    memory.explain_varying,
    memory.explain_unwritten,
    reductions.explain_lost_squares,
    ranges.explain_flush,
)
DRIVER: tuple[Fault, ...] = (builtins.explain,)
# These need no further run of the reference.
ROUNDING_MODES: tuple[Fault, ...] = (precision.explain_truncation,)
SMALL_SCALES: tuple[Fault, ...] = (scale.explain_by_count,)
FREE_SCALE: tuple[Fault, ...] = (scale.explain,)
ROUNDED_INPUTS: tuple[Fault, ...] = (precision.explain_inputs,)
BIASES: tuple[Fault, ...] = (precision.explain_bias,)


def numerical(suspect: Suspect) -> Iterator[Fault]:
    yield from families.numerical(suspect)
    yield from (ranges.explain_special_values, ranges.explain_wrap, *ROUNDING_MODES, precision.explain)


def _shows_steps(suspect: Suspect) -> bool:
    """Whether the reference is a user's function or a composite op, whose steps can be changed one by one."""
    return bool(suspect.reference and suspect.call.op.stepwise and not suspect.call.op.is_expression)


def too_much_noise(suspect: Suspect, excuses: Excuses) -> Iterator[Fault]:
    """A narrower step that fits counts even where the formula's own steps could make as much noise."""
    if excuses.is_noisy:
        yield from numerical(suspect)
    yield precision.explain_inputs
    if _shows_steps(suspect):
        yield steps.explain_narrowings
    if excuses.is_noisy:
        yield partial(precision.explain_noise, excuses=excuses)


def logic_bugs(suspect: Suspect) -> Iterator[Fault]:
    if not suspect.witnesses.output.size:
        return
    yield from families.logic_bugs(suspect)
    yield from (terms.explain_search, terms.explain, formula.explain_operands, *SMALL_SCALES)
    if _shows_steps(suspect):
        yield from (steps.explain, scale.explain, terms.explain_start, precision.explain_inputs, terms.explain_axes)
        yield steps.explain_parameters if suspect.call.op.is_custom else formula.explain
        yield from (steps.explain_narrowings, steps.explain_factors, scale.explain_inputs)
        yield formula.explain_offsets
        yield partial(layout.explain, thorough=False)
    else:
        yield from (scale.explain, terms.explain_start, layout.explain, formula.explain, formula.explain_repeated)
        yield from (precision.explain_inputs, scale.explain_inputs)


def _by_reruns(excuses: Excuses | None) -> Iterator[Fault]:
    if excuses:
        yield from (ranges.explain_underflow, ranges.explain_zeros, ranges.explain_overflow)
        yield partial(precision.explain_noise, excuses=excuses)
        yield dependence.explain


def _by_values(suspect: Suspect) -> Iterator[Fault]:
    if suspect.witnesses.output.size:
        if _shows_steps(suspect):
            yield layout.explain
        yield from (layout.explain_by_value, norms.explain_statistics, scale.explain_by_row)
        yield terms.explain_empty
    yield layout.explain_pattern


def last_resorts(suspect: Suspect, excuses: Excuses | None) -> Iterator[Fault]:
    """These have so many free values, or predict so little, that they count only where nothing else fits."""
    first, second = _by_values(suspect), _by_reruns(excuses)
    return chain(second, first) if _shows_steps(suspect) else chain(first, second)


def excused(excuses: Excuses | None) -> Iterator[Fault]:
    yield from (blameless.explain_stored, excuses.explain if excuses else blameless.explain_arrays)
