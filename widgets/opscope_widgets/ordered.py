"""The kernel's side of a widget whose page sends each action as a message, in the order in which it was made."""

from collections.abc import Mapping
from typing import Any

import anywidget
import traitlets as t

from .assets import STYLES


class OrderedWidget(anywidget.AnyWidget):
    """ipywidgets merges quick changes of traits, and lets other messages overtake them. So the page sets no trait.

    It asks, and shows what it asked for until `_answered` holds the message's id. state.js is the other half.
    """

    _css = STYLES
    _answered = t.Unicode().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.on_msg(self._message)

    def _message(self, _: Any, message: Mapping[str, Any], __: Any) -> None:
        try:
            if message["do"] == "set":
                self._set_together({name: value for name, value in message["changes"].items() if name in self.keys})
            else:
                self._act(message)
        finally:
            self._answered = message.get("id", "")

    def _set_together(self, changes: Mapping[str, Any]) -> None:
        with self.hold_trait_notifications():
            for name, value in changes.items():
                setattr(self, name, value)

    def _act(self, message: Mapping[str, Any]) -> None:
        """Does what the page asked for, other than setting traits."""
