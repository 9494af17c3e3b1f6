"""The data and notebooks that ship with opscope."""

from pathlib import Path


def folder(name: str) -> Path:
    """`data` or `notebooks`: beside the package in a wheel, at the top level in a checkout."""
    site = Path(__file__).resolve().parent.parent
    in_checkout = site.name == "kit" and (site.parent / name).is_dir()
    return site.parent / name if in_checkout else site / "opscope_files" / name
