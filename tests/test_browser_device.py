"""The `browser` device: navigator.gpu in real JupyterLab. The tests share one notebook, and the last closes it."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import opscope
from lab import control, execute, expect, wait_for_kernel
from markdown_examples import PAGES, blocks
from opscope_widgets import Explorer, with_browser
from support import error_of

SETUP = f"""
import asyncio, sys, time
import numpy as np, opscope
from opscope_widgets import Explorer, with_browser
sys.path.insert(0, {str(Path(__file__).parent)!r})

async def failure(work):
    try:
        await with_browser(work)
    except opscope.OpscopeError as problem:
        return str(problem)

NEGATE = '''@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {{
  if (id.x < 35u) {{ y[id.x] = -x[id.x]; }}
}}'''
def negation(source=NEGATE, **options):
    route = opscope.wgsl(source, name="mine", **options)
    return lambda device: opscope.run("neg", opscope.fixture("normal", (5, 7)), device=device, route=route)

explorer = Explorer(op="reduce_sum", shape=(48, 64), kind="normal", device="numpy")
explorer"""


@pytest.fixture(scope="module")
def page(lab):
    with lab.notebook(SETUP) as page:
        expect(page.locator(".os-words")).to_contain_text("accurate")
        yield page


def test_outside_a_notebook_every_way_in_says_why_not():
    assert "with_browser" in error_of(opscope.run, "exp", [1.0], device="browser")
    with ThreadPoolExecutor(1) as thread:  # Playwright may have a loop on this one.
        assert "notebook's cell" in thread.submit(error_of, with_browser, print).result()
    assert "plain function" in error_of(with_browser, opscope.fixture("normal", (2,)))
    assert "not a Jupyter kernel" in Explorer(device="browser").error
    assert "background=True" in Explorer(device="browser", background=False).error


@pytest.mark.thorough
def test_a_browser_without_webgpu_says_why(page):
    page.evaluate("window.real = navigator.gpu")
    for gpu, is_secure, words in (
        ("undefined", "false", "plain http"),
        ("undefined", "true", "has no WebGPU"),
        ("{requestAdapter: async () => null}", "true", "offers no GPU"),
        ("real", "true", None),
    ):
        page.evaluate(f"Object.defineProperty(navigator, 'gpu', {{value: {gpu}, configurable: true}}) && 0")
        page.evaluate(
            f"Object.defineProperty(window, 'isSecureContext', {{value: {is_secure}, configurable: true}}) && 0"
        )
        if words:
            control(page, "Device").select_option("browser")
            expect(page.locator(".os-problem")).to_contain_text(words)
            control(page, "Device").select_option("numpy")
            expect(page.locator(".os-problem")).to_have_count(0)


@pytest.mark.thorough
def test_the_explorer_runs_a_reduction_a_softmax_and_the_builtin_tanh(page):
    verdict = page.locator(".os-words")
    control(page, "Device").select_option("browser")
    expect(verdict).to_have_attribute("title", re.compile(r"reduce_sum.* on browser"))
    expect(verdict).to_contain_text("accurate")
    expect(control(page, "Device").locator("option:checked")).to_contain_text("Chrome")

    execute(page, "explorer.op = 'softmax'\nresult = await with_browser(lambda _: explorer.result)")
    assert execute(page, "print(result.case.op, result.device, result.verdict)") == "softmax browser accurate"
    code = execute(page, "print(explorer.to_python())")
    execute(page, f"shown = result\n{code}\nassert result is not shown and np.array_equal(result.output, shown.output)")

    execute(page, "explorer.open_case(opscope.Case('tanh', [np.float32([0.5, 120])]), 'browser', 'builtin')")
    expect(verdict).to_have_attribute("title", re.compile(r"tanh.* on browser by builtin"))
    expect(page.locator(".os-panel")).to_contain_text("NaN")
    expect(page.locator(".os-panel")).to_contain_text("profile shows that tanh(120) gives NaN")
    execute(page, "result = await with_browser(lambda _: explorer.result)")
    assert execute(page, "print(result.output[1], result.findings[0].cause)") == "nan builtin_accuracy"


@pytest.mark.thorough
def test_the_example_in_the_docs_and_a_cell_that_would_block(page):
    for language, code in (block for manual in PAGES for block in blocks(manual.read_text(encoding="utf-8"))):
        if language == "ipython":
            execute(page, code)
    assert execute(page, "print(result.verdict, set(table.status), 'browser' in set(table.device))") == (
        "accurate {'pass'} True"
    )
    for blocking in ("opscope.run('exp', [1.0], device='browser')", "explorer.seed = 5; explorer.result"):
        execute(page, "explorer.device = 'browser'")
        assert "with_browser" in execute(page, f"try: {blocking}\nexcept opscope.OpscopeError as e: print(e)")


@pytest.mark.thorough
def test_a_users_shader_keeps_its_traps_and_its_lines(page):
    def printed(expression):
        return execute(page, f"print({expression})")

    assert printed("(await with_browser(negation())).verdict") == "accurate"
    for bound, cause in (("34u", "unwritten_output"), ("36u", "out_of_bounds_write")):
        assert printed(f"(await with_browser(negation(NEGATE.replace('35u', {bound!r})))).findings[0].cause") == cause
    source = "'enable subgroups;\\n' + NEGATE.replace('-x[id.x]', '-subgroupMax(oops)')"
    assert printed(f"await failure(negation({source}))").startswith("mine, line 6, column 44: unresolved value 'oops'")


@pytest.mark.thorough
def test_a_tensor_larger_than_a_message_and_timings(page):
    execute(
        page,
        """x = np.random.default_rng(0).integers(0, 1 << 30, 3_000_001, np.int32)
result = await with_browser(lambda device: opscope.run("neg", x, device=device))
assert x.nbytes > 10 << 20 and np.array_equal(result.output, -x)

from opscope.tools.profiling.timing import time_routes
call = result.run.call
(timing,) = await with_browser(lambda device: time_routes(call, device, ["auto"], seconds=0))
assert timing.clock == "device" and 1e-4 < timing.seconds < 3 * timing.setup.first_run + 1, timing""",
    )


@pytest.mark.thorough
def test_sound_routes_compile_and_pass(page):
    """One op of each family, or with OPSCOPE_TEST_EVERYTHING every op's samples in every dtype."""
    everything = bool(os.environ.get("OPSCOPE_TEST_EVERYTHING"))
    execute(
        page, f"import browser_routes\nawait with_browser(lambda device: browser_routes.check(device, {everything}))"
    )


@pytest.mark.thorough
def test_the_browser_has_a_profile_and_stands_beside_other_devices(page):
    execute(
        page,
        """profile = await with_browser(opscope.probe)
assert profile.flushes_subnormals("float32") and profile.limits["max-compute-workgroups-per-dimension"] >= 65535
x = np.float32([0.5, 1e-40])
both = await with_browser(lambda device: opscope.compare_devices("mul", x, np.float32(1), devices=["numpy", device]))
assert both.disagree.tolist() == [False, True]
both._repr_mimebundle_()""",
    )


@pytest.mark.thorough
def test_closing_the_tab_midway_leaves_the_kernel_usable(lab, page):
    execute(
        page,
        """runs = []
def forever(device):
    while True:
        runs.append(opscope.run("neg", [1.0], device=device).passed)
job = with_browser(forever)
while not runs:
    await asyncio.sleep(0.05)""",
    )
    again, url = page.context.new_page(), page.url
    page.close()
    again.goto(f"{url.partition('?')[0]}?token={lab.token}")
    wait_for_kernel(again)
    ended = execute(again, "await asyncio.wait([job]); print(job.exception())")
    assert "Run this again from an open notebook" in ended
    assert execute(again, "print(opscope.run('neg', [1.0], device='numpy').verdict)") == "accurate"
    assert execute(again, "print((await with_browser(negation())).verdict)") == "accurate"
