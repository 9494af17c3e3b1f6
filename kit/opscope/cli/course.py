"""`opscope course`: runs the notebooks, and writes them as pages that need no Python, network or script."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbformat import NotebookNode

from .. import bundled
from ..errors import OpscopeError
from ..files import begins, check_replaceable, write_atomically
from .pages import MARK, Page, site
from .text import say

_CELL_SECONDS = 600
_IS_PAGE = begins(f".*{re.escape(MARK)}")


def run_course(destination: Path, with_solutions: bool) -> int:
    """Every notebook runs before any page is written, so a failure leaves an earlier export whole."""
    source = bundled.folder("notebooks")
    notebooks = [*source.glob("start.ipynb"), *sorted(source.glob("[0-9]*.ipynb")), *source.glob("debugging.ipynb")]
    if not notebooks:
        raise OpscopeError(f"There are no notebooks in {source}. Install opscope again.")
    solutions = sorted(source.glob("solutions/[0-9]*.md")) if with_solutions else []
    apart = destination / "solutions"
    _check_destination(destination, notebooks)
    if solutions:
        _check_destination(apart, solutions)
    elif (index := apart / "index.html").is_file() and _IS_PAGE(index):
        raise OpscopeError(
            f"{apart} holds solutions from an earlier export, which would be handed out with the pages. "
            "Remove it, choose another folder, or pass --solutions."
        )

    sites = {destination: site("The opscope course", [Page(path.stem, _executed(path)) for path in notebooks])}
    if solutions:
        pages = [Page.of_markdown(path.stem, path.read_text(encoding="utf-8")) for path in solutions]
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
