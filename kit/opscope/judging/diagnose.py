"""Tries the hypotheses in their order, and turns those that hold into findings."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, takewhile

import numpy as np

from .. import progress
from ..finding import Finding
from ..tensors import Array, convert, widen
from . import dependence
from .causes import catalogue
from .evidence import with_evidence
from .excuses import Excuses
from .lasting_errors import is_no_wide_rounding
from .noise import MULTIPLE, Noise
from .suspect import Fault, Suspect

# A hypothesis with the first gain ends the search, and one with the others ends it after its own kind.
_PERFECT_GAIN, _DECISIVE_GAIN, _DECISIVE_GAIN_IF_LARGE = 1000, 100, 16
# A later hypothesis replaces an earlier one only if it fits twice as well.
_BETTER = 2
# In float32, the bias of a long sum can pass for a small bug, so there a fit inside the noise must be closer.
_GAIN_OVER_SUMS, _GAIN_OVER_BIASED_SUMS = 8, 100
_GUESSES = ("summation_order", "rounding", "cancellation")
_STAYS = "the error stays when the inputs move, and the kernel's steps lose far less"


def _tried(suspect: Suspect, faults: Iterable[Fault]) -> Iterator[Finding]:
    for fault in faults:
        progress.report("Looking for the cause")
        yield from fault(suspect)


def _best(suspect: Suspect, faults: Iterable[Fault], counts: Callable[[Finding], bool]) -> Finding | None:
    """Of the explanations that `counts` lets through, the one with the highest gain."""
    best, most = None, 0.0
    for fault in faults:
        for found in _tried(suspect, [fault]):
            if counts(found) and found.gain and found.gain >= _BETTER * most:
                best, most = found, found.gain
            if most >= _PERFECT_GAIN:
                break
        if most >= (_DECISIVE_GAIN if suspect.is_small else _DECISIVE_GAIN_IF_LARGE):
            break
    return best


def _unexplained(suspect: Suspect, story: str, remedy: str = "Look for a pattern in the heatmap.") -> Finding:
    return Finding("unexplained", np.broadcast_to(True, suspect.shape), story, remedy)


def _is_no_bias_of_sums(excuses: Excuses, found: Finding) -> bool:
    if not found.gain or excuses.noise.unit.bits < 32:
        return True
    if excuses.growth > MULTIPLE:
        return found.gain >= _GAIN_OVER_BIASED_SUMS and found.cause != "wrong_scale"
    return found.gain >= _GAIN_OVER_SUMS


def _inside_noise(suspect: Suspect, excuses: Excuses) -> Finding | None:
    """A bug whose every cell could be rounding. Noise has no direction, so the error must stay as the inputs move."""
    noise = excuses.noise
    may_be_faulty = suspect.kernel or suspect.is_from_a_runner
    if not may_be_faulty or not suspect.format.is_float or noise.reference.op.is_exact or not suspect.wrong.any():
        return None
    found = _small_bug(suspect, excuses)
    if (not found or found.permitted) and is_no_wide_rounding(suspect):
        best = _best(suspect, catalogue.logic_bugs(suspect), bool)
        found = best or next(dependence.explain(suspect), None) or _unexplained(suspect, _STAYS)
    if found and not found.permitted and not suspect.is_beyond and suspect.plan:
        by_driver = [one.where for one in _tried(suspect, catalogue.DRIVER) if one.permitted]
        if by_driver and np.any(by_driver, 0).all():
            return None
    if not found and not suspect.is_beyond and excuses.lacks_float32_digits:
        story = f"the output is float32, but it has only the digits of {noise.unit}"
        narrow = Finding("low_precision", True, story, "Keep every step after the loads in float32.", permitted=True)
        return next(_tried(suspect, catalogue.ROUNDED_INPUTS), narrow)
    return found


def _small_bug(suspect: Suspect, excuses: Excuses) -> Finding | None:
    noise, sample, reruns = excuses.noise, suspect.sample, suspect.reruns
    is_plain = np.mean(np.square(np.nan_to_num(sample.excess / noise.least(sample.selection)).clip(-1e3, 1e3))) < 1
    # Most correct kernels end here, at the cost of a look at the sample or of one more run.
    if found := next(_tried(suspect, catalogue.ROUNDING_MODES), None):
        return found if not suspect.kernel or reruns.persists(3) else None
    if noise.unit.bits >= 32 and not suspect.is_beyond and excuses.is_beyond_steps:
        story = "the error is what a rounding of the inputs would make, but they are exact, and the steps lose far less"
        return Finding("rounding", True, story, "Keep more digits in the kernel's first step.", permitted=True)
    if getattr(excuses.op.structure, "widened", False) and suspect.comparison.summary.max_ulp <= 1.5:
        return None  # Steps that each round may come out as another formula does, as x / (1 + |x|) does as x.
    if is_plain and (noise.unit.bits >= 32 or not suspect.is_beyond):
        return None
    if not suspect.kernel:  # Nothing shows whether the error stays, so the fit must be close.
        best = _best(suspect, catalogue.logic_bugs(suspect), partial(_is_no_bias_of_sums, excuses))
        return best if best and (best.gain or 0) >= _GAIN_OVER_SUMS else None
    if found := next(dependence.explain_unread_end(suspect), None):
        return found
    persists, is_wide = reruns.persists(3), noise.unit.bits >= 32
    faults = catalogue.logic_bugs(suspect) if persists else catalogue.SMALL_SCALES
    best = _best(suspect, faults, partial(_is_no_bias_of_sums, excuses))
    # Where the op magnifies any change of its inputs, no error stays. But no rounding is a factor this far from 1.
    if not best and not persists and np.median(sample.relative) > 8 * noise.unit.unit_roundoff and not is_wide:
        return next(_tried(suspect, catalogue.FREE_SCALE), None) or _too_noisy(suspect, excuses)
    if best and reruns.persists() and (not is_wide or reruns.keeps_size()):
        return best
    if not is_wide and not suspect.is_beyond and persists:
        if found := next(dependence.explain(suspect), None):
            return found
        if excuses.is_biased or excuses.is_float32_and_off:
            story = "the error is small, but it is no rounding noise: it stays as it is when the inputs move"
            return _unexplained(suspect, story)
    return _too_noisy(suspect, excuses)


def _fails_on_smaller_inputs(suspect: Suspect) -> bool:
    """Standard normal rows are nearly normalised already, so in 16 bits a kernel could leave that out."""
    noise, reruns = suspect.noise, suspect.reruns
    if not noise or not noise.reference.op.spread or not suspect.is_small:
        return False
    if not any(np.mean(cells.error > suspect.sample.allowed) > 0.1 for cells in reruns.moved(2)):
        return False
    inputs = suspect.with_input(0, widen(convert(0.75 * suspect.inputs[0], suspect.call.specs[0].format)))
    rerun, limit = reruns.on(inputs), Noise(noise.reference.on(inputs), noise.index).limit
    return bool(rerun and np.mean(np.abs(widen(rerun.output) - rerun.reference) > 2 * limit) > 0.5)


def _too_noisy(suspect: Suspect, excuses: Excuses) -> Finding | None:
    if excuses.noise.unit.bits >= 32 or suspect.is_beyond:
        return None
    if _fails_on_smaller_inputs(suspect):
        story = "these inputs hide the fault: for inputs a quarter smaller, most cells miss their tolerance"
        return _unexplained(suspect, story, "Run it on inputs of another size.")
    if excuses.is_beyond_steps:
        story = "the inputs are exact, and no rounding of the reference's own steps makes errors this large"
        if suspect.most_terms < 4 or excuses.is_no_narrow_step:
            return _unexplained(suspect, story)
        return Finding("rounding", True, f"{story}, but beside a sum a kernel may have more steps", "", True)
    if excuses.rounds_a_sum_often:
        story = f"the reference is one long sum, and the errors are those of several roundings to {suspect.format}"
        return Finding("low_precision_accumulator", True, story, "Keep the running sum in float32.")
    if excuses.is_no_narrow_step:
        return _unexplained(suspect, _STAYS)
    if not excuses.is_above_noise(refined=False):
        return None
    return next((one for one in _tried(suspect, catalogue.too_much_noise(suspect, excuses)) if one.gain), None)


class _Claims:
    """Each failing cell goes to the first explanation that reproduces it."""

    def __init__(self, suspect: Suspect) -> None:
        self.suspect, self.open = suspect, suspect.comparison.failing.copy()
        self.found: list[tuple[Finding, Array]] = []
        self.has_bug = False

    def add(self, explanation: Finding, scope: Array | bool = True) -> None:
        claimed = self.open & explanation.where & scope
        if claimed.any():
            self.found.append((explanation, np.asarray(claimed)))
            self.open &= ~claimed
            self.has_bug |= explanation.gain is not None

    def widen_last(self, cells: Array) -> None:
        explanation, claimed = self.found.pop()
        self.found.append((explanation, claimed | (self.open & cells)))
        self.open &= ~cells

    def take_back_excuses(self) -> None:
        """Where some cells are plainly wrong, rounding is no more than a guess for the others."""
        while self.found and self.found[-1][0].permitted and self.found[-1][0].cause in _GUESSES:
            self.open |= self.found.pop()[1]

    def search(self, faults: Iterable[Fault], scope: Array | bool = True) -> None:
        """Of the faults that would touch the whole output, only the best counts, and none once one has."""

        def counts(found: Finding) -> bool:
            if found.gain is None:
                self.add(found, scope)
            return not self.has_bug

        if best := _best(self.suspect, takewhile(lambda _: (self.open & scope).any(), faults), counts):
            self.add(best)


def diagnose(suspect: Suspect) -> list[Finding]:
    """The findings for one output, the one that explains the most cells first. A correct output has none."""
    excuses = Excuses(suspect) if suspect.noise else None
    with np.errstate(all="ignore"):
        if not suspect.comparison.summary.failures:
            found = None
            if suspect.is_default:
                found = _inside_noise(suspect, excuses) if excuses else next(_tried(suspect, catalogue.BIASES), None)
            return [with_evidence(suspect, found, suspect.mark(lambda cells: cells.excess != 0))] if found else []
        claims = _Claims(suspect)
        claims.search(catalogue.FIRST)
        if claims.open.any() and excuses and excuses.cover_everything:
            claims.search(catalogue.DRIVER, suspect.beyond)
            if claims.open.any() and (found := _inside_noise(suspect, excuses)):
                claims.add(found)
        else:
            claims.search(chain(catalogue.numerical(suspect), catalogue.logic_bugs(suspect)), suspect.beyond)
            if not claims.has_bug:
                claims.search(catalogue.last_resorts(suspect, excuses), suspect.beyond)
        # Beside a bug, cells that are nearly right are no sign of a second cause.
        if claims.has_bug:
            claims.widen_last(suspect.mark(lambda cells: cells.ratio < 4) & suspect.beyond)
        claims.search(catalogue.excused(excuses))
        if suspect.is_default and claims.open.any():
            claims.take_back_excuses()
        story = "no known fault reproduces these values"
        if suspect.is_small and claims.open.any() and suspect.reruns.persists(3):
            story += "; the error stays much the same when the inputs move, as that of a bug or a rounded weight does"
        claims.add(_unexplained(suspect, story))
        findings = [with_evidence(suspect, *claim) for claim in claims.found]
    # A wrong index also leaves cells unwritten, and what is permitted is of less use than what is wrong.
    misplaced = any(finding.cause == "wrong_layout" for finding in findings)
    return sorted(
        findings,
        key=lambda one: (misplaced and one.cause == "unwritten_output", one.permitted, -np.count_nonzero(one.where)),
    )
