"""Every hypothesis, in the order in which they are tried: the most specific first."""

from collections.abc import Iterator
from functools import partial

from .. import dependence
from ..excuses import Excuses
from ..suspect import Fault, Suspect
from . import (
    arrays,
    axes,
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
BIASES: tuple[Fault, ...] = (arrays.explain_bias,)


def numerical(suspect: Suspect) -> Iterator[Fault]:
    yield from families.numerical(suspect)
    yield from (special_values.explain, integer_wrap.explain, *ROUNDING_MODES, precision.explain)


def _is_custom(suspect: Suspect) -> bool:
    return bool(suspect.truth and suspect.truth.op.family == "custom")


def narrowings(suspect: Suspect) -> Iterator[Fault]:
    yield from (precision.explain_inputs, *[steps.explain_narrowings] * _is_custom(suspect))


def logic_bugs(suspect: Suspect) -> Iterator[Fault]:
    if not suspect.witnesses.output.size:
        return
    yield from families.logic_bugs(suspect)
    yield from (
        start.explain_search,
        terms.explain,
        formula.explain_operands,
        *SMALL_SCALES,
        *[steps.explain] * _is_custom(suspect),
        scale.explain,
        start.explain,
    )
    if _is_custom(suspect):
        yield from (
            precision.explain_inputs,
            axes.explain,
            steps.explain_parameters,
            steps.explain_narrowings,
        )
        yield from (
            steps.explain_factors,
            scale.explain_inputs,
            formula.explain_offsets,
            partial(layout.explain, thorough=False),
        )
    else:
        yield from (layout.explain, formula.explain, formula.explain_repeated)
        yield from (precision.explain_inputs, scale.explain_inputs)
    yield overread.explain


def last_resorts(suspect: Suspect, excuses: Excuses | None) -> Iterator[Fault]:
    """These have so many free values, or predict so little, that they count only where nothing else fits."""
    by_reruns = (
        [noise_level.explain_range, partial(noise_level.explain, excuses=excuses), dependence.explain]
        if excuses
        else []
    )
    by_values = [layout.explain_by_value, norm_formulas.explain_statistics, scale.explain_by_row, terms.explain_empty]
    by_values[:0] = [layout.explain] * _is_custom(suspect)
    by_values = [*by_values * bool(suspect.witnesses.output.size), pattern.explain]
    yield from by_reruns + by_values if suspect.truth and suspect.truth.op.stepwise else by_values + by_reruns


def excused(excuses: Excuses | None) -> Iterator[Fault]:
    yield from (expected_differs.explain, excuses.explain if excuses else arrays.explain)
