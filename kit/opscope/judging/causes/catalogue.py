"""Every hypothesis, in the order in which they are tried: the most specific first."""

from collections.abc import Iterator
from functools import partial

from .. import dependence
from ..excuses import Excuses
from ..suspect import Fault, Suspect
from . import (
    arrays,
    elementwise,
    expected_differs,
    families,
    flush,
    formula,
    integer_wrap,
    layout,
    noise_level,
    norm_formulas,
    overread,
    pattern,
    precision,
    reductions,
    scale,
    special_values,
    start,
    steps,
    terms,
    unwritten,
    varying,
)

FIRST: tuple[Fault, ...] = (varying.explain, unwritten.explain, reductions.explain_lost_squares, flush.explain)
DRIVER: tuple[Fault, ...] = (elementwise.explain_builtin,)
# These two need no further run of the reference.
ROUNDING_MODES: tuple[Fault, ...] = (precision.explain_truncation,)
SMALL_SCALES: tuple[Fault, ...] = (scale.explain_by_count,)


def numerical(suspect: Suspect) -> Iterator[Fault]:
    yield from families.numerical(suspect)
    yield from (special_values.explain, integer_wrap.explain, *ROUNDING_MODES, precision.explain)


def logic_bugs(suspect: Suspect) -> Iterator[Fault]:
    if not suspect.witnesses.output.size:
        return
    yield from families.logic_bugs(suspect)
    yield from (
        start.explain_search,
        terms.explain,
        formula.explain_operands,
        *SMALL_SCALES,
        scale.explain,
        start.explain,
    )
    if suspect.truth and suspect.truth.op.stepwise:
        yield from (precision.explain_inputs, steps.explain, scale.explain_inputs, layout.explain)
    else:
        yield from (
            layout.explain,
            formula.explain,
            formula.explain_repeated,
            precision.explain_inputs,
            scale.explain_inputs,
        )
    yield overread.explain


def last_resorts(suspect: Suspect, excuses: Excuses | None) -> Iterator[Fault]:
    """These have so many free values, or predict so little, that they count only where nothing else fits."""
    is_custom = bool(suspect.truth and suspect.truth.op.stepwise)
    if suspect.witnesses.output.size:
        yield from [dependence.explain] * is_custom
        yield from (
            layout.explain_by_value,
            norm_formulas.explain_statistics,
            scale.explain_by_row,
            terms.explain_empty,
        )
    yield pattern.explain
    if excuses:
        yield from (noise_level.explain_overflow, partial(noise_level.explain, excuses=excuses))
        yield from [dependence.explain] * (not is_custom)


def excused(excuses: Excuses | None) -> Iterator[Fault]:
    yield from (expected_differs.explain, excuses.explain if excuses else arrays.explain)
