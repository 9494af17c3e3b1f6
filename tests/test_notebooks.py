import nbformat
import pytest
from nbclient import NotebookClient

from opscope import bundled


@pytest.mark.parametrize("path", sorted(bundled.folder("notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_with_no_driver(path, monkeypatch, tmp_path):
    for name in ("VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"):
        monkeypatch.setenv(name, str(tmp_path / "none.json"))
    notebook = NotebookClient(nbformat.read(path, 4), timeout=120).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert "image/png" in outputs[0]["data"]
    assert not [output for output in outputs if output.get("name") == "stderr" and "Warning" in output["text"]]
