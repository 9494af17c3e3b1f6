"""Change to painted picture: the Explorer beside a plain notebook that uses wgpu, NumPy and imshow.

Both make a new seeded float32 input, take exp on the same adapter, compare it with float64 in ULP, and
show a heatmap with a legend. The clock runs in the page, from the control's change to the frame after
the picture is drawn. The two take turns in one JupyterLab, and the medians are compared.
"""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab import expect, run_cell, running_lab
from support import chromium

ROUNDS = 25
WARM_UP = 3
PLAIN = Path(__file__).with_name("plain_notebook.py").read_text(encoding="utf-8")
EXPLORER = """
from opscope_widgets import Explorer
Explorer(op="exp", shape=(SIZE, SIZE), kind="normal", device="wgpu", view="ulp")
"""
TIMED = """([selector, seed, isExplorer]) => new Promise((done) => {
    const box = document.querySelector(selector);
    box.scrollIntoView({block: "start"});
    setTimeout(() => {
        const start = performance.now();
        const finish = () => requestAnimationFrame(() => done(performance.now() - start));
        document.addEventListener(isExplorer ? "opscope-painted" : "load", finish, {once: true, capture: true});
        box.value = seed;
        box.dispatchEvent(new Event("change", {bubbles: true}));
    }, 400);
})"""


def measure(lab, size: int) -> float:
    with lab.notebook(f"SIZE = {size}{EXPLORER}", PLAIN) as page:
        expect(page.locator(".os-badge")).to_contain_text("accurate")
        run_cell(page, 1)
        expect(page.locator("img.widget-image")).to_be_visible()
        times: dict[bool, list[float]] = {True: [], False: []}
        for seed in range(1, WARM_UP + ROUNDS + 1):
            for is_explorer, selector in ((True, "[data-key=seed]"), (False, ".widget-text input")):
                times[is_explorer].append(page.evaluate(TIMED, [selector, seed, is_explorer]))
    ours, plain = (statistics.median(times[side][WARM_UP:]) for side in (True, False))
    print(f"{size} × {size}: Explorer {ours:.0f} ms, plain notebook {plain:.0f} ms, ratio {ours / plain:.2f}")
    return ours / plain


if __name__ == "__main__":
    with running_lab(chromium()) as running:
        measure(running, 256)
        sys.exit(measure(running, 1024) > 1 / 3)
