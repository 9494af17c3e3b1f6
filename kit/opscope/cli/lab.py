"""`opscope lab`."""

import argparse
import json
import os
from pathlib import Path

from .. import bundled
from ..errors import OpscopeError
from ..files import write_atomically

_FOLDER = "opscope-notebooks"


def _without_outputs(path: Path) -> bytes:
    """The saved outputs are for readers. A student makes their own."""
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()


def working_folder() -> Path:
    """A checkout's own notebooks, or copies of an installed package's. A user's edits are never replaced."""
    source = bundled.folder("notebooks")
    if (source.parent / "pyproject.toml").exists():
        return source
    try:
        here = Path.cwd()
        folder = next((path for path in (here, *here.parents) if path.name == _FOLDER), here / _FOLDER)
        folder.mkdir(exist_ok=True)
        for notebook in sorted(source.glob("*.ipynb")):
            if not os.path.lexists(folder / notebook.name):  # A broken link is the user's too.
                write_atomically(folder / notebook.name, _without_outputs(notebook), lambda _: False)
    except (OSError, ValueError, OpscopeError) as problem:
        cause = getattr(problem.__context__ if isinstance(problem, OpscopeError) else problem, "strerror", None)
        raise OpscopeError(
            f"Cannot copy the notebooks to {_FOLDER}: {cause or problem}. Your own copies are unchanged. "
            "Start `opscope lab` in a folder that you can write to."
        ) from None
    return folder


def run_lab(arguments: argparse.Namespace) -> int:
    """Jupyter keeps its token, and listens on this machine only unless `--ip` says otherwise."""
    os.chdir(working_folder())
    from jupyterlab.labapp import LabApp

    options = arguments.others
    local = [] if any(option.startswith(("--ip", "--ServerApp.ip")) for option in options) else ["--ip=127.0.0.1"]
    # In this process, so that whatever stops opscope leaves no server behind.
    LabApp.launch_instance(["--LabApp.default_url=/lab/tree/start.ipynb", *local, *options])  # type: ignore[no-untyped-call]
    return 0
