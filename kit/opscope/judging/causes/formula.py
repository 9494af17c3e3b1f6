"""Another formula than the op's: its textbook form, other operands or attributes, another op."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...finding import Finding
from ...ops import OPS, Attribute
from ...tensors import Array, same_value, widen
from ..suspect import Suspect

# Past this many elements, other ops are not tried.
_SIBLINGS_UP_TO = 1 << 17


def explain_textbook(suspect: Suspect) -> Iterator[Finding]:
    record = suspect.call.op.structure
    if not record.textbook or (predicted := suspect.on_host("textbook")) is None:
        return
    text, remedy = record.textbook.text, "Use a form that stays accurate over the whole domain."
    cells = ~np.isfinite(predicted) & ~np.isfinite(suspect.output) & np.isfinite(suspect.inputs[0])
    yield Finding("overflow", cells, f"in {text}, exp overflows although the result would not", remedy)
    # Beside the 1 in the formula, the result keeps only a few units of the last place.
    grain, small = 2 * suspect.format.working.unit_roundoff, np.abs(suspect.exact) < 0.5
    cells = (
        suspect.reproduces(predicted, 4 * grain) & small & ((suspect.output == 0) | (abs(suspect.output) > grain / 16))
    )
    if not record.cancels and cells[suspect.beyond & np.isfinite(suspect.output) & small].all():
        yield Finding("cancellation", cells, f"in {text}, the 1 swallows the low bits of a small term", remedy)


def _alternatives(attribute: Attribute, value: Any) -> list[Any]:
    if attribute.kind == "flag":
        return [1 - value]
    if attribute.kind == "float" and value is not None:
        return [0.0, 1.0, -value, 10 * value, value / 10, *([] if attribute.required else [attribute.read(None)])]
    if attribute.kind == "ints" and value and attribute.name != "axes":
        return [value[::-1], (0,) * len(value), (1,) * len(value)]
    return [None] if attribute.kind == "number" else list(attribute.choices)


def _guess(suspect: Suspect, cause: str, predicted: Array | None, story: str) -> Iterator[Finding]:
    remedy = f"Check the kernel against {suspect.call.op.formula or 'the reference'}."
    return suspect.guess(cause, predicted, story, remedy)


def explain_operands(suspect: Suspect) -> Iterator[Finding]:
    inputs, names = suspect.inputs, suspect.names
    if not suspect.reference or not suspect.is_small or len(inputs) < 2:
        return
    # With no formula to hold it against, such a slip is one of wiring.
    op = suspect.call.op
    ignoring, swapping = ("wrong_formula",) * 2 if op.formula else ("wrong_dependence", "wrong_layout")
    for i, name in enumerate(names):
        for neutral in (0, 1):
            story = f"the input `{name}` is ignored: the output is what {name} = {neutral} gives"
            without = suspect.with_input(i, np.full_like(inputs[i], neutral))
            for found in _guess(suspect, ignoring, suspect.evaluate(without), story):
                # Where the kernel can be asked, it must agree.
                if not (rerun := suspect.reruns.on(without)) or same_value(widen(rerun.output), suspect.output).all():
                    yield found
        for j in (j for j in range(i) if inputs[j].shape == inputs[i].shape or op.elementwise):
            predicted = suspect.evaluate([inputs[{i: j, j: i}.get(k, k)] for k in range(len(inputs))])
            yield from _guess(suspect, swapping, predicted, f"the inputs `{names[j]}` and `{name}` are swapped")


def explain_repeated(suspect: Suspect) -> Iterator[Finding]:
    """An input that is added, such as a bias, and added more than once."""
    inputs, cell = suspect.inputs if suspect.reference and suspect.is_small else [], suspect.witnesses.positions[0]
    for i in range(1, len(inputs)):
        without = suspect.evaluate(suspect.with_input(i, np.zeros_like(inputs[i])))
        if without is None or not without.any():
            continue
        share = suspect.exact - without
        if 2 <= (times := np.rint((suspect.output - without).flat[cell] / share.flat[cell])) < np.inf:
            story = f"the input `{suspect.names[i]}` is added {times:,.0f} times"
            yield from suspect.guess("extra_terms", without + times * share, story, "Add it once, after the sum.")


def explain_offsets(suspect: Suspect) -> Iterator[Finding]:
    """An input that is off by one, as an index, a length or a zero point may be."""
    for i, (name, x) in enumerate(zip(suspect.names, suspect.inputs, strict=True)):
        spec = suspect.call.specs[i].format
        cause = "wrong_dependence" if not spec.is_float and spec.bits >= 32 else "wrong_formula"
        for offset in (1, -1) if x.dtype.kind != "b" else ():
            story = f"the output is what `{name}` {'+' if offset > 0 else '−'} 1 gives"
            predicted = suspect.evaluate(suspect.with_input(i, x + np.array(offset).astype(x.dtype)))
            yield from suspect.guess(cause, predicted, story, f"Check how `{name}` is used.")


def explain(suspect: Suspect) -> Iterator[Finding]:
    if not suspect.reference or not suspect.is_small:
        return
    op, inputs = suspect.call.op, suspect.inputs
    for attribute in op.attributes:
        value = suspect.call.attrs[attribute.name]
        for other in (other for other in _alternatives(attribute, value) if other != value):
            was, now = (f"{one:.6g}" if isinstance(one, float) else repr(one) for one in (value, other))
            story = f"the output is what {attribute.name}={now} gives, and the case has {was}"
            cause = "missing_epsilon" if attribute.name == "epsilon" else "wrong_formula"
            yield from _guess(suspect, cause, suspect.evaluate(inputs, **{attribute.name: other}), story)
    if inputs[0].shape == suspect.shape:
        yield from _guess(suspect, "wrong_formula", inputs[0], "the output is a plain copy of the input")
    for sibling in OPS.values() if suspect.size <= _SIBLINGS_UP_TO else ():
        related = sibling.family == op.family or (sibling.elementwise and op.elementwise)
        if related and sibling is not op and len(sibling.tensor_names(len(inputs))) >= sibling.required_tensors:
            # Norms with one formula differ only in what they take their statistics over.
            cause = "wrong_statistics" if sibling.formula == op.formula and op.terms.shares_sums else "wrong_formula"
            story = f"the output is {sibling.name}, {sibling.formula}"
            yield from _guess(suspect, cause, suspect.evaluate(inputs, sibling), story)
