"""Values at the ends of their format's range: overflow, underflow, flushing, wrapping and NaN."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...finding import Finding
from ...tensors import FLOAT16, Array, Format, flush
from .. import fit
from ..comparison import Cells
from ..noise import Noise
from ..reruns import Rerun
from ..suspect import Fault, Suspect

SUBTRACT_MAXIMUM = "Subtract the row's maximum before exp."
_TEST_BITS = "Test for NaN and infinity by their bits: WGSL lets a driver assume that there are none."


def looks_overflowed(values: Array) -> Array:
    """What an overflow leaves: dividing by an infinity gives a zero."""
    return ~np.isfinite(values) | (values == 0)


def overflow(what: str, peak: Callable[..., Array], remedy: str) -> Fault:
    """`peak(*inputs, **attrs)` is the largest finite magnitude that `what` reaches for each output."""

    def explain(suspect: Suspect) -> Iterator[Finding]:
        if not suspect.format.is_float or not looks_overflowed(suspect.sample.output[suspect.wrong]).any():
            return
        reached = np.broadcast_to(peak(*suspect.inputs, **suspect.call.attrs), suspect.shape)
        for accumulator in dict.fromkeys([suspect.format.working, suspect.format, FLOAT16]):
            cells = looks_overflowed(suspect.output) & (reached >= accumulator.max * (1 - 1e-4))
            # float16 is a guess for a wider output, so it must also be right about the other cells.
            if accumulator not in (suspect.format.working, suspect.format):
                cells &= ~np.isfinite(suspect.output) & np.isfinite(suspect.output[reached < accumulator.max]).all()
            if cells.any():
                story = f"{what} overflowed on the way: {accumulator} ends at {accumulator.max:.3g}"
                yield Finding("overflow", cells, story, remedy)

    return explain


def explain_underflow(suspect: Suspect) -> Iterator[Finding]:
    output, size = suspect.output, np.abs(suspect.exact)
    zeros = suspect.beyond & (output == 0)
    threshold = size[zeros].max(initial=0)
    if not suspect.format.is_float or zeros.sum() <= 0.1 * suspect.beyond.sum() or not (size > 16 * threshold).any():
        return
    smaller = output[(size > 0) & (size < threshold / 2)]
    if np.count_nonzero(smaller == 0) > 0.99 * smaller.size:
        story = f"values under about {threshold:.2g} come out as 0, so a step on the way is too small for its format"
        yield Finding("underflow", size < 1000 * threshold, story, "Scale the values up, or use a wider format.")


def explain_zeros(suspect: Suspect) -> Iterator[Finding]:
    movable = suspect.reruns.movable
    if np.isnan(suspect.output[suspect.beyond]).all() and any((suspect.inputs[i] == 0).any() for i in movable):
        filled = [np.where(x == 0, np.abs(x).mean(), x) if i in movable else x for i, x in enumerate(suspect.inputs)]
        if (rerun := suspect.reruns.on(filled)) and np.isfinite(rerun.output).all():
            story = "zeros in the inputs give NaN, as in 0 / 0 or 0 × log 0: without them, it is gone"
            yield Finding("missing_epsilon", suspect.beyond, story, "Guard the division or the logarithm.")


def _mending_factor(suspect: Suspect, chosen: list[int], cells: Array) -> int | None:
    """By how much those inputs must shrink for these cells to come right."""
    most = np.fmin(0.05, Rerun(suspect.output, suspect.exact).relative_error(cells) / 16)
    for factor in (16, 64, 4096):
        inputs = list(suspect.inputs)
        for i in chosen:
            inputs[i] = inputs[i] / factor if inputs[i].dtype.kind == "f" else inputs[i] // factor
        rerun = suspect.reruns.on(inputs) if any(np.ptp(inputs[i]) != 0 for i in chosen) else None
        if rerun and rerun.relative_error(cells) < most:
            return factor
    return None


def explain_overflow(suspect: Suspect) -> Iterator[Finding]:
    story = "a step overflows on the way: these cells are right for inputs {:,} times smaller"
    lost = suspect.beyond & looks_overflowed(suspect.output) & np.isfinite(suspect.exact)
    # Zeros alone may be those of a threshold. Other cells are then lost once the inputs have moved.
    seen = suspect.at(lost, suspect.sample)
    stays = (np.mean(cells.fails[seen] & (cells.output[seen] == 0)) > 0.7 for cells in suspect.reruns.moved(2))
    is_clear = lost.sum() > 0.1 * suspect.beyond.sum() and (suspect.output[lost].any() or all(stays))
    if suspect.reruns.movable and is_clear and (factor := _mending_factor(suspect, suspect.reruns.movable, lost)):
        remedy = "Subtract the maximum, scale first, or use a wider format."
        yield Finding("overflow", suspect.beyond, story.format(factor), remedy)
    # Small values also hide a wrong sign or zero point, but only in their own input. Either factor mends a product.
    quantised = [i for i, spec in enumerate(suspect.call.specs) if spec.format.name in ("int8", "uint8") and spec.size]
    largest = sorted(quantised, key=lambda i: -suspect.inputs[i].size)[:2]
    if len(largest) == 2 and np.median(suspect.witnesses.ulp) > 2:
        factors = [_mending_factor(suspect, [i], suspect.beyond) for i in largest]
        if all(factors):
            yield Finding("overflow", suspect.beyond, story.format(factors[0]), "Keep the sums of products in 32 bits.")


def _fed_by_special_inputs(suspect: Suspect) -> Array:
    """Sends NaN through the reference in the place of each special input, to see where it arrives."""
    reference = suspect.reference
    if not reference or all(np.isfinite(x).all() for x in suspect.inputs):
        return np.zeros(suspect.output.shape, bool)

    def with_specials_as(value: float) -> Array:
        inputs = [np.where(np.isfinite(x), x, value) if x.dtype.kind == "f" else x for x in suspect.inputs]
        return reference.evaluate(inputs)[suspect.index]

    return np.isnan(with_specials_as(np.nan)) & ~np.isnan(with_specials_as(0.5))


def explain_special_values(suspect: Suspect) -> Iterator[Finding]:
    remedy = _TEST_BITS if suspect.plan else "Check how NaN and infinity come about, and how they are passed on."
    story = "the right answer is NaN or infinite, and the output is something else"
    if not np.isfinite(suspect.sample.reference[suspect.wrong]).all():
        yield Finding("special_values", ~np.isfinite(suspect.comparison.reference), story, remedy)
    story = "an infinite input made NaN on the way, as in inf − inf or 0 × inf"
    if suspect.reference and np.isnan(suspect.sample.output).any():
        yield Finding("special_values", _fed_by_special_inputs(suspect) & np.isnan(suspect.output), story, remedy)


def _agrees(bits: int, cells: Cells) -> Array:
    return np.asarray(
        (cells.output.astype(np.uint64) - cells.reference.astype(np.uint64)) & np.uint64(2**bits - 1) == 0
    )


def explain_wrap(suspect: Suspect) -> Iterator[Finding]:
    """Integers that agree with the reference only in their low bits."""
    if suspect.sample.output.dtype.kind not in "iu" or suspect.sample.reference.dtype.kind not in "iu":
        return
    remedy = "Compute in more bits, and check that narrow values keep their signs."
    if suspect.reference and suspect.call.op.is_custom:
        remedy += (
            " Your reference gets 64-bit integers, so if the wrap is meant, end it with a cast to the kernel's dtype."
        )
    for bits in (64, 32, 16, 8):
        story = f"the output is right in its low {bits} bits only, so it wrapped around"
        yield from suspect.if_everywhere("integer_wrap", partial(_agrees, bits), story, remedy)


def _vanished(within: Format, cells: Cells) -> Array:
    return (
        (cells.output == 0) & (cells.reference != 0) & (np.abs(cells.reference) < within.min_normal) & within.is_float
    )


def _is_subnormal(within: Format, cells: Cells) -> Array:
    return np.asarray(np.abs(flush(cells.output, within)) < np.abs(cells.output))


def _flushing(suspect: Suspect, noise: Noise, narrow: bool) -> tuple[Array, Noise]:
    """The reference and its noise, for inputs without their subnormals and with abrupt underflow."""
    formats = [spec.format if narrow else spec.format.working for spec in suspect.call.specs]
    flushed = [flush(x, own) for x, own in zip(suspect.inputs, formats, strict=True)]
    same = all(np.array_equal(*pair, equal_nan=True) for pair in zip(flushed, suspect.inputs, strict=True))
    reference = noise.reference if same else noise.reference.on(flushed)
    # Measuring the noise again would cost many runs.
    return reference.values[noise.index], replace(
        noise, reference=noise.reference if reference.op.stepwise else reference, flushes=True
    )


def _reproduced(suspect: Suspect, within: Format, values: Array, noise: Noise, cells: Cells) -> Array:
    predicted, slack = suspect.at(values, cells), noise.limit_at(cells.selection)
    near = np.minimum(fit.distance(cells, predicted), fit.distance(cells, flush(predicted, within))) <= slack
    # Flushing must make a difference, or a cell just past its tolerance would count.
    matters = ~(np.abs(np.subtract(predicted, cells.reference, dtype=float)) + slack - cells.allowed < cells.error / 4)
    # Abrupt underflow may lose much, but no output is then far closer to the reference than to the prediction.
    is_closer = fit.distance(cells, predicted) <= 2 * cells.error
    return _vanished(within, cells) | (cells.fails & near & matters & is_closer)


def explain_flush(suspect: Suspect) -> Iterator[Finding]:
    """Subnormals taken as zero."""
    known = suspect.device.flushes_subnormals if suspect.device else None
    # A driver whose arithmetic keeps subnormals may still flush in the builtins that a user's shader calls.
    if known is False and not (suspect.plan and suspect.plan.harness):
        return
    reference = suspect.reference
    moves = bool(reference and reference.op.family == "move" and reference.op.is_exact)
    formats = [suspect.format, *(spec.format for spec in (suspect.call.specs if reference else ()))]
    for narrow in (False, True)[: 1 + any(one.bits < 32 for one in formats)]:
        within = suspect.format if narrow else suspect.format.working
        test = partial(_vanished, within)
        if suspect.noise:
            test = partial(_reproduced, suspect, within, *_flushing(suspect, suspect.noise, narrow))
        if suspect.is_default and not test(suspect.sample).any():
            continue
        cells = suspect.mark(test)
        # Where nothing is known of the device, one subnormal in the output shows that it keeps its inputs.
        if known is None and suspect.mark(partial(_is_subnormal, within)).any():
            cells = suspect.mark(partial(_vanished, within)) & (
                reference is not None and within is suspect.format.working
            )
        # Nor does a zero prove flushing where the kernel lost larger values too.
        if not known and ((suspect.comparison.output == 0) & suspect.beyond & ~cells).sum() > cells.sum():
            continue
        named = within if within.is_float or not reference else formats[1].working
        yield Finding(
            "subnormal_flush",
            cells,
            f"values under {named.min_normal:.3g}, the subnormals of {named}, were taken as zero",
            "Move the bits, not the values." if moves else "WGSL allows that. Scale the data up to keep them.",
            permitted=not moves,
        )
