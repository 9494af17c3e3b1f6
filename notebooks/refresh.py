"""Runs the notebooks in this folder, or those that are named, and saves their outputs for readers of the repository."""

import base64
import io
import re
import sys
from pathlib import Path

import nbformat
from PIL import Image

from opscope.cli.course import executed, make_still

_PNG = r"iVBORw0KGgo[A-Za-z0-9+/=]+"


def with_palette(found: re.Match[str]) -> str:
    """A third of the size. This method keeps a rare colour, such as that of one failing cell."""
    picture = Image.open(io.BytesIO(base64.b64decode(found[0]))).convert("RGBA")
    opaque = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    stream = io.BytesIO()
    opaque.quantize(256, Image.Quantize.MAXCOVERAGE).save(stream, "png", optimize=True)
    return base64.b64encode(stream.getvalue()).decode()


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook = make_still(executed(path))
        notebook.metadata.language_info = {"name": "python"}
        text = nbformat.writes(notebook)  # type: ignore[no-untyped-call]
        path.write_text(re.sub(_PNG, with_palette, text) + "\n", encoding="utf-8", newline="\n")
