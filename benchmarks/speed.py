"""Every speed target, as ratios within one run:

    python benchmarks/speed.py [auto] [peer] [copy] [overheads] [fused] [narrow] [locate]

It needs the extra `peers`. Where opscope's software driver is the best adapter, it hides the other drivers, so that
tinygrad takes that one too.
"""

import importlib
import os
import subprocess
import sys
import tempfile

from opscope.devices import drivers, find_device

PARTS = {
    "auto": "choice_of_route",
    "peer": "against_tinygrad",
    "copy": "against_copy",
    "overheads": "overheads",
    "fused": "fused_ops",
    "narrow": "narrow_dtypes",
    "locate": "locating",
}
_IS_CPU = "from opscope.devices import find_device; print(find_device('wgpu').is_cpu)"


def main(names: list[str]) -> int:
    if set(names) - PARTS.keys():
        sys.exit(__doc__)
    is_cpu = subprocess.run([sys.executable, "-c", _IS_CPU], capture_output=True, text=True).stdout.strip() == "True"
    if is_cpu and drivers.installed_manifests():
        os.environ.setdefault("VK_DRIVER_FILES", str(drivers.installed_manifests()[0]))
    with tempfile.TemporaryDirectory() as untuned:
        # As on a first day: no tuning, no calibration, and no shaders that Mesa has kept.
        os.environ["OPSCOPE_TUNING_DIR"] = os.environ["XDG_CACHE_HOME"] = untuned
        print(f"On {find_device('wgpu').description}, with {os.cpu_count()} cores\n")
        met = [importlib.import_module(PARTS[name]).main() for name in names or PARTS]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
