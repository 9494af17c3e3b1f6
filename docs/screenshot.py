"""Makes docs/explorer.png, the README's picture, from the start notebook in real JupyterLab."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab import expect, running_lab
from support import chromium

with running_lab(chromium()) as lab, lab.notebook(scale=1.5) as page:
    expect(page.locator(".os-finding")).to_be_visible()
    page.locator(".os-explorer").screenshot(path=Path(__file__).with_name("explorer.png"))
