"""MatMul, Gemm and Einsum as one thing: operands whose axes carry labels, summed over some of them."""

import math
import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...cases import Shape
from ...plans import View
from ..attributes import attribute_error
from ..op import shape_error

# The axes that `...` stands for get letters from this end of the alphabet, unless they are taken.
_SPARE = string.ascii_letters[::-1]


@dataclass(frozen=True)
class Contraction:
    inputs: tuple[str, ...]
    output: str
    sizes: dict[str, int]

    @classmethod
    def parse(cls, equation: str, shapes: Sequence[Shape], *, exact: str = "") -> "Contraction":
        """NumPy's einsum notation. An axis of size 1 broadcasts, unless its label is in `exact`."""
        text = "".join(equation.split())
        if not re.fullmatch(
            r"(?:[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?,)*[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?(?:->[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?)?",
            text,
        ):
            raise attribute_error("equation", f"{equation!r} is not an equation such as 'ij,jk->ik' or '...ii->...i'.")
        left, arrow, right = text.partition("->")
        terms = left.split(",")
        if len(terms) != len(shapes):
            raise attribute_error("equation", f"{equation!r} names {len(terms)} inputs, and there are {len(shapes)}.")
        dotted = [len(shape) - len(term) + 3 if "..." in term else 0 for term, shape in zip(terms, shapes, strict=True)]
        spare = "".join(letter for letter in _SPARE if letter not in text)[: max(*dotted, 0)]
        inputs = tuple(
            term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, dotted, strict=True)
        )
        sizes: dict[str, int] = {}
        for term, labels, shape in zip(terms, inputs, shapes, strict=True):
            if len(labels) != len(shape):
                raise shape_error(f"{term!r} does not fit the shape {list(shape)}, which has {len(shape)} axes.")
            for label, size in zip(labels, shape, strict=True):
                known = sizes.setdefault(label, size)
                if known != size and (1 not in (known, size) or label in exact or labels.count(label) > 1):
                    listed = " and ".join(str(list(shape)) for shape in shapes)
                    raise shape_error(f"The shapes {listed} do not fit: sizes {known} and {size} meet on one axis.")
                sizes[label] = size if known == 1 else known
        lone = "".join(sorted(label for label in set(left) - set(".,") if left.count(label) == 1))
        output = right.replace("...", spare) if arrow else spare + lone
        if len(set(output)) < len(output) or set(output) - sizes.keys():
            raise attribute_error("equation", f"In {equation!r}, each output label must come once, and from an input.")
        return cls(inputs, output, sizes)

    @property
    def summed(self) -> str:
        return "".join(label for label in self.sizes if label not in self.output)

    @property
    def equation(self) -> str:
        return f"{','.join(self.inputs)}->{self.output}"

    def shape(self, labels: Iterable[str]) -> Shape:
        return tuple(self.sizes[label] for label in labels)

    def count(self, labels: Iterable[str]) -> int:
        return math.prod(self.shape(labels))

    def roles(self) -> dict[str, str]:
        """The labels as a batched matrix product sees them."""
        first, second = self.inputs if len(self.inputs) == 2 else ("", "")
        row = "".join(label for label in self.output if label in first and label not in second)
        column = "".join(label for label in self.output if label in second and label not in first)
        return {
            "batch": "".join(label for label in self.output if label not in row + column),
            "row": row,
            "column": column,
            "k": self.summed,
        }

    def view(self, view: View, labels: str, wanted: str) -> View:
        """An operand along the wanted labels. A repeated label walks a diagonal, and a missing one stays put."""
        axes = list(zip(labels, view.shape, view.strides, strict=True))
        strides = (sum(stride for label, size, stride in axes if label == one and size > 1) for one in wanted)
        return View(self.shape(wanted), tuple(strides), view.offset)
