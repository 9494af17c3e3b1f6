"""Cases, their lazy inputs, and the layouts that inputs can be given."""

from .arrays import as_array, snapshot
from .case import Case, Expected, Input
from .fixtures import Fixture, fixture
from .kinds import KINDS
from .layouts import LAYOUTS, lay_out
from .shapes import Shape, check_size, parse_shape, shape_text
from .tolerance import Tolerance, ToleranceSpec

__all__ = [
    "KINDS",
    "LAYOUTS",
    "Case",
    "Expected",
    "Fixture",
    "Input",
    "Shape",
    "Tolerance",
    "ToleranceSpec",
    "as_array",
    "check_size",
    "fixture",
    "lay_out",
    "parse_shape",
    "shape_text",
    "snapshot",
]
