"""How the norms go wrong."""

from collections.abc import Callable, Iterator

import numpy as np

from ...formats import FLOAT16, Array
from ..faults import Explanation, Fault, Suspect
from ..op import Call
from .geometry import Geometry


def faults_of(geometry_of: Callable[[Call], Geometry]) -> tuple[Fault, ...]:
    def explain(suspect: Suspect) -> Iterator[Explanation]:
        geometry, x = geometry_of(suspect.call), suspect.inputs[0]
        if geometry.given or not x.size:
            return
        rows, n = geometry.matrix(x), geometry.rows.terms
        finite = np.where(np.isfinite(rows), rows, 0)
        mean = finite.mean(-1, keepdims=True) * (geometry.kind != "rms")
        squares = np.square(finite - mean).sum(-1, keepdims=True)

        def spread(per_row: Array) -> Array:
            """A fact about each row, at each cell of the output under suspicion."""
            if suspect.index == 0:
                return geometry.restore(np.broadcast_to(per_row, rows.shape))
            return per_row.reshape(suspect.output.shape)

        # An infinite variance leaves each output at its bias.
        collapsed = ~np.isfinite(suspect.output) | (suspect.output == 0)
        if suspect.index == 0 and len(suspect.inputs) > 2:
            collapsed |= suspect.reproduces(geometry.restore(geometry.matrix(suspect.inputs[2], parameter=True)), 0)
        peak = np.maximum(squares, np.abs(finite).sum(-1, keepdims=True))
        for accumulator in (suspect.call.outputs[0].format.working, FLOAT16):
            story = f"a sum over the row overflowed on the way: {accumulator} ends at {accumulator.max:.3g}"
            cells = collapsed & spread(peak >= accumulator.max * 0.999)
            yield Explanation("overflow", cells, story, "Keep the statistics in float32, and scale huge rows first.")

        if (narrow := suspect.on_host("float16_accumulator")) is not None:
            story, remedy = "the statistics are summed in float16", "Keep the statistics in float32."
            yield Explanation("low_precision_accumulator", suspect.reproduces(narrow), story, remedy, systematic=True)

        # mean(x²) - mean(x)² is off by up to n roundings of mean², which rescales a whole row alike.
        lost = 2 * n * suspect.format.working.unit_roundoff * mean**2 / (squares / n + suspect.call.attrs["epsilon"])
        offset = mean**2 > 4 * squares / n
        if suspect.index == 0 and offset.any():
            bias = geometry.matrix(suspect.inputs[2], parameter=True) if len(suspect.inputs) > 2 else 0
            got, right = geometry.matrix(suspect.output) - bias, geometry.matrix(suspect.reference) - bias
            factor = (got * right).sum(-1, keepdims=True) / (right * right).sum(-1, keepdims=True)
            slack = geometry.matrix(np.broadcast_to(suspect.noise, x.shape)) * np.maximum(
                factor, 1
            ) + suspect.format.spacing(got + bias)
            rescaled = (np.abs(got - factor * right) <= 2 * slack).all(-1, keepdims=True) & (
                np.abs(factor**-2 - 1) <= lost
            )
            offset &= rescaled | (~np.isfinite(got).any(-1, keepdims=True) & (lost >= 1))
        story = "the variance was taken as mean(x²) − mean(x)², which cancels when the mean is far from 0"
        yield Explanation("cancellation", spread(offset), story, "Subtract the mean first, or use Welford's method.")

    return (explain,)
