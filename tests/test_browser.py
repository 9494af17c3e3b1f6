"""The widgets in real JupyterLab."""

import json
import re

import pytest

from lab import IMPORTS, button, canvas, control, enter, execute, expect, painted, run_cell, set_theme
from racy_shader import RACY_NEGATE

HOSTILE = "<img src=x onerror=window.hacked=1><b id=bold>$x$</b>"


def source_text(page):
    """Of a text so short that the editor draws all of it."""
    return "\n".join(page.locator(".os-editor .cm-line").all_text_contents())


def colours(page):
    """How many of the canvas's pixels are blue, orange, and dark."""
    return canvas(page).evaluate("""(canvas) => {
        const data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
        const found = {blue: 0, orange: 0, dark: 0};
        for (let i = 0; i < data.length; i += 4) if (data[i + 3] === 255) {
            found.blue += data[i + 2] > data[i] + 6;
            found.orange += data[i] > data[i + 2] + 60;
            found.dark += Math.max(data[i], data[i + 1], data[i + 2]) < 100;
        }
        return found;
    }""")


def test_the_start_notebook_from_first_picture_to_webgpu(lab, best_adapter):
    with lab.notebook() as page:
        verdict = page.locator(".os-words")
        expect(verdict).to_contain_text("Subnormal flush", ignore_case=True)
        box = page.locator(".os-explorer").bounding_box()
        assert box["y"] + box["height"] < 775 and box["x"] + box["width"] < 1280
        assert min(colours(page)["blue"], colours(page)["orange"]) > 10_000

        control(page, "Input").select_option("normal")
        control(page, "Dtype").select_option("float16")
        control(page, "Device").select_option("wgpu:#0")
        painted(page, "map.title.includes('float16[48x80x8]) on wgpu:#0')")
        expect(verdict).to_contain_text("accurate")
        before = colours(page)
        assert before["blue"] > 50_000 and before["orange"] == 0
        picture = canvas(page).screenshot()
        button(page, "Workgroups").click()
        painted(page, "map.marks.some((mark) => mark & 8)")
        assert canvas(page).screenshot() != picture

        for name, text, complaint in (
            ("Shape", "48x8o", "'8o' is not a size"),
            ("axes", "7", "Axis 7 is out of range"),
        ):
            good = control(page, name).input_value()
            enter(page, name, text)
            expect(page.locator("label", has=page.get_by_label(name, exact=True)).get_by_role("alert")).to_contain_text(
                complaint
            )
            expect(verdict).to_contain_text("accurate")
            assert colours(page)["blue"] > 30_000
            enter(page, name, good)
            expect(page.locator(".os-problem")).to_have_count(0)

        enter(page, "Op (type to search)", "euclid")
        painted(page, "map.title.includes('reduce_l2(float16')")
        page.get_by_role("tab", name="Code").click()
        expect(page.locator(".os-panel pre")).to_contain_text("reduce_l2")
        button(page, "Copy as Python").click()
        assert "device='wgpu'" in page.evaluate("navigator.clipboard.readText()")


ONE_BAD_CELL = """
expected = np.ones((3, 200, 900), np.float32)
actual = expected.copy()
actual[1, 150, 700] = 1.5
explorer = Explorer(opscope.compare(actual, expected))
explorer"""


@pytest.mark.thorough
def test_hover_click_zoom_slices_tolerance_pin_and_themes(lab):
    with lab.notebook(IMPORTS + ONE_BAD_CELL) as page:
        verdict = page.locator(".os-words")
        expect(verdict).to_contain_text("1 of 540,000 cells misses")
        painted(page, "map.step[1] > 1 && map.levels.filter((level) => level > 126).length === 1")
        assert colours(page)["orange"] > 20
        page.wait_for_timeout(500)

        canvas(page).hover(position={"x": 47, "y": 5})
        expect(page.locator(".os-tip:visible")).to_contain_text(re.compile(r"\[\d, \d, \d\] 0 × tolerance"))
        canvas(page).click(position={"x": 47, "y": 5})
        expect(page.locator(".os-panel h4")).to_contain_text(re.compile(r"Cell \[0, \d, \d\]"))
        row = page.evaluate("lastMap.selected[0]")
        page.keyboard.press("ArrowDown")
        expect(page.locator(".os-panel h4")).to_contain_text(f"Cell [0, {row + 1},")

        page.mouse.wheel(0, -100)
        painted(page, "map.window[3] < 900")
        button(page, "Go to worst").click()
        painted(page, "map.step[1] === 1 && map.window[1] === 680")
        expect(page.locator(".os-panel h4")).to_have_text("Cell [1, 150, 700]")
        expect(page.locator(".os-bits mark")).to_have_text(["1", "0"])
        canvas(page).drag_to(canvas(page), source_position={"x": 300, "y": 100}, target_position={"x": 200, "y": 100})
        painted(page, "map.window[1] > 680")
        button(page, "Fit").click()
        painted(page, "map.window[3] === 900 && map.window[1] === 0")

        for slice_, failing in (("2", 0), ("1", 1)):
            control(page, "Slice of axis 0").fill(slice_)
            painted(page, f"Math.floor(map.cells[0] / 180000) === {slice_}")
            assert page.evaluate("lastMap.levels.filter((level) => level > 126).length") == failing
        control(page, "Rows").select_option("0")
        painted(page, "map.plane[0] === 3")

        button(page, "Pin").click()
        expect(page.locator(".os-explorer canvas:visible")).to_have_count(2)
        page.get_by_role("tab", name="Tolerance").click()
        enter(page, "abs", "0.6")
        expect(verdict).to_contain_text("accurate")
        expect(page.locator(".os-panel")).to_contain_text("Power: 60%")
        expect(page.locator(".os-mapcaption").first).to_contain_text("Pinned")
        assert colours(page)["orange"] == 0

        assert colours(page)["dark"] < 2000
        set_theme(page, "Dark")
        page.wait_for_timeout(1200)
        assert colours(page)["dark"] > 20_000
        set_theme(page, "Light")
        page.wait_for_timeout(1200)
        assert colours(page)["dark"] < 2000


@pytest.mark.thorough
def test_names_stay_text_and_rows_open(lab, tmp_path):
    tensor = {"dtype": "float32", "shape": [4, 3], "data": {"kind": "constant", "value": 1e-40}}
    cases = [{"name": name, "inputs": {"x": tensor}, "outputs": {}} for name in ("plain", HOSTILE)]
    path = tmp_path / "ReduceSum.test.json"
    path.write_text(json.dumps({"cases": cases}))
    table = f"ResultsTable(opscope.check({str(path)!r}, device=['numpy', 'numpy:ftz']))"
    with lab.notebook(IMPORTS + table, f"opscope.run(opscope.load({str(path)!r})[1], device='numpy')") as page:
        rows = page.locator(".os-results tbody tr")
        expect(rows).to_have_count(4)
        page.locator(".os-results").get_by_label("status").select_option("fail")
        expect(rows).to_have_count(2)
        rows.filter(has_text=HOSTILE).click()
        expect(control(page, "Example")).to_have_value(HOSTILE)
        expect(page.locator(".os-words")).to_contain_text("permitted")
        rows.filter(has_text="plain").click()
        expect(control(page, "Example")).to_have_value("plain")
        run_cell(page, 1)
        expect(page.locator(".jp-OutputArea img[alt^='<img src=x']")).to_have_count(1)
        assert page.evaluate("window.hacked") is None and page.locator("#bold").count() == 0


@pytest.mark.thorough
@pytest.mark.parametrize("background", [True, False])
def test_fast_changes_end_on_the_last_state(lab, background):
    with lab.notebook(IMPORTS + f"Explorer(background={background}, kind='normal', shape='300x300x16')") as page:
        painted(page, "map.shape[0] === 300")
        control(page, "Dtype").evaluate("""(select) => {
            window.painted = [];
            for (const value of ["float16", "float64", "int32", "int8", "uint8", "int16", "bfloat16"]) {
                select.value = value;
                select.dispatchEvent(new Event("change"));
            }
        }""")
        painted(page, "map.title.includes('bfloat16')")
        page.wait_for_timeout(700)
        titles = page.evaluate("painted.map((map) => map.title)")
        assert "bfloat16" in titles[-1] and len(set(titles)) <= 2
        expect(control(page, "Dtype")).to_have_value("bfloat16")


@pytest.mark.thorough
def test_a_long_run_shows_progress_and_can_be_cancelled(lab):
    with lab.notebook(IMPORTS + "Explorer(kind='normal', route='kahan', shape='4x8')") as page:
        painted(page, "map.shape[0] === 4")
        enter(page, "Shape", "200x130000")
        expect(page.locator(".os-progress")).to_be_visible()
        button(page, "Cancel").click()
        expect(page.locator(".os-problem")).to_contain_text("Cancelled")
        expect(page.locator(".os-words")).to_contain_text("All 4 cells")
        enter(page, "Shape", "5x8")
        expect(page.locator(".os-words")).to_contain_text("All 5 cells")


SHADER_CELL = f"""%%wgsl mine workgroups=lambda x: -(-x.size // 64)
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
// {HOSTILE}
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {{
  if (id.x >= arrayLength(&y)) {{ return; }}
  y[id.x] = -abs(x[id.x]);
}}"""


@pytest.mark.thorough
def test_a_shader_from_a_cell_is_edited_until_it_passes(lab, best_adapter):
    opened = "Explorer(opscope.run('neg', opscope.fixture('normal', (24, 40)), route=mine))"
    with lab.notebook(IMPORTS, SHADER_CELL, opened) as page:
        run_cell(page, 1)
        run_cell(page, 2)
        verdict, text, error = page.locator(".os-words"), control(page, "Source text"), page.locator(".os-error")
        expect(verdict).to_contain_text("wrong")
        button(page, "Pin").click()
        page.get_by_role("tab", name="Source").click()
        expect(text).to_contain_text("-abs")
        original = source_text(page)
        assert page.evaluate("window.hacked") is None and page.locator("#bold").count() == 0

        broken = original.replace("-abs(x[id.x])", "-oops")
        text.fill(broken)
        text.press("Shift+Enter")
        expect(error).to_contain_text("mine (edited), line 8, column 14")
        expect(page.locator(".cm-gutterElement.os-fault")).to_have_text("8")
        page.get_by_role("tab", name="Why").click()
        enter(page, "Shape", "30x40")
        page.get_by_role("tab", name="Source").click()
        assert source_text(page) == broken

        page.locator(".cm-line.os-fault").click()
        for key in ["End"] + ["Backspace"] * len("oops;"):
            page.keyboard.press(key)
        page.keyboard.type("x[id.x];\n// mended")
        mended = broken.replace("oops;", "x[id.x];\n  // mended")
        page.keyboard.press("Control+Enter")
        expect(verdict).to_contain_text("accurate")
        expect(error).to_be_hidden()
        expect(control(page, "Route")).to_have_value("mine (edited)")
        expect(page.locator(".os-mapcaption").first).to_contain_text("Pinned")

        for version, word, shown in (("Original", "wrong", original), ("Edited", "accurate", mended)):
            button(page, version).click()
            expect(verdict).to_contain_text(word)
            assert source_text(page) == shown
        button(page, "Revert").click()
        assert source_text(page) == original
        page.keyboard.press("Control+z")
        button(page, "Copy text").click()
        assert page.evaluate("navigator.clipboard.readText()") == mended


@pytest.mark.thorough
def test_a_race_is_marked_and_fixed_and_typing_survives_the_kernel(lab, best_adapter, tmp_path):
    (path := tmp_path / "racy.wgsl").write_text(RACY_NEGATE)
    shader = f"opscope.wgsl(pathlib.Path({str(path)!r}))"
    opened = f"import pathlib\nExplorer(opscope.run('neg', opscope.fixture('normal', (24, 64)), route={shader}))"
    with lab.notebook(IMPORTS + opened) as page:
        page.get_by_role("tab", name="Source").click()
        expect(page.locator(".cm-gutterElement.os-suspect")).to_have_text(["6", "7"])
        keyword = page.locator(".os-editor .tok-keyword").first
        light = keyword.evaluate("(node) => getComputedStyle(node).color")
        set_theme(page, "Dark")
        expect(keyword).not_to_have_css("color", light)
        set_theme(page, "Light")

        button(page, "Find the line").click()
        expect(button(page, "Find the line")).to_be_hidden(timeout=90_000)
        button(page, "Apply fix").first.click()
        expect(page.locator(".os-words")).to_contain_text("accurate")
        expect(page.locator(".os-suspect")).to_have_count(0)
        assert colours(page)["orange"] == 0 and path.read_text() == RACY_NEGATE

        # The answers to these runs arrive amid the typing. Outside the editor, the letters would change the cells.
        expected = source_text(page)
        page.keyboard.press("Control+End")
        for i in range(5):
            expected += (line := f"\n// {i} a b dd m x 00 ii")
            page.keyboard.type(line, delay=10)
            page.keyboard.press("Shift+Enter")
        expect(page.locator(".os-source").get_by_role("status")).to_contain_text("To compare")
        assert source_text(page) == expected
        expect(page.locator(".jp-Cell")).to_have_count(1)
        expect(page.locator(".jp-InputPrompt")).to_contain_text("[1]")


PROFILER_CELL = f"""
import time
delay = 0
def mine(x):
    time.sleep(delay)
    return x.sum(1, keepdims=True)
mine.__name__ = {HOSTILE!r}
case = opscope.Case("reduce_sum", [opscope.fixture("normal", (8, 64))], attrs={{"axes": [1]}})
RouteProfiler(opscope.profile(case, device="numpy", route=mine, seconds=0))"""


@pytest.mark.thorough
def test_the_profiler_opens_a_route_goes_stale_and_can_be_cancelled(lab):
    with lab.notebook(IMPORTS + PROFILER_CELL, "delay = 1.5") as page:
        headline, rows = page.locator(".os-headline"), page.locator(".os-timed")
        expect(headline).to_contain_text("auto chooses")
        dots = page.locator(".os-plot .os-dot").evaluate_all("(dots) => dots.map((dot) => dot.dataset.route)")
        assert HOSTILE in dots and len(set(dots)) == rows.count()
        expect(canvas(page)).to_have_count(0)

        rows.filter(has_text=HOSTILE).click()
        page.mouse.move(0, 0)  # The rows move as the route opens, and the timeline follows the pointer.
        expect(control(page, "Route")).to_have_value(HOSTILE)
        expect(page.locator(".os-timeline")).to_contain_text(f"Passes of {HOSTILE}")
        expect(control(page, "Source text")).to_contain_text("time.sleep")
        expect(canvas(page)).to_be_visible()
        assert page.evaluate("window.hacked") is None and page.locator("#bold").count() == 0

        enter(page, "Shape", "4x32")
        expect(headline).to_contain_text("The case has changed")
        expect(headline).to_contain_text("float32[8x64]")
        plot = page.locator(".os-speed .os-plot").text_content()
        button(page, "Profile").click()
        expect(headline).to_contain_text("float32[4x32]")
        expect(page.locator(".os-speed .os-plot")).not_to_have_text(plot)
        assert page.evaluate("document.activeElement.closest('.os-root') !== null")
        enter(page, "Shape", "4x16")
        run_cell(page, 1)
        expect(page.locator(".jp-InputPrompt").nth(1)).to_contain_text("[2]")
        button(page, "Profile").click()
        expect(headline).to_contain_text("Measuring")
        button(page, "Cancel").click()
        expect(headline).to_contain_text("Cancelled")
        expect(rows.filter(has_text=HOSTILE)).to_have_count(1)


@pytest.mark.thorough
def test_the_float_inspector_takes_text_clicks_and_keys(lab):
    with lab.notebook(IMPORTS + "FloatInspector(0.1)") as page:
        number, total = page.get_by_label("Number", exact=True), page.locator(".os-total b")
        expect(total).to_have_text("= 0.100000001490116119384765625")
        button(page, "float8_e4m3fn").click()
        expect(total).to_have_text("= 0.1015625")
        button(page, "sign bit 7").click()
        expect(number).to_have_value("-0.1015625")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Space")
        expect(number).to_have_value("-26")
        number.fill(HOSTILE)
        number.press("Enter")
        expect(page.locator(".os-floats [role=alert]")).to_contain_text("<img src=x")
        number.fill("1/2")
        number.press("ArrowUp")
        expect(number).to_have_value("0.5625")
        expect(page.locator(".os-floats [role=alert]")).to_be_hidden()


@pytest.mark.thorough
def test_a_node_of_a_graph_opens_and_takes_another_dtype(lab):
    square = f"(x * x).named({HOSTILE!r})"
    source = f"x = opscope.expr.input('x', np.full((4, 6), 300, np.float16))\nExplorer({square} / 9, device='numpy')"
    with lab.notebook(IMPORTS + source) as page:
        blamed = page.locator(".os-blamed")
        expect(blamed).to_contain_text(HOSTILE)
        blamed.get_by_role("button").click()
        expect(page.locator(".os-nodebar")).to_contain_text(HOSTILE)
        control(page, "Node dtype").select_option("float32")
        expect(blamed.locator("b")).to_have_text("div")
        page.locator(".os-editing button").press("ArrowDown")
        page.keyboard.press("Enter")
        expect(page.locator(".os-nodebar b")).to_have_text("div")
        control(page, "Node dtype").press_sequentially("dda")
        expect(page.locator(".jp-Cell")).to_have_count(1)
        control(page, "Node dtype").select_option("float32")
        expect(page.locator(".os-words")).to_contain_text("accurate")
        button(page, "Back to the result").click()
        expect(page.locator(".os-nodebar")).to_be_hidden()
        assert page.locator("#bold").count() == 0


SEES_AHEAD = """
import time
def attention(q, k, v, *, ahead=0):
    weights = np.where(np.tri(len(q), k=ahead, dtype=bool), np.exp(q @ k.T / 3), 0)
    return weights / weights.sum(-1, keepdims=True) @ v
delay = 0
def kernel(q, k, v):
    time.sleep(delay)
    return attention(q, k, v, ahead=1)
Explorer(opscope.run(attention, *(opscope.fixture("normal", (24, 8), seed=i) for i in range(3)), route=kernel))"""


@pytest.mark.thorough
def test_a_click_shows_what_a_cell_follows_and_a_slow_kernel_freezes_nothing(lab):
    with lab.notebook(IMPORTS + SEES_AHEAD) as page:
        expect(page.locator(".os-finding b")).to_contain_text("rows 0 to 22")
        painted(page, "true")
        canvas(page).click(position={"x": 50, "y": 8})
        expect(page.locator(".os-panel h4")).to_have_text("Cell [0, 0]")
        page.keyboard.press("ArrowDown")
        expect(page.locator(".os-differs mark")).to_have_text(["0:2", "0:3"] * 2)
        expect(page.locator(".os-facts")).to_contain_text("noise σ")

        execute(page, "delay = 0.5")
        for row in (2, 3):
            page.keyboard.press("ArrowDown")
            expect(page.locator(".os-panel h4")).to_have_text(f"Cell [{row}, 0]", timeout=8000)
            expect(page.locator(".os-progress")).to_contain_text("Finding what the cell follows")
        expect(page.locator(".os-differs")).to_have_count(0)
        button(page, "Cancel").click()
        expect(page.locator(".os-progress")).to_be_hidden(timeout=8000)
        expect(page.locator(".os-problem")).to_have_count(0)
