"""One run, or one comparison."""

from collections.abc import Mapping
from typing import Any

from ..cases import ToleranceSpec, as_array
from ..errors import OpscopeError, explaining_memory
from .judgement import Judgement
from .progress_bar import stage_bar
from .request import make_case
from .result import Result
from .trial import Trial


@explaining_memory()
def run(
    op: Any,
    /,
    *inputs: Any,
    dtype: Any = None,
    device: Any = None,
    route: Any = "auto",
    tolerance: ToleranceSpec = None,
    layout: str | None = None,
    inplace: bool | None = None,
    attrs: Mapping[str, Any] | None = None,
    **attributes: Any,
) -> Result:
    """Runs an op, and judges its output against the reference.

    `op` is a name, a Case, or your own reference function. Other keywords are the op's attributes.
    `dtype` casts the floating inputs. `device` defaults to `wgpu` where there is an adapter, else
    `numpy`. `route` is a name from `list_routes`, or your own function. `tolerance` is a Tolerance,
    a number (absolute) or a preset; by default it is derived for each element.
    """
    record, case = make_case(
        op, inputs, dtype=dtype, tolerance=tolerance, layout=layout, inplace=inplace, attrs=attrs, keywords=attributes
    )
    with stage_bar():
        return Result(Judgement.of_run(Trial(record, case).run(device, route), case.tolerance))


@explaining_memory()
def compare(actual: Any, expected: Any, *, tolerance: ToleranceSpec = None) -> Result:
    """Judges two arrays from anywhere. The default tolerance is 4 ULP of `actual`, and exact for integers."""
    output, reference = as_array(actual, "actual"), as_array(expected, "expected")
    if output.shape != reference.shape:
        raise OpscopeError(f"The shapes differ: actual is {output.shape} and expected is {reference.shape}.")
    return Result(Judgement.of_arrays(output.copy(), reference.copy(), tolerance))


def assert_close(actual: Any, expected: Any, *, tolerance: ToleranceSpec = None) -> None:
    """As `compare`, but raises AssertionError with the findings unless it passes or differs by rounding alone."""
    __tracebackhide__ = True
    output, reference = as_array(actual, "actual"), as_array(expected, "expected")
    if output.shape != reference.shape:
        raise AssertionError(f"The shapes differ: actual is {output.shape} and expected is {reference.shape}.")
    result = compare(output, reference, tolerance=tolerance)
    if not result.passed and not (result.verdict == "permitted" and {f.cause for f in result.findings} == {"rounding"}):
        raise AssertionError(repr(result))
