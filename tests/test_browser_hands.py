"""The widgets in real JupyterLab, used as fast as a person types and clicks."""

import json
import os
import random

import pytest

from lab import IMPORTS, button, canvas, control, enter, execute, expect, painted
from selection import SEED

pytestmark = pytest.mark.thorough
OP = "Op (type to search)"


def press(page, *keys, pause=60):
    """Each is a key's name, or a text to type."""
    for key in keys:
        for one in [key] if key in ("Tab", "Enter", "Control+a") or key.startswith("Arrow") else key:
            page.keyboard.press(one)
            page.wait_for_timeout(pause)


def click_slowly(page, target):
    """The kernel answers between the press and the release."""
    target.click(delay=250)


def test_typing_clicks_and_held_keys_all_arrive(lab):
    opened = "explorer = Explorer(example='A float16 accumulator stalls')\nexplorer"
    with lab.notebook(IMPORTS + opened) as page:
        control(page, "Tolerance").first.select_option("custom")
        for texts in (["0.001", "0.001", "2"], ["0.01", "0.002", "12"]):
            control(page, "abs").click()
            press(page, "Control+a", texts[0], "Tab", texts[1], "Tab", texts[2], "Enter")
            expect(page.locator(".os-words")).to_contain_text(f"ulp {texts[2]})")
            assert [control(page, name).input_value() for name in ("abs", "rel", "ulp")] == texts
        press(page, "3")
        click_slowly(page, button(page, "numpy"))
        expect(control(page, "Tolerance").first).to_have_value("numpy")

        canvas(page).click(position={"x": 50, "y": 8})
        press(page, *["ArrowRight"] * 20, pause=35)
        expect(page.locator(".os-panel h4")).to_have_text("Cell [0, 20]")

        press(page, "w", "ArrowLeft", pause=0)
        worst = int(execute(page, "print(explorer.result.comparisons[0].summary.worst_by_ulp)"))
        expect(page.locator(".os-panel h4")).to_have_text(f"Cell [{worst // 48}, {worst % 48 - 1}]")

        button(page, "Pin").click()
        enter(page, "Shape", "5x7x9")
        painted(page, "map.shape[0] === 5")
        page.locator(".os-explorer canvas:visible").first.click(position={"x": 50, "y": 8})
        expect(page.locator(".os-panel h4")).to_contain_text("of the pinned result")

        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(page.locator(".os-silence")).to_contain_text("lost its kernel")
        expect(canvas(page)).to_be_visible()


def test_the_float_inspector_loses_no_click_and_no_letter(lab):
    with lab.notebook(IMPORTS + "FloatInspector(1, dtype='float16')") as page:
        number = page.get_by_label("Number", exact=True)
        for bit in range(9, 3, -1):
            button(page, f"mantissa bit {bit}").click(delay=40)
        expect(number).to_have_value("1.984375")
        number.click()
        press(page, "Control+a", "65,504", "Enter", "Control+a", "1/3", pause=20)
        expect(page.locator(".os-total b")).to_have_text("= 65504")
        expect(number).to_have_value("1/3")
        press(page, "x", "Enter", "Control+a", "5")
        click_slowly(page, button(page, "float32"))
        expect(page.locator(".os-total small")).to_have_text("stored in float32")


# What the page should show, from the Code tab's call alone.
EXPECTED = """
import json
from opscope.views import panels
from opscope.views.heatmap import Canvas, picture
explorer.error  # It waits for the work in progress.
exec(explorer._code, scope := {"explorer": explorer})
fresh, display = scope["result"], explorer._display()
drawn = picture([Canvas(fresh)], [""], display)["maps"][0]
print(json.dumps({
    "code": explorer._code, "problem": explorer.error, "verdict": fresh.verdict, "summary": fresh.summary,
    "title": fresh.title.rpartition(": ")[2], "levels": None if explorer.pinned else list(drawn.get("levels", b"")),
    "panel": panels.panel(Canvas(fresh), display), "op": fresh.case.op, "route": fresh.route,
    "dtypes": [x.dtype.name for x in fresh.case.inputs], "shape": list(fresh.case.inputs[0].shape),
    "tolerance": [getattr(fresh.tolerance, part, None) for part in ("abs", "rel", "ulp")],
}, default=str).replace("Infinity", "null").replace("NaN,", "null,").replace("NaN]", "null]"))"""
EXAMPLES = [
    "A fading signal is flushed to zero",
    "An int32 mean wraps around",
    "Log-sum-exp without the maximum",
    "Softmax without the maximum",
    "One-pass variance cancels",
]


class Person:
    """Acts without waiting for the kernel. `typed` has what the boxes must hold at the next rest."""

    def __init__(self, page, seed):
        self.page, self.random, self.typed, self.history = page, random.Random(seed), {}, []

    def pick(self, *choices):
        self.history.append(choice := self.random.choice(choices))
        return choice

    def type_into(self, name, *texts):
        control(self.page, name).click()
        press(self.page, "Control+a", text := self.pick(*texts), self.pick("Tab", "Enter"), pause=self.pick(30, 60))
        self.typed[name] = text

    def example(self):
        control(self.page, "Example").select_option(self.pick(*EXAMPLES))
        self.typed = {}

    def op(self):
        self.typed = {}
        self.type_into(OP, "softmax", "log_softmax", "reduce_sum", "exp", "sofmax")

    def shape(self):
        self.type_into("Shape", "12x20", "7x9x5", "30x40", "4x", "200x300")

    def seed(self):
        self.type_into("Seed", "1", "23")

    def choice(self):
        name, values = self.random.choice([("Dtype", ("float32", "bfloat16")), ("Input", ("normal", "ripple"))])
        control(self.page, name).select_option(self.pick(*values))

    def tolerance(self):
        self.page.get_by_role("tab", name="Tolerance").click()
        texts = [self.pick("0.001", "1e-6", "0"), self.pick("0.002", "1e-5", "much"), self.pick("2", "12")]
        control(self.page, "abs").click()
        press(self.page, "Control+a", texts[0], "Tab", texts[1], "Tab", texts[2], "Enter", pause=self.pick(30, 60))
        self.typed |= dict(zip(("abs", "rel", "ulp"), texts, strict=True))

    def held_key(self):
        canvas(self.page).focus()
        press(self.page, *[self.pick("ArrowRight", "ArrowDown", "+")] * self.pick(3, 10), pause=35)

    def tab(self):
        self.page.get_by_role("tab", name=self.pick("Why", "Cell", "Errors", "Code")).click()

    def toolbar(self):
        click_slowly(self.page, button(self.page, self.pick("Pin", "Go to worst", "Fit")))

    def cancel(self):
        self.type_into("Shape", "900x1000")
        self.page.wait_for_timeout(self.pick(0, 150, 400))
        self.page.locator(".os-progress button").dispatch_event("click")

    def act(self):
        actions = "example op shape shape seed choice tolerance held_key tab tab toolbar toolbar cancel"
        getattr(self, self.pick(*actions.split()))()

    def check_at_rest(self):
        page = self.page
        expect(page.locator(".os-explorer")).not_to_have_attribute("aria-busy", "true")
        page.wait_for_timeout(150)  # A new layout asks for a picture of its own.
        expected = json.loads(execute(page, EXPECTED))
        expect(page.locator(".os-words")).to_contain_text(expected["summary"])
        expect(page.locator(".os-words .os-badge")).to_contain_text(expected["verdict"])
        expect(page.locator(".os-problem")).to_have_count(int(bool(expected["problem"])))
        title, levels = page.evaluate("[lastMap.title, [...(lastMap.levels ?? [])]]")
        assert title.endswith(expected["title"]) and expected["levels"] in (None, levels)
        self.check_panel(expected["panel"], expected["code"])
        boxes = {name: box.input_value() for name in self.typed if (box := control(page, name)).count()}
        assert boxes == {name: self.typed[name] for name in boxes}
        if not expected["problem"]:
            assert control(page, OP).input_value() == expected["op"]
            assert control(page, "Dtype").input_value() == expected["dtypes"][0]
            assert control(page, "Shape").input_value().split(";")[0] == "x".join(map(str, expected["shape"]))
            assert control(page, "Route").input_value() in ("auto", expected["route"])
            if "ulp" in self.typed:
                assert expected["tolerance"] == [float(self.typed[part]) for part in ("abs", "rel", "ulp")]

    def check_panel(self, contents, code):
        texts = [finding["evidence"] for finding in contents.get("findings", ())]
        texts += [text for _, text in contents.get("rows", ())] + [
            row["outcome"] for row in contents.get("presets", ())
        ]
        for text in [code] if contents["tab"] == "code" else texts:
            expect(self.page.locator(".os-panel")).to_contain_text(text)


@pytest.mark.thorough(always=True)
def test_whenever_it_rests_after_random_actions_all_of_it_agrees_with_the_code_tab(lab):
    """OPSCOPE_ACTIONS=200 plays the long one."""
    with lab.notebook(IMPORTS + "explorer = Explorer()\nexplorer") as page:
        painted(page, "true")
        person = Person(page, SEED)
        try:
            for _ in range(int(os.environ.get("OPSCOPE_ACTIONS", 16))):
                person.act()
                if person.random.random() < 0.35:
                    person.check_at_rest()
            person.check_at_rest()
        finally:
            print(person.history)
