"""`opscope course`: runs the notebooks, and writes them as pages that need no Python, network or script."""

import argparse
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from html import escape, unescape
from itertools import groupby, zip_longest
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from bs4 import BeautifulSoup
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from nbformat import NotebookNode, v4

from .. import bundled
from ..devices import pytorch
from ..errors import OpscopeError
from ..files import begins, check_replaceable, write_atomically
from ..tools.documents import render_html
from .text import say

_CELL_SECONDS = 600
_NEEDS_TORCH = "14-models"
_MARK = '<meta name="generator" content="opscope course">'
_IS_PAGE = begins(f".*{re.escape(_MARK)}")
_WIDGET = "application/vnd.jupyter.widget-view+json"
_IMAGE = r'<img alt="([^"]*)"[^>]* src="data:image/png;base64,([^"]+)"[^>]*>'
_STILL = "<small>When it runs, this cell shows a live widget. Use <code>opscope lab</code> to try it.</small>"


def run_course(arguments: argparse.Namespace) -> int:
    """Every notebook runs before any page is written, so a failure leaves an earlier export whole."""
    source, destination = bundled.folder("notebooks"), arguments.folder
    notebooks = [*source.glob("start.ipynb"), *sorted(source.glob("[0-9]*.ipynb")), *source.glob("debugging.ipynb")]
    if not pytorch.is_installed() and (lessons := [path for path in notebooks if path.stem == _NEEDS_TORCH]):
        say(f"Leaving out {lessons[0].name}, which needs PyTorch.")
        notebooks.remove(lessons[0])
    if not notebooks:
        raise OpscopeError(f"There are no notebooks in {source}. Install opscope again.")
    solutions = sorted(source.glob("solutions/[0-9]*.md")) if arguments.solutions else []
    apart = destination / "solutions"
    _check_destination(destination, notebooks)
    if solutions:
        _check_destination(apart, solutions)
    elif (index := apart / "index.html").is_file() and _IS_PAGE(index):
        raise OpscopeError(
            f"{apart} holds solutions from an earlier export, which would be handed out with the pages. "
            "Remove it, choose another folder, or pass --solutions."
        )

    sites = {destination: site("The opscope course", {path.stem: make_still(executed(path)) for path in notebooks})}
    if solutions:
        pages = {path.stem: markdown_notebook(path.read_text(encoding="utf-8")) for path in solutions}
        sites[apart] = site("Solutions", pages, up="../index.html")
    for folder, files in sites.items():
        for name, text in files.items():
            write_atomically(folder / name, text.encode(), _IS_PAGE)
        say(f"Wrote {len(files)} pages: open {folder / 'index.html'}")
    return 0


def _check_destination(folder: Path, sources: Iterable[Path]) -> None:
    """Fails now, and not after minutes of running."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        for page in (folder / f"{stem}.html" for stem in ("index", *(path.stem for path in sources))):
            check_replaceable(page, _IS_PAGE)
    except OSError as problem:
        raise OpscopeError(f"Cannot write to {folder}: {problem.strerror}. Choose another folder.") from None


def executed(path: Path) -> NotebookNode:
    say(f"Running {path.name}")
    try:
        notebook = nbformat.read(path, 4)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as problem:
        raise OpscopeError(f"Cannot read {path}: {problem}. Nothing was written; restore that file.") from None
    # With no folders to search, the kernel is this Python, whatever else is installed as "python3".
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook,
        kernel,
        timeout=_CELL_SECONDS,
        store_widget_state=False,
        record_timing=False,
        extra_arguments=["--log-level=ERROR"],
    )

    def stop_at_error(cell: NotebookNode, cell_index: int, **_: object) -> None:
        """Looks at the outputs, because under `%%webgpu` only they hold the cell's own error."""
        for output in cell.outputs:
            if output.output_type == "error":
                raise RuntimeError(f"cell {cell_index + 1} raised {output.ename}: {output.evalue}")

    client.on_cell_executed = stop_at_error
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return client.execute(cwd=scratch, cleanup_kc=True)
    except (RuntimeError, TimeoutError) as problem:  # Also a kernel that died, or never started.
        cause = re.sub(r"\x1b\[[\d;]*m", "", str(problem)).strip().partition("\n")[0].rstrip(".")
        raise OpscopeError(
            f"{path.name} did not run to its end: {cause}. Nothing was written. Run it in `opscope lab` to see more."
        ) from None


def markdown_notebook(text: str) -> NotebookNode:
    return v4.new_notebook(cells=[v4.new_markdown_cell(text)])  # type: ignore[no-untyped-call]


def site(title: str, pages: Mapping[str, NotebookNode], up: str = "") -> dict[str, str]:
    """From notebooks by stem to texts by file name, the index last. `up` links to the site that holds this one."""
    bodies = [_body(notebook, pages) for notebook in pages.values()]
    entries = [_entry(stem, body) for stem, body in zip(pages, bodies, strict=True)]
    around = [None, *entries, None]
    render = partial(render_html, Path(__file__).with_name("page.html"), mark=_MARK, site=title, up=up)
    files = {
        entry["file"]: render(title=entry["title"], body=body, before=before, after=after)
        for body, before, entry, after in zip(bodies, around, entries, around[2:], strict=False)
    }
    return {**files, "index.html": render(title=title, entries=entries)}


def _entry(stem: str, body: BeautifulSoup) -> dict[str, str]:
    """A page's line in the index: its heading, and the first sentence below that."""
    heading, lead = body.h1, body.select_one("h1 + p")
    summary = re.split(r"(?<=[.?!]) ", " ".join(lead.get_text().split()))[0] if lead else ""
    return {"file": f"{stem}.html", "title": heading.get_text() if heading else stem, "summary": summary}


def _body(notebook: NotebookNode, stems: Collection[str]) -> BeautifulSoup:
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if "data" in output:
                output.data = {"text/html": _html(output.data)}
    exporter = HTMLExporter(  # type: ignore[no-untyped-call]
        template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True, exclude_anchor_links=True
    )
    body = BeautifulSoup(exporter.from_notebook_node(notebook)[0], "html.parser")
    for element in body.select("script, style[scoped]"):
        element.decompose()
    for link in body.select("a[href]"):
        target = urlsplit(str(link["href"]))
        if target.scheme or not target.path:
            continue
        if (stem := target.path.removeprefix("./").removesuffix(".ipynb")) in stems:
            link["href"] = target._replace(path=f"{stem}.html").geturl()
        else:
            link.unwrap()  # Its file is not among the pages.
    return body


def make_still(notebook: NotebookNode) -> NotebookNode:
    """Leaves the outputs that show with no kernel or script, and folds away those that answer a prediction."""
    is_answer = False
    for cell in notebook.cells:
        if cell.cell_type == "code":
            shown = list(_final(cell.outputs))
            if is_answer:
                inside = "".join(map(_html, shown))
                shown = [
                    {"text/html": f"<details><summary>Predict first, then see the output</summary>{inside}</details>"}
                ]
            cell.outputs = [v4.new_output("display_data", data) for data in shown]  # type: ignore[no-untyped-call]
        is_answer = cell.cell_type == "markdown" and "## Predict" in cell.source.splitlines()
    return notebook


def _final(outputs: Sequence[NotebookNode]) -> Iterator[dict[str, str]]:
    """Outputs as they look at the end."""
    kept = (output for output in outputs if output.get("name") != "stderr")
    for stream, group in groupby(kept, key=lambda output: output.get("name")):
        if not stream:
            yield from (part for output in group for part in _parts(output.data))
        elif text := _left_on_screen("".join(output.text for output in group)):
            yield {"text/plain": text}


def _left_on_screen(text: str) -> str:
    """A bar goes back to the start of its line. A bar inside another is drawn a line lower, and goes back up."""
    return re.sub(r"(?m)^.*\r(?!\n)", "", re.sub(r"\n+\r.*?(\x1b\[A)+", "", text)).rstrip()


def _parts(data: dict[str, str]) -> Iterator[dict[str, str]]:
    """Each picture is an output of its own, which every viewer can show. A widget becomes what it carries."""
    if "text/html" in data:
        pieces = re.split(_IMAGE, data["text/html"])
        for markup, words, picture in zip_longest(pieces[::3], pieces[1::3], pieces[2::3]):
            if (balanced := BeautifulSoup(markup, "html.parser")).get_text(strip=True):
                yield {"text/html": str(balanced)}
            if picture:
                yield {"image/png": picture, "text/plain": unescape(words)}
    elif "image/png" in data:
        yield {"image/png": data["image/png"].strip(), "text/plain": data.get("text/plain", "")}
    elif "text/plain" in data and _WIDGET not in data:
        yield {"text/plain": data["text/plain"]}
    if _WIDGET in data:
        yield {"text/html": _STILL}


def _html(data: dict[str, str]) -> str:
    words = escape(data.get("text/plain", ""))
    if "image/png" in data:
        return f'<img alt="{words}" src="data:image/png;base64,{data["image/png"]}">'
    return data.get("text/html", f"<pre>{words}</pre>")
