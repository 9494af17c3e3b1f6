"""The widgets' scripts and styles."""

from pathlib import Path

_STATIC = Path(__file__).with_name("static")


def joined(*names: str) -> str:
    """Several files as one text. A widget loads a single module, and nothing from the network."""
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)


def script(*names: str) -> str:
    """A widget's own files, after those that all of them use."""
    return joined("dom.js", "state.js", "root.js", *names)


# Styles hold for the whole page. With one sheet for all widgets, it does not matter which of them loads last.
STYLES = joined(
    *("theme.css", "explorer.css", "source.css", "speed.css", "graph.css", "narrow.css"),
    *("float_inspector.css", "table.css", "matrix.css", "trace.css"),
)
