"""`opscope lab`."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import bundled


def working_folder() -> Path:
    """A checkout's own notebooks, or copies of an installed package's. A user's edits are never replaced."""
    source = bundled.folder("notebooks")
    if (source.parent / "pyproject.toml").exists():
        return source
    folder = Path.cwd() / "opscope-notebooks"
    folder.mkdir(exist_ok=True)
    for notebook in source.glob("*.ipynb"):
        if not (folder / notebook.name).exists():
            shutil.copyfile(notebook, folder / notebook.name)
    return folder


def open_lab(options: Sequence[str]) -> int:
    """Jupyter keeps its token, and listens on this machine only unless `--ip` says otherwise."""
    local = [] if any(option.startswith(("--ip", "--ServerApp.ip")) for option in options) else ["--ip=127.0.0.1"]
    command = [sys.executable, "-m", "jupyterlab", "--LabApp.default_url=/lab/tree/start.ipynb", *local, *options]
    with subprocess.Popen(command, cwd=working_folder()) as server:
        while True:
            try:
                return server.wait()
            except KeyboardInterrupt:
                continue  # Jupyter got the same Ctrl-C, and asks whether to shut down.
