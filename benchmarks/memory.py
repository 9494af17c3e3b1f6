"""Peak memory of the largest fixture, by every route, and memory over 500 runs of one Explorer. Linux only."""

import gc
import sys
from pathlib import Path

import opscope
from opscope import bundled


def mebibytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def largest_fixture() -> bool:
    cases = [case for case in opscope.load(bundled.folder("data")) if "dispatch_cliff" in case.name]
    table = opscope.check(cases, device=["numpy", "wgpu"], routes="all")
    peak = mebibytes("VmHWM")
    print(f"16,776,961 rows by {len(table)} routes: peak {peak:.0f} MiB, {peak / 1024:.2f} of the 1 GiB target")
    return peak < 1024 and set(table.status) == {"pass"}


def many_runs() -> bool:
    from opscope_widgets import Explorer

    explorer, sizes = Explorer(background=False, device="wgpu", kind="normal", shape="128x128x8", tab="cell"), []
    for seed in range(1, 601):
        explorer.seed = seed
        if seed in (100, 600):
            gc.collect()
            sizes.append(mebibytes("VmRSS"))
    print(f"500 Explorer runs: from {sizes[0]:.0f} to {sizes[1]:.0f} MiB, a ratio of {sizes[1] / sizes[0]:.2f}")
    return sizes[1] < 1.05 * sizes[0] and explorer.error is None


if __name__ == "__main__":
    sys.exit(0 if all([largest_fixture(), many_runs()]) else 1)
