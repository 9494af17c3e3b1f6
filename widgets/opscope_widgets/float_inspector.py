"""One number, bit by bit, in every float format."""

from collections.abc import Mapping, Sequence
from typing import Any

import traitlets as t

from opscope import OpscopeError
from opscope.views.float_figure import float_png
from opscope.views.floats import USUAL_FORMATS, FloatView, float_name
from opscope.views.number_text import as_text

from .assets import script
from .ordered import OrderedWidget


class FloatInspector(OrderedWidget):
    """Type a number or flip its bits, and see what each format stores.

    `value` takes a number, or text such as "1/3" or "2^-149", and reads back as text, which keeps it exact.
    `dtype` is the format shown in detail, and `formats` are the rows of the table.
    """

    _esm = script("float_inspector.js")

    value: Any = t.Any("0.1")
    dtype: Any = t.Any("float32")

    _view: Any = t.Dict().tag(sync=True)
    _problem = t.Unicode().tag(sync=True)

    def __init__(self, value: Any = 0.1, *, dtype: Any = "float32", formats: Sequence[Any] | None = None) -> None:
        if formats is None:
            formats = USUAL_FORMATS
        self._formats = [float_name(one) for one in (formats if isinstance(formats, list | tuple) else [formats])]
        super().__init__(value=as_text(value), dtype=float_name(dtype))
        self.observe(self._show, ["value", "dtype"])
        self._show()

    @t.validate("value", "dtype")
    def _by_text(self, proposal: Any) -> str:
        return (as_text if proposal["trait"].name == "value" else float_name)(proposal["value"])

    @property
    def stored(self) -> float | None:
        """What `dtype` holds for the value. None for NaN in a format that has no NaN."""
        return self._current().stored

    def flip(self, bit: int) -> None:
        """Flips one stored bit. Bit 0 is the last of the mantissa."""
        self.value = self._current().flipped(bit)

    def step(self, by: int = 1) -> None:
        """Moves to the next value of `dtype`, or with -1 to the previous one."""
        self.value = self._current().stepped(by)

    def __repr__(self) -> str:
        return f"FloatInspector({self.value!r}, dtype={self.dtype!r})"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Carries a static picture too, for viewers that have no widgets."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return {**data, "text/plain": repr(self), "image/png": float_png(self._view)}, metadata

    def _current(self) -> FloatView:
        return FloatView(self.value, self.dtype)

    def _show(self, _: Any = None) -> None:
        if self.dtype not in self._formats:
            self._formats.append(self.dtype)
        with self.hold_sync():
            self._view, self._problem = self._current().describe(self._formats), ""

    def _act(self, message: Mapping[str, Any]) -> None:
        try:
            if message["do"] == "flip":
                self.flip(message["bit"])
            elif message["do"] == "step":
                self.step(message["by"])
            elif message["do"] == "type":
                self.value = message["text"]
            elif message["do"] == "select":
                self.dtype = message["dtype"]
            self._problem = ""
        except OpscopeError as problem:
            self._problem = str(problem)
