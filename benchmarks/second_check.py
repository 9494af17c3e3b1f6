"""`check` of ONNX's cases on wgpu, a second time and in a new process, against a checkout of the last release."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from overheads import show

_WRITE = "import sys, pathlib, onnx_cases; onnx_cases.write_all(pathlib.Path(sys.argv[1]))"
_CHECK = """
import sys, time, opscope
began = time.perf_counter()
table = opscope.check(sys.argv[1], device="wgpu")
print(table.status.value_counts().to_dict(), time.perf_counter() - began)"""


def _python(checkout: Path, code: str, folder: str) -> str:
    paths = {"PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("kit", "tests"))}
    command = [sys.executable, "-c", code, folder]
    return subprocess.run(command, env=os.environ | paths, stdout=subprocess.PIPE, text=True, check=True).stdout


def main(release: Path) -> bool:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        _python(release, _WRITE, folder)  # The cases of the ops that both have.
        for checkout in (release, Path(__file__).parents[1]) * 2:
            print(checkout.name, line := _python(checkout, _CHECK, folder).strip())
            seconds[checkout] = float(line.split()[-1])
    before, now = seconds.values()
    return show("The second check's time over the release's", now / before, at_most=0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, required=True)
    sys.exit(not main(parser.parse_args().against.resolve()))
