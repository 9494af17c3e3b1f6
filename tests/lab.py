"""A real JupyterLab, driven in headless Chromium. The tests, the benchmark and the screenshot share it."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

from opscope import bundled

expect.set_options(timeout=30_000)

IMPORTS = (
    "import numpy as np, opscope\nfrom opscope_widgets import Explorer, FloatInspector, ResultsTable, RouteProfiler\n"
)
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": False},
}
# Without a GPU, the last gives WebGPU on SwiftShader.
_CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--enable-unsafe-webgpu"]
_RECORD_PAINTS = (
    "document.addEventListener('opscope-painted', "
    "(e) => (window.painted ??= []).push(window.lastMap = e.detail) > 50 && painted.shift())"
)


class Lab:
    def __init__(self, browser, url, token, folder):
        self.browser, self.url, self.token, self.folder = browser, url, token, folder

    @contextmanager
    def notebook(self, *cells, scale=1):
        """A page with these cells, or with the start notebook, whose first cell has been started."""
        path = self.folder / f"{secrets.token_hex(4)}.ipynb" if cells else self.folder / "start.ipynb"
        notebook = nbformat.read(bundled.folder("notebooks") / "start.ipynb", 4)
        notebook.cells = [nbformat.v4.new_code_cell(cell) for cell in cells] or notebook.cells
        for cell in notebook.cells:
            cell.get("outputs", []).clear()
        nbformat.write(notebook, path)
        permissions = ["clipboard-read", "clipboard-write"]
        context = self.browser.new_context(
            viewport={"width": 1280, "height": 800}, device_scale_factor=scale, permissions=permissions
        )
        page = context.new_page()
        page.errors = []
        page.on("pageerror", lambda error: "blob:" in (error.stack or "") and page.errors.append(error.stack))
        # An error in a listener of the model is only logged.
        page.on("console", lambda line: line.type == "error" and "blob:" in line.text and page.errors.append(line.text))
        page.add_init_script(_RECORD_PAINTS)
        try:
            page.goto(f"{self.url}/lab/workspaces/{secrets.token_hex(4)}/tree/{path.name}?token={self.token}")
            wait_for_kernel(page)
            run_cell(page, 0)
            yield page
            assert not page.errors, page.errors
        finally:
            context.pages[-1].evaluate("window.jupyterapp?.serviceManager.sessions.shutdownAll()")
            context.close()


def wait_for_kernel(page):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'", timeout=90_000
    )


def run_cell(page, index):
    page.evaluate(
        "(i) => { jupyterapp.shell.currentWidget.content.activeCellIndex = i; "
        "jupyterapp.commands.execute('notebook:run-cell') }",
        index,
    )


def execute(page, code):
    """Runs code in the page's kernel as a cell would, and returns what it printed."""
    printed, reply = page.evaluate(
        """async (code) => {
            let printed = "";
            const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
            future.onIOPub = ({content}) => (printed += content.text ?? "");
            const {content} = await future.done;
            return [printed, content];
        }""",
        code,
    )
    assert reply["status"] == "ok", "\n".join([printed, *reply.get("traceback", ())])
    return printed.rpartition("\r")[2].strip()  # A progress bar erases itself.


def set_theme(page, name):
    page.evaluate("(theme) => jupyterapp.commands.execute('apputils:change-theme', {theme})", f"JupyterLab {name}")
    expect(page.locator(".os-root").first).to_have_attribute("data-theme", name.lower())
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)


def control(page, name):
    return page.locator(".os-explorer").get_by_label(name, exact=True)


def button(page, name):
    return page.locator(".os-root").get_by_role("button", name=name, exact=True)


def enter(page, name, text):
    control(page, name).fill(text)
    control(page, name).press("Enter")


def painted(page, condition):
    page.wait_for_function(f"(map = window.lastMap)?.cells && ({condition})", timeout=30_000)


def canvas(page):
    return page.locator(".os-explorer canvas:visible").last


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _wait_until_up(url, token, server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        try:
            return direct.open(f"{url}/api/status?token={token}").close()
        except OSError:
            assert server.poll() is None, "JupyterLab did not start"
            time.sleep(0.1)
    raise TimeoutError("JupyterLab did not answer")


@contextmanager
def running_lab(chromium, program=(sys.executable, "-m", "jupyterlab")):
    folder, port, token = Path(tempfile.mkdtemp()), _free_port(), secrets.token_hex(16)
    for name, values in _SETTINGS.items():
        path = folder / ".settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    own = {
        "JUPYTERLAB_SETTINGS_DIR": ".settings",
        "JUPYTERLAB_WORKSPACES_DIR": ".workspaces",
        "JUPYTER_RUNTIME_DIR": ".runtime",
    }
    environment = os.environ | {name: str(folder / part) for name, part in own.items()} | {"JUPYTER_TOKEN": token}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--expose-app-in-browser"]
    offline = ["--LabApp.extension_manager=readonly", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [*program, *options, *offline]
    server = subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        _wait_until_up(url := f"http://127.0.0.1:{port}", token, server)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=_CHROMIUM_FLAGS)
            yield Lab(browser, url, token, folder)
            browser.close()
    finally:
        server.terminate()
        server.wait(30)
        shutil.rmtree(folder, ignore_errors=True)
