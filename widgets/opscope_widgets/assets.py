"""The widgets' scripts and styles."""

from pathlib import Path

_STATIC = Path(__file__).with_name("static")


def joined(*names: str) -> str:
    """Several files as one text. A widget loads a single module, and nothing from the network."""
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)
