"""`opscope course`: runs the notebooks, and writes them as pages that need no Python, network or script."""

import argparse
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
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
_STATIC = ["text/html", "text/markdown", "image/png", "image/jpeg", "image/svg+xml", "text/plain"]
_STILL = "In the notebook this is a live widget. Run <code>opscope lab</code> to use its controls."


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

    sites = {destination: site("The opscope course", {path.stem: _executed(path) for path in notebooks})}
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


def _executed(path: Path) -> NotebookNode:
    say(f"Running {path.name}")
    try:
        notebook = nbformat.read(path, 4)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as problem:
        raise OpscopeError(f"Cannot read {path}: {problem}. No page was written; restore that file.") from None
    # With no folders to search, the kernel is this Python, whatever else is installed as "python3".
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook, kernel, timeout=_CELL_SECONDS, store_widget_state=False, extra_arguments=["--log-level=ERROR"]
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
            f"{path.name} did not run to its end: {cause}. No page was written. Run it in `opscope lab` to see more."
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
        if "outputs" in cell:
            cell.outputs = list(_final_outputs(cell.outputs))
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


def _final_outputs(outputs: Sequence[NotebookNode]) -> Iterator[NotebookNode]:
    """Outputs as they look at the end. A progress bar has overwritten itself by then."""
    for stream, group in groupby(outputs, key=lambda output: output.get("name")):
        run = list(group)
        if stream:
            run[0].text = re.sub(r"(?m)^.*\r(?!\n)", "", "".join(output.text for output in run))
            yield from run[:1] if run[0].text.strip() else ()
        else:
            for output in run:
                output.data = _static(output.data)
            yield from run


def _static(data: dict[str, str]) -> dict[str, str]:
    """Only what shows without a script. A widget becomes the picture that it carries."""
    shown = {kind: data[kind] for kind in _STATIC if kind in data}
    if "image/png" in data and (_WIDGET in data or "text/html" not in data):
        picture = f'<img alt="The cell\'s picture" src="data:image/png;base64,{data["image/png"].strip()}">'
        shown = {"text/html": picture}
    if _WIDGET in data:
        shown = {"text/html": f"<figure>{shown.get('text/html', '')}<figcaption>{_STILL}</figcaption></figure>"}
    return shown or {"text/plain": ""}
